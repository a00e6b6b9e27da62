package cpu

import (
	"math"
	"testing"

	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

func TestTrainedModels(t *testing.T) {
	for _, c := range fixture.TrainedModels(t) {
		images := randomImages(fixture.TrainedImages, thumb)
		for i, image := range images {
			for j := range image.Pixels {
				image.Pixels[j] = float32(c.Pixels[i*thumb.Size()+j]) / 255
			}
		}
		var plans []*plan.Plan
		for _, path := range c.Paths {
			p := must(onnx.Load(path, thumb)).Plan
			if want := map[string]int{"main": 5, "resnet20": 19 + 2 + 2, "resnet56": 55 + 2 + 2}[c.Name]; len(p.Steps) != want {
				t.Errorf("%s has %d steps, want %d", path, len(p.Steps), want)
			}
			plans = append(plans, must(p.Normalized(c.Mean, c.Std)))
		}
		eachDevice(t, func(t *testing.T, d device.Device) {
			sampler := must(d.Sampler(jobOf(plans...)))
			defer sampler.Close()
			got, worst := must(sampler.Logits(device.Noise{}, images, device.Draws{To: 1})), 0.0
			for i, want := range c.Logits {
				worst = max(worst, math.Abs(float64(got[i]-want)))
			}
			if t.Logf("%s: off by %.1e", c.Name, worst); !(worst <= 1e-3) {
				t.Fail()
			}
		})
	}
}
