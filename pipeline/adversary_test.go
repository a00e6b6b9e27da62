package pipeline

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/fixture"
	"colep/internal/network/plan"
)

const (
	attackRadius      = 0.08
	calibrationImages = 1000
	attackedImages    = 1500
)

// halfSpaces writes an experiment in which every leaf is a rising or falling
// function of one direction. The test images have been moved the whole radius
// along it, against their label: no attack can do more.
func halfSpaces(t *testing.T, slope float32, methods string) string {
	dir, shape := t.TempDir(), plan.Shape{H: 2, W: 2, C: 1}
	random := rand.New(rand.NewPCG(1, 1))
	write := func(name string, images int, push float64) {
		var pixels []float32
		var labels []int64
		for range images {
			label, margin := random.IntN(2), 0.15+0.05*random.NormFloat64()-push
			pixels = append(pixels, slices.Repeat([]float32{float32(0.5 + float64(1-2*label)*margin/2)}, 4)...)
			labels = append(labels, int64(label))
		}
		fixture.WriteData(t, filepath.Join(dir, name), shape, pixels, labels)
	}
	write("clean.npz", calibrationImages, 0)
	write("attacked.npz", attackedImages, attackRadius)
	fixture.Model{
		Image: shape, Bias: []float32{-slope, slope},
		Weights: [][]float32{slices.Repeat([]float32{slope / 2}, 4), slices.Repeat([]float32{-slope / 2}, 4)},
	}.Write(t, filepath.Join(dir, "side.onnx"))
	path := filepath.Join(dir, "experiment.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
classes: [light, dark]
data: {path: attacked.npz}
split: {calibration: {path: clean.npz}}
models: [{file: side.onnx, outputs: classes}, {file: side.onnx, outputs: [bright, dim]}]
knowledge: {circuits: [{name: tone, rules: ["light => bright", "dark => dim"]}]}
smoothing: {sigma: 0.1, draws: 1500}
conformal: {alpha: 0.1, radii: [0, %g], methods: [%s]}
`, attackRadius, methods), 0o666))
	return path
}

// The mean of a step, and any quantile of a ramp, moves exactly as far as the
// certificates allow. Radius 0 is each method with its shift dropped.
func TestCertifiedMethodsWithstandTheWorstAdversary(t *testing.T) {
	const alpha = 0.1
	floor := 1 - alpha - 3*math.Sqrt(alpha*(1-alpha)*(1.0/calibrationImages+1.0/attackedImages))
	for name, c := range map[string]struct {
		slope              float32
		precision, methods string
	}{
		"step in bf16": {1e4, "bf16", "rscp+, cas, colep"},
		"ramp in bf16": {5, "bf16", "bincp, rcp1, colep-joint, quorum"},
		"step": {1e4, "fp32", `smoothed-cp, rscp, rscp+, cas, colep, {name: theorem1, reasoning: mixture, certificate: leaves, bounds: theorem1},
			{name: joint-leaves, reasoning: joint, certificate: leaves}, {name: plain-leaves, certificate: leaves}`},
		"ramp": {5, "fp32", `cp, smoothed-cp, bincp, rcp1, colep-joint, colep-crown, {name: joint-rcp1, reasoning: joint, certificate: rcp1},
			{name: mixture-bincp, reasoning: mixture, certificate: bincp}, quorum, colep-quorum, {name: one, certificate: quorum, query_draws: 1}`},
	} {
		t.Run(name, func(t *testing.T) {
			for _, row := range rows(t, run(t, halfSpaces(t, c.slope, c.methods), "precision="+c.precision)) {
				t.Logf("%s at %g: coverage %.3f, size %.2f", row.Method, row.Radius, row.Coverage, row.SetSize)
				switch protected := row.Radius == attackRadius && row.Definition.Guarantee() != certificate.CleanOnly; {
				case protected && !(row.Coverage >= floor):
					t.Errorf("%s covers only %.3f", row.Method, row.Coverage)
				case protected && !(row.Coverage < 0.985):
					t.Errorf("%s covers %.3f where its bound is tight", row.Method, row.Coverage)
				case !protected && !(row.Coverage < floor):
					t.Errorf("%s at radius %g covers %.3f, so the attack proves nothing", row.Method, row.Radius, row.Coverage)
				}
			}
		})
	}
}

func TestOtherScoresAndCalibrationsWithstandIt(t *testing.T) {
	experiment := halfSpaces(t, 20, `{name: aps, certificate: bincp, score: aps}, {name: raps, certificate: bincp, score: raps},
		{name: one-aps, certificate: rcp1, score: aps}, {name: classes, reasoning: joint, certificate: bincp, calibration: per-class},
		{name: quorum-raps, certificate: quorum, score: raps}, {name: quorum-classes, certificate: quorum, calibration: per-class}`)
	for _, row := range rows(t, run(t, experiment, "conformal.radii=[0.08]", "conformal.class_alpha={dark: 0.3}", "smoothing.draws=500")) {
		wanted := []float64{0.9, 0.9}
		if row.Calibration == "per-class" {
			wanted[1] = 0.7
			if !(*row.Classes[1].Coverage < 0.9) || *row.Classes[1].Alpha != 0.3 || !slices.Contains(row.Warnings, "α is not 0.1 for every class: class_alpha makes it 0.3 for dark") {
				t.Errorf("the class's own α was not used: it covers %.3f", *row.Classes[1].Coverage)
			}
		}
		for class, level := range wanted {
			margin := 3 * math.Sqrt(level*(1-level)*(2.0/calibrationImages+2.0/attackedImages))
			if got := *row.Classes[class].Coverage; !(got >= level-margin && row.SetSize < 2) {
				t.Errorf("%s covers %.3f of class %d with %.2f labels", row.Method, got, class, row.SetSize)
			}
		}
	}
}

// A recording with noise of its own gives the score a second look at the attack.
func TestSeparateNoiseIsPaidFor(t *testing.T) {
	experiment := halfSpaces(t, 20, "colep-joint")
	common := []string{"conformal.radii=[0.08]", "smoothing.draws=1000", "data.limit=600", "split.calibration.limit=600", "knowledge.weight=10"}
	recording := filepath.Join(run(t, experiment, append(common, "seed=2", "smoothing.keep_draws=1000")...), "draws", "model-1.npy")
	for _, origin := range []string{"known", "unknown"} {
		row := rows(t, run(t, experiment, append(common, "models.1={recorded: "+recording+", outputs: [bright, dim]}")...))[0]
		if !(row.Coverage >= 0.9) || !strings.Contains(strings.Join(row.Warnings, ""), "√2 times the radius") {
			t.Errorf("with the origin %s: coverage %.3f, warnings %q", origin, row.Coverage, row.Warnings)
		}
		_ = os.Remove(recording + ".origin.json")
	}
}
