//go:build gpu

package cuda

import (
	"testing"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/audit"
	"colep/internal/device/reference"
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

// On a card, these calls fill several batches of both streams.
func TestAuditPassesAtFullBatches(t *testing.T) {
	job := classJob(sized(plantest.ResNet(20, plantest.Padded, 1), reasoningJob().Models[0].Plan))
	images := someImages(16, job.Image)
	for _, precision := range precisions {
		g := open(t, device.Options{Precision: precision, Kernels: device.DefaultKernels(precision), Batch: sized(0, 14)})
		s := must(audit.Device(g, must(cpu.Open(device.Options{Threads: 1}))).Sampler(job))
		for _, count := range sized([]int{1, 256, 2000}, []int{2}) {
			draws := device.Draws{From: 3, To: 3 + count}
			if err := s.Sample(someNoise, images, draws, job.NewStatisticsOf(len(images), draws)); err != nil {
				t.Errorf("%s, %d draws: %v", precision, count, err)
			}
		}
	}
}

func TestAuditAllowsNetworksThatMagnifyRounding(t *testing.T) {
	n := plantest.NewNet(1, vector(32))
	x := n.Image
	for range 16 {
		x = n.Dense(x, 32, plan.None, plantest.Activations[plan.Tanh])
	}
	p := n.Plan(x)
	for _, step := range p.Steps {
		for i := range step.Weights {
			step.Weights[i] *= 6
		}
	}
	job, g, draws := classJob(p), open(t, device.Options{}), device.Draws{To: 2}
	images := someImages(1, job.Image)
	logits, err := must(audit.Device(g, must(cpu.Open(device.Options{Threads: 1}))).Sampler(job)).Logits(someNoise, images, draws)
	if err != nil {
		t.Fatal(err)
	}
	if distance := reference.Distance(logits[:32], reference.Logits(job, reference.Noisy(someNoise, images[0], 0))); distance < 0.03 {
		t.Errorf("the network magnifies rounding only to %g", distance)
	}
}

// The audit probes the noise with a network of its own.
func TestNoiseKernelDoesNotDependOnItsReader(t *testing.T) {
	n := plantest.NewNet(1, plan.Shape{H: 4, W: 6, C: 3})
	denoised := n.Conv(n.Image, 3, plan.Square(3, 1, 1), n.Image, identity)
	checkKernel(t, open(t, device.Options{}), "noise_colour", inHalf(n, denoised))
}
