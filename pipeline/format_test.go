package pipeline

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"colep/internal/fixture"
	"colep/internal/results"
	"colep/internal/run/folder"
)

// releasedFolders were each written by the first release of its format. Never make one anew.
var releasedFolders = []struct {
	name    string
	methods []string // blank for the default
}{
	{"format-1", []string{"", "cp", "cas", "colep", "colep-joint", "colep-crown"}},
	{"format-2", []string{"", "cp", "quorum", "colep-quorum", "per-class"}},
	{"format-3", []string{"", "cp", "quorum", "colep-quorum", "per-class"}},
}

// releasedProject copies a released folder with its models, and adds the images that it lacks.
func releasedProject(t *testing.T, name string) (home, dir string) {
	home = t.TempDir()
	must(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", name))))
	pixels, labels := fixture.Data(1)
	fixture.WriteData(t, filepath.Join(home, "images.npz"), fixture.Shape, pixels, labels)
	return home, filepath.Join(home, "run")
}

func TestReleasedRunFoldersOpen(t *testing.T) {
	for _, format := range releasedFolders {
		t.Run(format.name, func(t *testing.T) {
			home, dir := releasedProject(t, format.name)
			predicts := func(when string) {
				deployed := t.TempDir()
				for _, file := range []string{"run/calibration.json", "main.onnx", "concepts.onnx"} {
					put(t, deployed, file, read(t, home, file))
				}
				for _, from := range []string{dir, filepath.Join(deployed, "run")} {
					for _, method := range format.methods {
						predictor := load(t, from, LoadOptions{Method: method, AllowOtherEngine: true})
						prediction, err := predictor.Predict(t.Context(), slices.Repeat([]float32{0, 1, 0}, 25))
						if must(t, err); !slices.Equal(prediction.Set, []string{"green"}) {
							t.Errorf("%s, %q in %s predicts %v", when, method, from, prediction.Set)
						}
					}
				}
			}
			predicts("as released")

			released := rows(t, dir)
			must(t, os.Remove(filepath.Join(dir, "results.json")))
			must(t, Certify(t.Context(), Options{Out: dir}))
			if !slices.EqualFunc(rows(t, dir), released, sameFigures) {
				t.Errorf("it now gives:\n%s", read(t, dir, "results.csv"))
			}

			predicts("certified again")

			options := Options{Experiment: dir, Out: t.TempDir(), Device: "cpu", Set: []string{"smoothing.draws=1100"}}
			put(t, options.Out, "manifest.json", read(t, dir, "manifest.json")) // for its grid
			must(t, Run(t.Context(), options))
			fresh := options.Out
			stored, err := folder.ReadManifest(dir)
			must(t, err)
			own, err := folder.ReadManifest(fresh)
			if must(t, err); own.Engine.Instructions != stored.Engine.Instructions {
				t.Skipf("the folder is of the engine %s, and this machine's is %s", stored.Engine, own.Engine)
			}
			options.Out = dir
			must(t, Sample(t.Context(), options))
			predicts("while it takes more draws")
			must(t, Certify(t.Context(), Options{Out: dir}))
			sameResults(t, "starting from the released draws", dir, fresh)
			predicts("with more draws")
		})
	}
}

func sameFigures(a, b results.Row) bool {
	near := func(x, y *float64) bool { return x == y || x != nil && y != nil && math.Abs(*x-*y) < 1e-9 }
	return a.Method == b.Method && a.Input == b.Input && a.Guarantee == b.Guarantee &&
		near(&a.Coverage, &b.Coverage) && near(&a.SetSize, &b.SetSize) &&
		near(a.WorstCaseCoverage, b.WorstCaseCoverage) && near(a.CertifiedCoverage, b.CertifiedCoverage)
}
