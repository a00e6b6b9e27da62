// Package selftest checks each of a device's kernels against the float64
// reference. A NaN fails every check.
package selftest

import (
	"fmt"
	"math/rand/v2"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// Tolerances are on reference.Distance.
const (
	noiseTolerance  = 1e-5
	singleTolerance = 1e-4 // networks in float32
	scoreTolerance  = 1e-4 // means of leaves and scores, given the logits
)

// samplerTolerances are for networks at each precision. bf16 has three bits fewer than fp16,
// but rounds fewer tensors.
var samplerTolerances = map[string]float64{"fp32": singleTolerance, "fp16": 1e-2, "bf16": 4e-2}

// Result is the outcome of one check. Err is nil if it passed.
type Result struct {
	Name string
	Err  error
}

// Check is one comparison with the reference.
type Check struct {
	Name string
	Run  func(device.Device) error
}

// Checks lists what Run runs on a device, for callers that want to pick or time them.
// On a GPU, in fp32 and with the resident kernels, they launch every kernel.
func Checks(d device.Device) []Check {
	checks := []Check{{"noise", checkNoise}}
	for _, c := range append(plantest.Cases(1), plantest.ModernCases(1)...) {
		checks = append(checks, Check{"network/" + c.Name, func(d device.Device) error { return Network(d, c.Plan, 3) }})
	}
	for _, c := range append(plantest.Forward(2), plantest.ModernForward(2)...) {
		checks = append(checks, Check{"sampler/" + c.Name, func(d device.Device) error { return Sampler(d, c.Plan, 2) }})
	}
	for _, c := range specialShapes() {
		checks = append(checks, Check{"sampler/" + c.Name, func(d device.Device) error { return Sampler(d, c.Plan, 1) }})
	}
	if _, able := d.(device.Descender); able {
		checks = append(checks, attackChecks()...)
	}
	return append(checks,
		Check{"several models", checkModels},
		Check{"heads, circuits and scores", checkScores},
		Check{"ties and certain leaves", checkTies},
		Check{"exact statistics", checkStatistics},
		Check{"equal bytes", checkEqualBytes},
		Check{"unusable outputs", checkOutputErrors},
		Check{"NaN reaches the output", checkNaN},
	)
}

// Run runs every check.
func Run(d device.Device) []Result {
	var results []Result
	for _, check := range Checks(d) {
		results = append(results, Result{check.Name, check.Run(d)})
	}
	return results
}

// Network checks Device.Load on a plan, with so many random samples.
func Network(d device.Device, p *plan.Plan, samples int) error {
	network, err := d.Load(p)
	if err != nil {
		return err
	}
	defer network.Close()
	inputs := plantest.Inputs(p, samples, 1)
	got, err := network.Forward(inputs...)
	if err != nil {
		return err
	}
	return near("outputs", got, reference.Batch(p, inputs...), singleTolerance)
}

// Sampler checks Sampler.Logits on a plan, with so many draws of two images.
func Sampler(d device.Device, p *plan.Plan, draws int) error {
	return checkLogits(d, plainJob(p), device.Draws{From: 5, To: 5 + draws})
}

var testNoise = device.Noise{Seed: 0x9e3779b97f4a7c15, Purpose: 3, Sigma: 0.25}

func checkNoise(d device.Device) error {
	images := randomImages(3, 103)
	draws := device.Draws{From: device.MaxDraws - 11, To: device.MaxDraws}
	for _, sigma := range []float32{0, 1} {
		noise := testNoise
		noise.Sigma = sigma
		got, err := d.Noisy(noise, images, draws)
		if err != nil {
			return err
		}
		want := eachCopy(noise, images, draws, func(pixels []float64) []float64 { return pixels })
		if err := near("noisy copies", got, want, noiseTolerance*float64(sigma)); err != nil {
			return err
		}
	}
	return nil
}

func checkModels(d device.Device) error {
	job := mixedJob()
	job.Models[1].Plan = nil
	return checkLogits(d, job, device.Draws{To: 3})
}

func checkLogits(d device.Device, job *device.Job, draws device.Draws) error {
	images := randomImages(2, job.Image.Size())
	got, err := logitsOf(d, job, testNoise, images, draws)
	if err != nil {
		return err
	}
	want := eachCopy(testNoise, images, draws, func(pixels []float64) []float64 { return reference.Logits(job, pixels) })
	return near("logits", got, want, samplerTolerances[d.Engine().Precision])
}

func logitsOf(d device.Device, job *device.Job, noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	sampler, err := d.Sampler(job)
	if err != nil {
		return nil, err
	}
	defer sampler.Close()
	return sampler.Logits(noise, images, draws)
}

// eachCopy joins what f makes of the reference's noisy copies.
func eachCopy(noise device.Noise, images []device.Image, draws device.Draws, f func([]float64) []float64) []float64 {
	var all []float64
	for _, image := range images {
		for draw := draws.From; draw < draws.To; draw++ {
			all = append(all, f(reference.Noisy(noise, image, draw))...)
		}
	}
	return all
}

func near[T float32 | float64](what string, got []T, want []float64, tolerance float64) error {
	if distance := reference.Distance(got, want); distance > tolerance {
		return fmt.Errorf("%s differ by %.2g, and at most %.2g is allowed", what, distance, tolerance)
	}
	return nil
}

func randomImages(count, size int) []device.Image {
	random := rand.New(rand.NewPCG(1, 2))
	images := make([]device.Image, count)
	for i := range images {
		images[i] = device.Image{Index: random.Uint32(), Pixels: make([]float32, size), Uniform: random.Float32()}
		for j := range size {
			images[i].Pixels[j] = random.Float32()
		}
	}
	return images
}
