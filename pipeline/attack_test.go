package pipeline

import (
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/internal/results"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

func TestAttackBreaksOnlyUncertifiedMethods(t *testing.T) {
	const radius = 0.5
	for _, objective := range []string{"score", "paper"} {
		dir := run(t, fixture.Experiment(t), "attack={steps: 6, draws: 4, objective: "+objective+"}", "conformal.radii=[0.5]",
			"smoothing={sigma: 0.5, draws: 600}", "conformal.methods=[cp, smoothed-cp, bincp, colep, colep-joint, colep-crown]")
		attacked := slices.DeleteFunc(rows(t, dir), func(row results.Row) bool { return row.Input != results.Attacked })
		for _, row := range attacked {
			if certified := row.Guarantee == certificate.Certified; certified && row.CoverageHigh < 0.9 || !certified && row.Coverage > 0.7 {
				t.Errorf("%s: %s covers %.3f under attack", objective, row.Method, row.Coverage)
			}
		}
		if len(attacked) != 6 {
			t.Errorf("%d attacked rows", len(attacked))
		}

		manifest, err := folder.ReadManifest(dir)
		must(t, err)
		run, err := needs.New(manifest)
		must(t, err)
		originals, _ := fixture.Data(1)
		size := fixture.Shape.Size()
		for _, set := range run.ImageSets[1:] {
			block, err := folder.ReadBlock(set.Path(dir, 0))
			must(t, err)
			for i, index := range set.BlockImages(0) {
				pixels, squared := block.Statistics[needs.PixelsName].Values[i*size:][:size], 0.0
				for j, pixel := range pixels {
					squared += math.Pow(float64(pixel)-float64(originals[index*size+j]), 2)
				}
				if distance := math.Sqrt(squared); !(distance <= radius && distance > 0.9*radius) || slices.Min(pixels) < 0 || slices.Max(pixels) > 1 {
					t.Fatalf("%s moved image %d by %g", set.Name, index, distance)
				}
			}
		}
	}
}

// For a half-space the smoothed classifier's true radius is the distance to the plane.
func TestCohenRadiiAreBelowAndNearTheTrueOnes(t *testing.T) {
	experiment := halfSpaces(t, 1e4, "cp")
	margins := strings.Split(read(t, run(t, experiment, "data.limit=200", "split.calibration.limit=50"), "radii.tsv"), "\n")
	if margins[0] != "idx\tlabel\tpredict\tradius\tcorrect\ttime" || len(margins) != 252 {
		t.Fatalf("%d lines under %q", len(margins), margins[0])
	}
	distances, abstained, over := planeDistances(t, filepath.Join(filepath.Dir(experiment), "attacked.npz")), 0, 0
	for i, line := range margins[1:201] {
		cells := strings.Split(line, "\t")
		radius, _ := strconv.ParseFloat(cells[3], 64)
		if cells[2] == "-1" {
			abstained++
		} else if (cells[2] == "0") != (distances[i] > 0) || radius > math.Abs(distances[i]) {
			over++
		}
		if radius < min(0.15, math.Abs(distances[i]))-0.04 {
			t.Errorf("image %d at distance %.3f has radius %.3f", i, distances[i], radius)
		}
	}
	if abstained == 0 || over > 2 {
		t.Errorf("%d abstentions and %d wrong radii", abstained, over)
	}
}

func planeDistances(t *testing.T, path string) []float64 {
	archive, err := npz.OpenArchive(path)
	must(t, err)
	defer archive.Close()
	pixels, _, err := npz.Load[float64](archive, "x")
	must(t, err)
	var distances []float64
	for image := range slices.Chunk(pixels, 4) {
		distances = append(distances, 2*(image[0]-0.5))
	}
	return distances
}
