package pipeline

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/network/ort"
	"colep/internal/network/plan"
)

func TestAViTIsCertifiedThroughONNXRuntime(t *testing.T) {
	model, err := filepath.Abs("../internal/network/onnx/testdata/dynamo_vit.onnx")
	must(t, err)
	home, shape, random := t.TempDir(), plan.Shape{H: 12, W: 10, C: 3}, rand.New(rand.NewPCG(1, 1))
	pixels, labels := make([]float32, 100*shape.Size()), make([]int64, 100)
	for i := range pixels {
		pixels[i], labels[i%100] = random.Float32(), random.Int64N(5)
	}
	fixture.WriteData(t, filepath.Join(home, "images.npz"), shape, pixels, labels)
	experiment := filepath.Join(home, "experiment.yaml")
	must(t, os.WriteFile(experiment, fmt.Appendf(nil, `
classes: [a, b, c, d, e]
data: {path: images.npz}
split: {calibration: 50, repeats: 10}
models: [{file: %q, outputs: classes}]
smoothing: {sigma: 0.25, draws: 100}
conformal: {alpha: 0.5, radii: [0.01], methods: [bincp]}
`, model), 0o666))
	if _, err := ort.Version(); err != nil && os.Getenv(ort.LibraryVariable) == "" {
		refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir()}), "ONNX Runtime could run it", ort.LibraryVariable)
		t.Skip(err)
	}

	dir := run(t, experiment)
	if row := rows(t, dir)[0]; row.Guarantee != "certified" || !(row.CoverageHigh > 0.5 && row.SetSize < 5) {
		t.Errorf("%s: coverage %.2f with %.2f labels", row.Guarantee, row.Coverage, row.SetSize)
	}
	if !strings.Contains(read(t, dir, "manifest.json"), `"runner": "onnxruntime `) {
		t.Error("the manifest does not name the runner")
	}
	inParts := run(t, experiment, "smoothing.draws=37")
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: inParts, Threads: 1}))
	sameResults(t, "resuming on one thread", inParts, dir)

	_, err = load(t, dir, LoadOptions{}).Predict(t.Context(), slices.Clone(pixels[:shape.Size()]))
	must(t, err)
	for _, setting := range []string{"attack={steps: 1}", "conformal.methods=[{certificate: crown-ibp}]"} {
		refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: []string{setting}}), "native")
	}
}
