//go:build gpu

package cuda

import (
	"testing"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/audit"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

func TestAuditRaisesNoFalseAlarm(t *testing.T) {
	for _, precision := range precisions {
		d := audit.Device(open(t, device.Options{Precision: precision, Batch: 8}), must(cpu.Open(device.Options{Threads: 1})))
		for i, c := range []struct{ sigma, scale, gain float32 }{{0.25, 1, 1}, {0, 1, 1}, {1e-7, 1, 1}, {1e5, 1e6, 1}, {0.25, 1, 3000}} {
			n := plantest.NewNet(1, []plan.Shape{{H: 4, W: 4, C: 3}, {H: 1, W: 1, C: 7}}[i%2])
			p := n.Plan(n.Dense(n.Dense(n.Image, 8, plan.None, relu), 3, plan.None, identity))
			for j := range p.Steps[1].Weights {
				p.Steps[1].Weights[j] *= c.gain
			}
			job := classJob(must(p.Normalized([]float64{0}, []float64{float64(c.scale)})))
			job.Scores = append(job.Scores, device.Score{Kind: device.Vote}, device.Score{Kind: device.APS, Circuit: sharpening(3), Histogram: true})
			images, draws := someImages(2, job.Image), device.Draws{To: 5}
			for j := range images[0].Pixels {
				images[0].Pixels[j] *= c.scale
			}
			noise := device.Noise{Seed: 1, Sigma: c.sigma}
			if err := must(d.Sampler(job)).Sample(noise, images, draws, job.NewStatisticsOf(2, draws)); err != nil {
				t.Errorf("%s, %+v: %v", precision, c, err)
			}
		}
	}
}

// The audit probes the noise with a network of its own.
func TestNoiseKernelDoesNotDependOnItsReader(t *testing.T) {
	n := plantest.NewNet(1, plan.Shape{H: 4, W: 6, C: 3})
	denoised := n.Conv(n.Image, 3, plan.Square(3, 1, 1), n.Image, identity)
	checkKernel(t, open(t, device.Options{}), "noise_colour", inHalf(n, denoised))
}
