package onnx

import (
	"math"
	"testing"

	"colep/internal/device/reference"
	"colep/internal/fixture"
	"colep/internal/network/plan"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTrainedModels(t *testing.T) {
	sizes := map[string]struct{ images, steps int }{"main": {16, 5}, "resnet20": {8, 19 + 2 + 2}, "resnet56": {4, 55 + 2 + 2}}
	for _, c := range fixture.TrainedModels(t) {
		column := 0
		for _, path := range c.Paths {
			model, err := Load(path, plan.Shape{H: 32, W: 32, C: 3})
			check(t, err)
			if got, want := len(model.Plan.Steps), sizes[c.Name].steps; got != want {
				t.Errorf("%s has %d steps, want %d", path, got, want)
			}
			p, err := model.Plan.Normalized(c.Mean, c.Std)
			check(t, err)
			worst := 0.0
			for image := range sizes[c.Name].images {
				input := make([]float64, 32*32*3)
				for i := range input {
					input[i] = float64(c.Pixels[image*len(input)+i]) / 255
				}
				for i, got := range reference.Forward(p, input) {
					worst = max(worst, math.Abs(got-float64(c.Logits[image*len(c.Logits)/fixture.TrainedImages+column+i])))
				}
			}
			if t.Logf("%s is off by %.1e", path, worst); !(worst <= 1e-3) {
				t.Fail()
			}
			column += p.OutputSize()
		}
	}
}
