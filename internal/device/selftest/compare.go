package selftest

import (
	"fmt"
	"math"
	"slices"

	"colep/internal/device"
	"colep/internal/device/reference"
)

const (
	compareImages = 4
	// Real networks are deeper than the self-test's, and round more.
	singleModelTolerance = 1e-3
	halfModelTolerance   = 3e-2
)

// Compare checks that a device agrees with the CPU on the job's own models,
// heads and circuits, for two slightly noisy copies of each of the first few
// images. An output that is not finite gives a *device.OutputError.
func Compare(tested, cpu device.Device, job *device.Job, images []device.Image) error {
	images = images[:min(len(images), compareImages)]
	noise, draws := device.Noise{Seed: testNoise.Seed, Purpose: math.MaxUint32, Sigma: 0.05}, device.Draws{To: 2}
	got, err := logitsOf(tested, job, noise, images, draws)
	if err != nil {
		return err
	}
	want, err := logitsOf(cpu, job, noise, images, draws)
	if err != nil {
		return err
	}
	// Both reduce the same logits, so that rounding in the networks cannot
	// change a rank.
	gotStatistics, err := reduceOn(tested, job, got, images, draws)
	if err != nil {
		return err
	}
	wantStatistics, err := reduceOn(cpu, job, got, images, draws)
	if err != nil {
		return err
	}

	tolerance := singleModelTolerance
	if tested.Engine().Precision == "fp16" {
		tolerance = halfModelTolerance
	}
	first := 0
	for i, model := range job.Models {
		columns := func(logits []float32) (kept []float32) {
			for row := range slices.Chunk(logits, job.Width()) {
				kept = append(kept, row[first:first+model.Width]...)
			}
			return kept
		}
		if err := near("outputs", columns(got), reference.Widen(columns(want)), tolerance); err != nil {
			return fmt.Errorf("%s disagrees with the CPU on model %d: %w", tested.Name(), i, err)
		}
		first += model.Width
	}
	for i, image := range images {
		if err := near("scores", smoothColumns(job, gotStatistics[i]), smoothColumns(job, wantStatistics[i]), singleModelTolerance); err != nil {
			return fmt.Errorf("%s disagrees with the CPU on image %d: %w", tested.Name(), image.Index, err)
		}
	}
	return nil
}

// smoothColumns leaves out the scores that depend on ranks: two correct devices
// may order nearly equal probabilities differently.
func smoothColumns(job *device.Job, statistics device.Statistics) []float64 {
	sums := unscaled(statistics.Sums)
	for i, score := range job.Scores {
		if score.Kind != device.LAC {
			clear(sums[job.Leaves+i*job.Classes:][:job.Classes])
		}
	}
	return sums
}
