package audit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"colep/internal/device"
	"colep/internal/device/reference"
)

// startNetworks compares a GPU's logits with the CPU's. A network that is wrong on
// every draw alike spoils the sets but not the certificate, so a slow one is
// compared while the GPU works on, and stops a later call.
func (s *sampler) startNetworks(noise device.Noise, images []device.Image, draws device.Draws, logits []float32) error {
	const awaitedCost = 6e8
	if s.device.isCPU() {
		return nil
	}
	tolerance, rounding := 1e-3, singleRounding
	if s.device.Engine().Precision == "fp16" {
		tolerance, rounding = 3e-2, halfRounding
	}
	cpu, job, images := s.device.cpu, *s.job, slices.Concat(jittered(images, 0, 0), jittered(images, noise.Sigma, rounding))
	job.Scores = nil
	compare := func() error { return compareNetworks(cpu, &job, noise, images, draws, logits, tolerance) }
	if s.cost <= awaitedCost {
		return s.device.refuse(compare())
	}
	outcome := make(chan error, 1)
	go func() { outcome <- compare() }()
	s.networks = outcome
	return nil
}

func (s *sampler) readNetworks() error {
	select {
	case mismatch := <-s.networks:
		return s.device.refuse(mismatch)
	default:
		return s.device.fault
	}
}

// jittered copies the images, each pixel moved about as far as rounding moves its noisy value.
func jittered(images []device.Image, sigma float32, rounding float64) []device.Image {
	images, random := slices.Clone(images), rand.New(rand.NewPCG(5, 5))
	for i := range images {
		images[i].Pixels = slices.Clone(images[i].Pixels)
		for j, pixel := range images[i].Pixels {
			images[i].Pixels[j] += float32((math.Abs(float64(pixel)) + float64(sigma)) * rounding * (2*random.Float64() - 1))
		}
	}
	return images
}

// compareNetworks takes the images that gave the logits, and then jittered copies.
// Those show how far each network magnifies rounding, which adds to its tolerance.
func compareNetworks(cpu device.Device, job *device.Job, noise device.Noise, images []device.Image, draws device.Draws, got []float32, tolerance float64) error {
	const roundings = 16 // what all the layers' rounding may come to, beside the input's
	sampler, err := cpu.Sampler(job)
	if err != nil {
		return err
	}
	defer sampler.Close()
	both, err := sampler.Logits(noise, images, draws)
	if err != nil {
		return err
	}
	first := 0
	for i, model := range job.Models {
		columns := func(logits []float32) (kept []float32) {
			for row := range slices.Chunk(logits, job.Width()) {
				kept = append(kept, row[first:][:model.Width]...)
			}
			return kept
		}
		want := reference.Widen(columns(both[:len(got)]))
		allowed := tolerance + roundings*reference.Distance(columns(both[len(got):]), want)
		if distance := reference.Distance(columns(got), want); distance > allowed {
			return fmt.Errorf("the outputs of model %d differ from the CPU's by %.2g of the largest, where rounding explains %.2g "+
				"(in fp16, try precision: fp32)", i, distance, allowed)
		}
		first += model.Width
	}
	return nil
}
