package onnx

import (
	"encoding/json"
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
)

// Whatever the exporter and the opset, a family must fuse to the same few steps.
var familySteps = map[string]string{
	"mobilenet":    "Conv Conv GroupedConv AveragePool Conv Conv Multiply Conv AveragePool Dense",
	"efficientnet": "Conv Conv GroupedConv AveragePool Conv Conv Multiply Conv AveragePool Dense",
	"convnext":     "Conv LayerNorm GroupedConv LayerNorm Conv Conv AveragePool Dense",
	"wideresnet":   "Resample Conv Conv Conv Conv Affine AveragePool Dense",
	"vit":          "Conv Gather Affine Concat Affine Gather LayerNorm Conv MatMul Softmax MatMul Gather Slice Slice Conv LayerNorm Conv Conv Dense",
}

func stepsOf(p *plan.Plan) string {
	var ops []string
	for _, step := range p.Steps {
		ops = append(ops, step.Op.String())
	}
	return strings.Join(ops, " ")
}

func TestModernFamiliesMatchPyTorch(t *testing.T) {
	var families map[string]struct{ Outputs, Gradient []float64 }
	check(t, json.Unmarshal(readFixture(t, "modern/torch.json"), &families))
	for family, want := range families {
		paths, err := filepath.Glob("testdata/modern/" + family + "_*.onnx")
		if err != nil || len(paths) < 2 {
			t.Fatalf("%s has the files %v: %v", family, paths, err)
		}
		for _, path := range paths {
			model, err := Load(path, fixtureImage)
			if err != nil {
				t.Error(err)
				continue
			}
			if got, steps := stepsOf(model.Plan), familySteps[family]; steps != "" && got != steps {
				t.Errorf("%s: got the steps %s, want %s", path, got, steps)
			}
			if d := reference.Distance(reference.Forward(model.Plan, fixturePixels()), want.Outputs); d > 1e-5 {
				t.Errorf("%s: the outputs are off by %g", path, d)
			}
			if d := gradientError(t, model.Plan, want.Gradient); !(d <= 1e-4) {
				t.Errorf("%s: the gradient is off by %g of its largest value", path, d)
			}
		}
	}
}

func gradientError(t *testing.T, p *plan.Plan, everySeventh []float64) float64 {
	gradient, err := plan.Gradient(p)
	check(t, err)
	weights := make([]float64, p.OutputSize())
	for i := range weights {
		weights[i] = math.Cos(float64(i))
	}
	got := reference.Forward(gradient, fixturePixels(), weights)
	var worst, largest float64
	for i, want := range everySeventh {
		worst, largest = max(worst, math.Abs(got[7*i]-want)), max(largest, math.Abs(want))
	}
	return worst / largest
}

func TestModernFamiliesRunOnTheCPU(t *testing.T) {
	processor, err := cpu.Open(device.Options{Threads: 1})
	check(t, err)
	paths, err := filepath.Glob("testdata/modern/*.onnx")
	check(t, err)
	for _, path := range paths {
		model, err := Load(path, fixtureImage)
		check(t, err)
		gradient, err := plan.Gradient(model.Plan)
		check(t, err)
		if err := errors.Join(selftest.Sampler(processor, model.Plan, 2), selftest.Network(processor, gradient, 2)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
