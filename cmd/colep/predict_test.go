package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"colep/internal/fixture"
	"colep/internal/input/extent"
	"colep/pipeline"
)

var square = extent.Shape{H: 2, W: 2, C: 1}

// writeMargins saves images of two classes whose distances from the boundary
// between them are evenly spaced quantiles of one normal distribution, less push.
// Only the noise is then left to chance. The hardest so many are replaced by easy ones.
func writeMargins(t *testing.T, path string, images int, push float64, poisoned int) {
	var pixels []float32
	var labels []int64
	for i := range images {
		margin := distuv.Normal{Mu: 0.15 - push, Sigma: 0.05}.Quantile(float64(i+1) / float64(images+1))
		if i < poisoned {
			margin += 0.5
		}
		label := i % 2
		pixels = append(pixels, slices.Repeat([]float32{float32(0.5 + float64(1-2*label)*margin/2)}, square.Size())...)
		labels = append(labels, int64(label))
	}
	fixture.WriteData(t, path, square, pixels, labels)
}

func predictions(t *testing.T, args ...string) (all []pipeline.Prediction) {
	t.Helper()
	out, _ := colep(t, 0, append([]string{"predict", "--json"}, args...)...)
	for line := range strings.Lines(out) {
		var prediction pipeline.Prediction
		if err := json.Unmarshal([]byte(line), &prediction); err != nil {
			t.Fatal(err)
		}
		all = append(all, prediction)
	}
	return all
}

// The model is a half-space, and each query has been moved the whole radius
// towards its boundary: no attack can do more.
func TestPredictCoversUnderTheWorstAttack(t *testing.T) {
	const radius, queries, slope = 0.08, 4000, 10
	slack := 3 * math.Sqrt(0.1*0.9/queries)
	experiment := writeFile(t, "experiment.yaml", fmt.Sprintf(`
classes: [light, dark]
data: {path: clean.npz}
split: {calibration: all}
models: [{file: side.onnx, outputs: classes}]
smoothing: {sigma: 0.1, draws: 256}
conformal:
  radii: [0, %g]
  methods: [{name: t1, certificate: quorum, query_draws: 1}, {name: t5, certificate: quorum, query_draws: 5}, quorum]
`, radius))
	home := filepath.Dir(experiment)
	attacked := filepath.Join(home, "attacked.npz")
	writeMargins(t, attacked, queries, radius, 0)
	fixture.Model{
		Image: square, Bias: []float32{-2 * slope, 2 * slope},
		Weights: [][]float32{slices.Repeat([]float32{slope}, 4), slices.Repeat([]float32{-slope}, 4)},
	}.Write(t, filepath.Join(home, "side.onnx"))

	coverage := func(dir string, flags ...string) (share float64) {
		for i, prediction := range predictions(t, append([]string{dir, attacked, "--seed", "1"}, flags...)...) {
			if slices.Contains(prediction.Set, []string{"light", "dark"}[i%2]) {
				share += 1.0 / queries
			}
		}
		return share
	}
	for _, c := range []struct {
		images, poisoned int
		most             float64
	}{{20, 0, 0.99}, {2000, 0, 0.92}, {500, 30, 0.97}} {
		dir := t.TempDir()
		writeMargins(t, filepath.Join(home, "clean.npz"), c.images, 0, c.poisoned)
		colep(t, 0, "run", experiment, "--out", dir, "--set", fmt.Sprint("conformal.poisoned=", c.poisoned))
		for _, method := range []string{"t1", "t5", "quorum"} {
			got := coverage(dir, "--method", method)
			t.Logf("%d images, %d poisoned, %s: %.4f", c.images, c.poisoned, method, got)
			if !(got >= 0.9-slack && got <= c.most+slack) {
				t.Errorf("with %d images, %d of them poisoned, %s covers %.3f", c.images, c.poisoned, method, got)
			}
		}
		if got := coverage(dir, "--radius", "0"); !(got < 0.9-slack) {
			t.Errorf("radius 0 covers %.3f, so the attack proves nothing", got)
		}
		if c.poisoned > 0 {
			colep(t, 0, "certify", dir, "--set", "conformal.poisoned=0")
			if got := coverage(dir, "--method", "quorum"); !(got < 0.9-slack) {
				t.Errorf("unpaid poison leaves a coverage of %.3f, so it proves nothing", got)
			}
		}
	}
}

func TestPredictFailsWhenItsAnswersAreLost(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close()
	experiment, dir := fixture.Experiment(t), t.TempDir()
	colep(t, 0, "run", experiment, "--out", dir, "--set", "conformal.methods=[cp]", "--set", "smoothing.draws=1")
	for _, form := range []string{"--json=false", "--json"} {
		predict := colepCommand("predict", dir, filepath.Join(filepath.Dir(experiment), "images.npz"), form)
		predict.Stdout = full
		if _ = predict.Run(); predict.ProcessState.ExitCode() != exitFailure {
			t.Errorf("with %s, it exited with %d", form, predict.ProcessState.ExitCode())
		}
	}
}
