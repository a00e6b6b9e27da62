package pipeline

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"colep/internal/input/npz"
)

// point is an input of halfSpaces: its label, and how far it lies on that label's side.
type point struct {
	label, group int64
	margin       float64
}

// evenMargins are the quantiles of a normal law, so that no luck but the noise's is left.
func evenMargins(count int, mean, spread float64) []point {
	points := make([]point, count)
	for i := range points {
		points[i] = point{int64(i % 2), int64(i), mean + spread*distuv.UnitNormal.Quantile((float64(i)+0.5)/float64(count))}
	}
	return points
}

func pixelsOf(points []point, push float64) (pixels []float32) {
	for _, p := range points {
		pixels = append(pixels, slices.Repeat([]float32{float32(0.5 + float64(1-2*p.label)*(p.margin-push)/2)}, 4)...)
	}
	return pixels
}

// deploy calibrates on all the points, and returns a folder with nothing but what predicting needs.
func deploy(t *testing.T, slope float32, methods string, points []point, set ...string) string {
	experiment := halfSpaces(t, slope, methods)
	var labels, groups []int64
	for _, p := range points {
		labels, groups = append(labels, p.label), append(groups, p.group)
	}
	var file bytes.Buffer
	must(t, npz.Write(&file, npz.NewEntry("x", pixelsOf(points, 0), len(points), 2, 2, 1), npz.NewEntry("y", labels), npz.NewEntry("track", groups)))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(experiment), "attacked.npz"), file.Bytes(), 0o666))
	dir := run(t, experiment, append([]string{"split={calibration: all}", fmt.Sprintf("conformal.radii=[%g]", attackRadius)}, set...)...)
	deployed := t.TempDir()
	must(t, os.WriteFile(filepath.Join(deployed, "calibration.json"), []byte(read(t, dir, "calibration.json")), 0o666))
	return deployed
}

// worstCoverage is each class's share of points, moved the whole radius against their
// label, whose label is in every one of so many answers; and then that of all points.
func worstCoverage(t *testing.T, dir, method string, points []point, tries int) (shares [3]float64) {
	queries, missed := saveArray(t, pixelsOf(points, attackRadius), len(points), 2, 2, 1), make([]bool, len(points))
	for try := range tries {
		_, answers, err := predictEach(t, load(t, dir, LoadOptions{Method: method, Seed: new(uint64(try))}), queries)
		must(t, err)
		for i, answer := range answers {
			missed[i] = missed[i] || !slices.Contains(answer.Set, []string{"light", "dark"}[points[i].label])
		}
	}
	var counts [3]float64
	for i, p := range points {
		for _, place := range []int64{p.label, 2} {
			if counts[place]++; !missed[i] {
				shares[place]++
			}
		}
	}
	for i := range shares {
		shares[i] /= counts[i]
	}
	return shares
}

func TestDeployedPredictorsWithstandTheWorstQueries(t *testing.T) {
	const images = 2000
	// Three deviations of the noise's luck, in calibration and in the queries.
	luck := 3 * math.Sqrt(0.1*0.9*2/images)
	// Margins that differ by a fraction of σ = 0.1 make coverage fall steeply with any slip.
	narrow, wide := evenMargins(images, 0.1, 0.015), evenMargins(images, 0.15, 0.05)
	// The hardest groups are replaced by the easiest. The others have two frames.
	var poisoned []point
	for i, p := range wide {
		if i < 120 {
			poisoned = append(poisoned, point{p.label, p.group, 0.6 + p.margin})
		} else {
			poisoned = append(poisoned, p, p)
		}
	}
	type method struct {
		written string
		// most is the coverage that it may reach. This attack is not tight for aps, nor for those
		// that pay for sampling error image by image, which need only miss sometimes.
		most float64
	}
	tight, loose := 0.9+luck+0.01, 1-1.0/images
	for name, c := range map[string]struct {
		slope                float32
		calibration, queries []point
		set                  []string
		methods              map[string]method
	}{
		"narrow": {20, narrow, narrow, []string{"smoothing.draws=256"}, map[string]method{
			"quorum": {"query_draws: 64", tight}, "colep-quorum": {"query_draws: 64", tight}, "one": {"certificate: quorum, query_draws: 1", tight},
			"by-class": {"certificate: quorum, calibration: per-class", tight}, "rcp1": {"", 0.96}, "colep-crown": {"", tight},
		}},
		"ramp": {5, wide, wide, []string{"smoothing.draws=400"}, map[string]method{
			"quorum": {"", tight}, "aps": {"certificate: quorum, score: aps", loose}, "bincp": {"", loose}, "colep-joint": {"", loose},
		}},
		"bf16": {20, narrow, narrow, []string{"smoothing.draws=256", "precision=bf16"}, map[string]method{"quorum": {"query_draws: 64", tight}}},
		"step": {1e4, wide, wide, []string{"smoothing.draws=600"}, map[string]method{"rscp+": {"", loose}, "cas": {"", loose}, "colep": {"", loose}}},
		"poisoned groups": {10, poisoned, wide, []string{"smoothing.draws=64", "split.groups=track", "conformal.poisoned=120"}, map[string]method{
			"quorum": {"", tight}, "colep-crown": {"", tight},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var written []string
			for name, m := range c.methods {
				written = append(written, fmt.Sprintf("{name: %s, %s}", name, m.written))
			}
			dir := deploy(t, c.slope, strings.Join(written, ", "), c.calibration, c.set...)
			for name, m := range c.methods {
				coverage := worstCoverage(t, dir, name, c.queries, 1)[2]
				if t.Logf("%s covers %.3f", name, coverage); !(coverage >= 0.9-luck && coverage <= m.most) {
					t.Errorf("%s should cover %.3f to %.3f", name, 0.9-luck, m.most)
				}
			}
		})
	}
}

func TestAllTriesHoldTheLabel(t *testing.T) {
	points := evenMargins(2000, 0.15, 0.05)
	for paid, ends := range map[int][2]float64{10: {0.89, 0.93}, 1: {0, 0.85}} {
		dir := deploy(t, 10, "quorum", points, "smoothing.draws=256", fmt.Sprint("conformal.tries=", paid))
		coverage := worstCoverage(t, dir, "", points, 10)[2]
		if t.Logf("paying for %d, all of ten answers cover %.3f", paid, coverage); coverage < ends[0] || coverage > ends[1] {
			t.Errorf("want %v", ends)
		}
		answer, err := load(t, dir, LoadOptions{}).Predict(t.Context(), pixelsOf(points[:1], 0))
		if must(t, err); answer.Tries != paid || answer.Guarantee != "certified" {
			t.Errorf("got %+v", answer)
		}
	}
	for method, cause := range map[string]string{"bincp": "quorum alone", "cp": "quorum alone", "{certificate: quorum, score: aps}": "needs the score lac"} {
		refused(t, Run(t.Context(), Options{Experiment: halfSpaces(t, 10, method), Out: t.TempDir(), Set: []string{"conformal.tries=2"}}), cause)
	}
}

// Each patient has nine hard images of one class, and an easy one of the other.
func TestEachClassIsCoveredInMixedGroups(t *testing.T) {
	var points []point
	for _, patient := range evenMargins(600, 0.12, 0.1) {
		for frame := range 9 {
			points = append(points, point{patient.label, patient.group, patient.margin + 1e-4*float64(frame)})
		}
		points = append(points, point{1 - patient.label, patient.group, 0.6 + patient.margin/10})
	}
	dir := deploy(t, 5, "{name: quorum, calibration: per-class}, {name: colep-crown, calibration: per-class}", points, "smoothing.draws=32", "split.groups=track")
	for _, method := range []string{"quorum", "colep-crown"} {
		if shares := worstCoverage(t, dir, method, points, 1); min(shares[0], shares[1]) < 0.885 || shares[2] > 0.93 {
			t.Errorf("%s covers %.3f", method, shares)
		}
	}
}

// Of n distinct inputs, the least is above a new one with the chance 1/(n + 1), however often it is repeated.
func TestCopiesDoNotPassForNewImages(t *testing.T) {
	for distinct, dropsLabels := range map[int]bool{8: false, 9: true} {
		dir := deploy(t, 5, "quorum, colep-crown", slices.Repeat(evenMargins(distinct, 0.3, 0.05), 30), "smoothing.draws=32", "conformal.alpha=0.105")
		for _, method := range []string{"quorum", "colep-crown"} {
			answer, err := load(t, dir, LoadOptions{Method: method}).Predict(t.Context(), pixelsOf([]point{{margin: 0.4}}, 0))
			must(t, err)
			if explained := strings.Contains(strings.Join(answer.Caveats, ""), "exact copies count as one"); len(answer.Set) == 1 != dropsLabels || explained == dropsLabels {
				t.Errorf("after %d distinct inputs: %+v", distinct, answer)
			}
		}
	}
	// As one group, the many hard repeats would hardly count, so the other way must rule.
	honest := append(evenMargins(100, 0.3, 0.01), slices.Repeat([]point{{margin: 0.1}}, 30)...)
	if coverage := worstCoverage(t, deploy(t, 5, "quorum", honest, "smoothing.draws=64"), "", slices.Repeat(honest, 10), 1)[2]; coverage < 0.87 {
		t.Errorf("with honest repeats it covers %.3f", coverage)
	}
}

// An attacker who knew a query's uniform number could aim at it, so it is as secret as the noise.
func TestEachQueryHasANewUniformNumber(t *testing.T) {
	dir := deploy(t, 5, "{name: cp, score: aps}", evenMargins(200, 0.4, 0.05), "conformal.alpha=0.5", "smoothing=null")
	predictor, kept := load(t, dir, LoadOptions{}), 0
	for range 400 {
		answer, err := predictor.Predict(t.Context(), pixelsOf([]point{{margin: 0.4}}, 0))
		must(t, err)
		kept += len(answer.Set)
	}
	if kept < 80 || kept > 320 {
		t.Errorf("%d of 400 answers about one input keep its label, and about half should", kept)
	}
}
