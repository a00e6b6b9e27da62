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
		eachEngine(t, func(t *testing.T, d device.Device) {
			sampler := must(d.Sampler(jobOf(plans...)))
			defer sampler.Close()
			got, worst := must(sampler.Logits(device.Noise{}, images, device.Draws{To: 1})), 0.0
			largest := 0.0
			for i, want := range c.Logits {
				largest = max(largest, math.Abs(float64(want)))
				worst = max(worst, math.Abs(float64(got[i]-want)))
			}
			tolerance := map[string]float64{"fp32": 1e-3, "bf16": 4e-2 * largest}[d.Engine().Precision]
			if t.Logf("%s: off by %.1e, in logits of up to %.0f", c.Name, worst, largest); !(worst <= tolerance) {
				t.Fail()
			}
		})
	}
}
