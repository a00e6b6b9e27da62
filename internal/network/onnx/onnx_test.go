package onnx

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var fixtureImage = plan.Shape{H: 12, W: 10, C: 3}

func fixturePixels() []float64 {
	image := make([]float64, fixtureImage.Size())
	for i := range image {
		image[i] = float64(i*37%101) / 100
	}
	return image
}

func readFixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	return data
}

// expectError checks the text and the kind of an error, and that an unsupported
// model comes back with it.
func expectError(t *testing.T, model *Model, err error, unsupported bool, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || errors.As(err, new(*UnsupportedError)) != unsupported {
		t.Errorf("got %v, want an error with %q (unsupported: %t)", err, want, unsupported)
	} else if model == nil && unsupported || model != nil && (model.Plan != nil || model.SHA256 == "") {
		t.Errorf("%v came with the model %+v", err, model)
	}
}

// probabilities puts back what Load takes off.
func probabilities(model *Model, logits []float64) []float64 {
	for i, port := range model.Plan.Ports {
		row := logits[port.Offset:][:port.Width]
		total := floats.LogSumExp(row)
		for j, z := range row {
			switch model.Outputs[i].Final {
			case "Softmax":
				row[j] = math.Exp(z - total)
			case "LogSoftmax":
				row[j] = z - total
			case "Sigmoid":
				row[j] = 1 / (1 + math.Exp(-z))
			}
		}
	}
	return logits
}

func TestExportedModelsMatchTheirFrameworks(t *testing.T) {
	var outputs map[string][]float64
	check(t, json.Unmarshal(readFixture(t, "torch.json"), &outputs))
	check(t, json.Unmarshal(readFixture(t, "keras.json"), &outputs))
	for pattern, steps := range map[string]string{
		"script_mlp dynamo_mlp":                      "Dense Dense",
		"script_stages dynamo_stages":                "Conv MaxPool Conv MaxPool Conv MaxPool Concat Dense Dense Concat",
		"script_resnet dynamo_resnet":                "Conv MaxPool Conv Slice Conv Conv Conv Conv AveragePool Dense",
		"keras_mlp":                                  "Dense Affine Dense",
		"keras_cnn tf2onnx_cnn":                      "Affine Conv Affine MaxPool Conv Conv AveragePool Dense",
		"keras_resnet tf2onnx_resnet":                "Conv Conv Slice Conv Conv Conv AveragePool Dense",
		"script_oddities dynamo_oddities dynamo_vit": "",
	} {
		for name := range strings.FieldsSeq(pattern) {
			model, err := Load(filepath.Join("testdata", name+".onnx"), fixtureImage)
			if err != nil {
				t.Error(err)
				continue
			}
			if d := reference.Distance(probabilities(model, reference.Forward(model.Plan, fixturePixels())), outputs[name]); d > 1e-5 {
				t.Errorf("%s: off by %g", name, d)
			}
			if got := stepsOf(model.Plan); steps != "" && got != steps {
				t.Errorf("%s: got the steps %s, want %s", name, got, steps)
			}
		}
	}
}

func TestPorts(t *testing.T) {
	model, err := Load("testdata/dynamo_stages.onnx", plan.Shape{})
	check(t, err)
	want := []plan.Port{
		{Name: "softmax", Width: 4, EndsIn: plan.SoftmaxEnding},
		{Name: "squeeze", Offset: 4, Width: 1, EndsIn: plan.SigmoidEnding},
	}
	if !slices.Equal(model.Plan.Ports, want) || model.Input.Image != fixtureImage || model.Input.Batch != 1 {
		t.Errorf("got %+v and %+v", model.Plan.Ports, model.Input)
	}
}

func TestModelsForONNXRuntime(t *testing.T) {
	model, err := Load("testdata/script_centred.onnx", fixtureImage)
	expectError(t, model, err, true, `node "/ReduceMean" (ReduceMean): it works across the batch axis`)
}

func TestImageOfAnotherShape(t *testing.T) {
	model, err := Load("testdata/keras_cnn.onnx", plan.Shape{H: 10, W: 12, C: 3})
	expectError(t, model, err, false, "is [free, 12, 10, 3], but the images are 10×12×3")
}

func TestFilesThatAreNoModel(t *testing.T) {
	whole, path := readFixture(t, "script_mlp.onnx"), filepath.Join(t.TempDir(), "model.onnx")
	for _, data := range [][]byte{nil, []byte("PK\x03\x04 a checkpoint"), whole[:len(whole)/2]} {
		check(t, os.WriteFile(path, data, 0o600))
		model, err := Load(path, fixtureImage)
		expectError(t, model, err, false, "model.onnx: not an ONNX model")
	}
	check(t, os.Truncate(path, maxBytes+1))
	model, err := Load(path, fixtureImage)
	expectError(t, model, err, false, "at most 2 GiB")
	model, err = Load(filepath.Dir(path), fixtureImage)
	expectError(t, model, err, false, "not a regular file")
}

func TestExternalWeights(t *testing.T) {
	const name = "dynamo_mlp.onnx.data"
	graph, weights := readFixture(t, "dynamo_mlp.onnx"), readFixture(t, name)
	outside := t.TempDir()
	folder := filepath.Join(outside, "models")
	path, beside := filepath.Join(folder, "renamed.onnx"), filepath.Join(folder, name)
	check(t, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(path, graph, 0o600)))
	refused := func(want string) {
		t.Helper()
		model, err := Load(path, fixtureImage)
		expectError(t, model, err, false, want)
	}
	refused(`weight file "dynamo_mlp.onnx.data": it is missing`)

	check(t, os.WriteFile(beside, weights, 0o600))
	model, err := Load(path, fixtureImage)
	check(t, err)
	if want := fmt.Sprintf("%x", sha256.Sum256(slices.Concat(graph, weights))); model.SHA256 != want {
		t.Errorf("got the hash %s, want %s", model.SHA256, want)
	}

	check(t, os.WriteFile(beside, weights[:len(weights)-1], 0o600))
	refused("cut short")
	check(t, os.WriteFile(beside, slices.Concat([]byte{0, 0, 0xc0, 0x7f}, weights[4:]), 0o600))
	refused("holds NaN")

	moved := filepath.Join(outside, name[3:])
	check(t, errors.Join(os.WriteFile(moved, weights, 0o600), os.Remove(beside), os.Symlink(moved, beside)))
	refused("escapes")

	// In a Hugging Face cache the model is a link too, into the same folder.
	link := filepath.Join(folder, "linked.onnx")
	check(t, errors.Join(os.WriteFile(filepath.Join(outside, "blob"), graph, 0o600), os.Symlink("../blob", link)))
	if linked, err := Load(link, fixtureImage); err != nil || linked.SHA256 != model.SHA256 {
		t.Errorf("through links: got %+v and %v", linked, err)
	}
	check(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(graph), name, "../"+name[3:])), 0o600))
	refused("inside the model's folder")
}
