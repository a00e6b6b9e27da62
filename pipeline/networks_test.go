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
	"colep/internal/network/plan"
	"colep/internal/results"
)

var exportedImage = plan.Shape{H: 12, W: 10, C: 3}

func exportedModel(t *testing.T, name string) string {
	path, err := filepath.Abs("../internal/network/onnx/testdata/" + name + ".onnx")
	must(t, err)
	return path
}

// experimentOn writes an experiment on random images for one of the exported models.
func experimentOn(t *testing.T, name string) string {
	home, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	pixels, labels := make([]float32, 60*exportedImage.Size()), make([]int64, 60)
	for i := range pixels {
		pixels[i], labels[i%60] = random.Float32(), random.Int64N(5)
	}
	fixture.WriteData(t, filepath.Join(home, "images.npz"), exportedImage, pixels, labels)
	experiment := filepath.Join(home, "experiment.yaml")
	must(t, os.WriteFile(experiment, fmt.Appendf(nil, `
classes: [a, b, c, d, e]
data: {path: images.npz}
split: {calibration: 40, repeats: 10}
models: [{file: %q, outputs: classes}]
smoothing: {sigma: 0.25, draws: 50}
conformal: {alpha: 0.5, radii: [0.01], methods: [bincp]}
`, exportedModel(t, name)), 0o666))
	return experiment
}

func TestAViTBehindADenoiserIsCertifiedAndAttacked(t *testing.T) {
	experiment := experimentOn(t, "modern/vit_dynamo20")
	front := "front={file: " + exportedModel(t, "modern/unet_script17") + "}"
	// The classes come second, so that the attack cannot take the first model for theirs.
	models := fmt.Sprintf("models=[{file: %s, outputs: [f, g, h, i, j]}, {file: %s, outputs: classes}]",
		exportedModel(t, "modern/mobilenet_script13"), exportedModel(t, "modern/vit_dynamo20"))
	dir := run(t, experiment, front, models, "conformal.methods=[cp, bincp]", "attack={steps: 3, draws: 2, radii: [3]}")
	coverage := func(input string) float64 {
		all := rows(t, dir)
		return all[slices.IndexFunc(all, func(row results.Row) bool { return row.Method == "cp" && row.Input == input })].Coverage
	}
	if !(coverage("attacked") < coverage("clean")-0.1) {
		t.Errorf("the attack took coverage from %.2f to %.2f", coverage("clean"), coverage("attacked"))
	}
	_, err := load(t, dir, LoadOptions{}).Predict(t.Context(), make([]float32, exportedImage.Size()))
	must(t, err)
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: []string{models}}), "changed: models")
}

func TestCrownNamesWhatItCannotBound(t *testing.T) {
	for name, cause := range map[string]string{"modern/vit_dynamo20": "LayerNorm", "modern/efficientnet_script17": "SiLU"} {
		dir := t.TempDir()
		err := Run(t.Context(), Options{Experiment: experimentOn(t, name), Out: dir, Set: []string{"conformal.methods=[bincp, {certificate: crown-ibp}]"}})
		refused(t, err, "crown-ibp", cause, filepath.Base(name))
		if sampled, _ := filepath.Glob(filepath.Join(dir, "statistics", "*", "*")); len(sampled) > 0 {
			t.Error("the refusal came after sampling had begun")
		}
	}
}

// The first release left this model to ONNX Runtime.
func TestARunThatBeganOnONNXRuntimeGoesOnNatively(t *testing.T) {
	const runner = `"runner": "onnxruntime 1.24.0"`
	experiment, dir := experimentOn(t, "dynamo_vit"), t.TempDir()
	manifest := read(t, run(t, experiment, "smoothing.draws=20"), "manifest.json")
	must(t, os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(strings.Replace(manifest, `"runner": "native"`, runner, 1)), 0o666))
	for _, set := range [][]string{{"smoothing.draws=20"}, {"smoothing.draws=37"}, {"attack={steps: 1, draws: 1}"}} {
		must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: set, Device: "cpu"}))
	}
	if !strings.Contains(read(t, dir, "manifest.json"), runner) {
		t.Error("the runner, which the stored statistics name, has changed")
	}
	prediction, err := load(t, dir, LoadOptions{}).Predict(t.Context(), make([]float32, exportedImage.Size()))
	if must(t, err); prediction.Guarantee != "certified" {
		t.Errorf("the answer is %s", prediction.Guarantee)
	}
}
