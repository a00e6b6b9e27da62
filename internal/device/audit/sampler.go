package audit

import (
	"errors"
	"reflect"
	"slices"

	"colep/internal/device"
)

type sampler struct {
	device.Sampler
	device *audited
	job    *device.Job
	cost   int64         // its networkCost
	passed map[check]int // the most rows that each check has passed with
	// networks is the outcome of a comparison with the CPU that is still to be read.
	networks chan error
	madeUp   *madeUpDraws
}

// check is one of the costlier checks, with what sets its calls apart.
type check struct {
	name   string
	sigma  float32
	listed bool
}

// due runs a check, unless it has passed with more than half as many rows.
func (s *sampler) due(c check, rows int, run func() error) error {
	if rows < 2*s.passed[c] {
		return nil
	}
	err := run()
	if err == nil {
		s.passed[c] = rows
	}
	return err
}

// likeCall is the size of a made-up call: that of the real one, but with at most
// so many rows, and enough images and draws for one to be taken for another.
func (s *sampler) likeCall(images int, draws device.Draws, rows int) (int, device.Draws) {
	// These are several of each device's batches.
	const cpuRows, gpuRows, least = 2_000, 20_000, 3
	if rows = min(rows, gpuRows); s.device.isCPU() {
		rows = min(rows, cpuRows)
	}
	count := max(least, min(draws.Len(), rows/least))
	return max(least, min(images, rows/count)), device.Draws{From: max(0, draws.To-count), To: max(count, draws.To)}
}

// networkCost is the CPU's work for each of a few draws, in operations. So few
// share the reading of the weights that it counts too.
func networkCost(job *device.Job) (total int64) {
	const perWeight = 32
	for _, branch := range job.Branches() {
		total += branch.Plan.FLOPs()
		for i := range branch.Plan.Steps {
			total += perWeight * int64(len(branch.Plan.Steps[i].Weights))
		}
	}
	return total
}

// slowOnCPU reports networks on which even a few more draws would be felt.
func (s *sampler) slowOnCPU() bool { return s.device.isCPU() && s.cost > 2e8 }

func (s *sampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	logits, err := s.Sampler.Logits(noise, images, draws)
	if err == nil && len(logits) > 0 {
		err = s.checkForward(noise, images, draws)
	}
	if err != nil {
		return nil, err
	}
	return logits, nil
}

func (s *sampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	if s.slowOnCPU() {
		// Stages can be checked without running the networks again.
		return device.SampleInStages(s, s.job.Width(), noise, images, draws, into)
	}
	return s.add(len(images), draws, into, func(fresh []device.Statistics) error {
		if err := s.Sampler.Sample(noise, images, draws, fresh); err != nil {
			return err
		}
		if err := s.checkForward(noise, images, draws); err != nil {
			return err
		}
		return s.checkAlone(noise, images, draws, fresh)
	})
}

func (s *sampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	return s.add(len(images), draws, into, func(fresh []device.Statistics) error {
		if err := s.Sampler.Reduce(logits, images, draws, fresh); err != nil {
			return err
		}
		return s.due(check{name: "given logits"}, 1, func() error {
			width := s.job.Width()
			_, err := s.singles(slices.Concat(logits[:width], logits[len(logits)-width:]), []device.Image{images[0], images[len(images)-1]})
			return err
		})
	})
}

// add has a call fill statistics of its own, and adds them to into once they have passed.
func (s *sampler) add(images int, draws device.Draws, into []device.Statistics, fill func(fresh []device.Statistics) error) error {
	if err := s.job.CheckStatistics(into, images, draws); err != nil || images == 0 || draws.Len() == 0 {
		return err
	}
	listed, fresh := into[0].Listed.Len() > 0, into
	used := slices.ContainsFunc(into, func(one device.Statistics) bool { return !isFresh(one, draws) })
	if used {
		fresh = s.newStatistics(images, draws, listed)
	}
	if err := fill(fresh); err != nil {
		return err
	}
	if err := s.checkReduction(images, draws, listed); err != nil {
		return err
	}
	if err := s.device.refuse(consistent(s.job, fresh, draws.Len())); err != nil {
		return err
	}
	for i := 0; used && i < images; i++ {
		into[i].Add(draws, fresh[i])
	}
	return nil
}

// isFresh reports statistics that are empty, and list just these draws or none.
func isFresh(s device.Statistics, draws device.Draws) bool {
	return (s.Listed.Len() == 0 || s.Listed == draws) && slices.Max(s.Sums) == 0 &&
		(len(s.Histograms) == 0 || slices.Max(s.Histograms[:device.Bins]) == 0)
}

func (s *sampler) newStatistics(images int, draws device.Draws, listed bool) []device.Statistics {
	if listed {
		return s.job.NewStatisticsOf(images, draws)
	}
	return s.job.NewStatistics(images)
}

// checkForward covers a call that adds noise and runs the networks.
func (s *sampler) checkForward(noise device.Noise, images []device.Image, draws device.Draws) error {
	if err := s.checkNoise(noise, images, draws); err != nil {
		return err
	}
	if !s.slowOnCPU() {
		if err := s.due(check{name: "real images", sigma: noise.Sigma}, 1, func() error { return s.checkSample(noise, images, draws) }); err != nil {
			return err
		}
	}
	return s.readNetworks()
}

// checkSample compares Sample, in lists and in histograms, with the device's own
// logits of a few draws of the call's first and last image.
func (s *sampler) checkSample(noise device.Noise, images []device.Image, draws device.Draws) error {
	const count = 2
	if len(images) > 2 {
		images = []device.Image{images[0], images[len(images)-1]}
	}
	draws = device.Draws{From: max(0, draws.To-count), To: max(count, draws.To)}
	logits, err := s.Sampler.Logits(noise, images, draws)
	if err != nil {
		return err
	}
	var owners []device.Image
	for _, image := range images {
		owners = append(owners, slices.Repeat([]device.Image{image}, count)...)
	}
	singles, err := s.singles(logits, owners)
	if err != nil {
		return err
	}
	for _, listed := range []bool{true, false} {
		got := s.newStatistics(len(images), draws, listed)
		if err := s.Sampler.Sample(noise, images, draws, got); err != nil {
			return err
		}
		if err := s.compareTotals(got, draws, func(row int) device.Statistics { return singles[row] }); err != nil {
			return err
		}
	}
	return s.due(check{name: "networks"}, 1, func() error { return s.startNetworks(noise, images, draws, logits) })
}

// checkAlone samples a large call's last image again by itself. That puts its
// draws elsewhere in the networks' batches, which must not matter.
func (s *sampler) checkAlone(noise device.Noise, images []device.Image, draws device.Draws, got []device.Statistics) error {
	const leastImages = 16
	if len(images) < leastImages {
		return nil
	}
	return s.due(check{name: "alone"}, len(images)*draws.Len(), func() error {
		last := len(images) - 1
		alone := s.newStatistics(1, draws, got[last].Listed.Len() > 0)
		if err := s.Sampler.Sample(noise, images[last:], draws, alone); err != nil || reflect.DeepEqual(alone[0], got[last]) {
			return err
		}
		return s.device.refuse(errors.New("an image's statistics depend on the other images of the call"))
	})
}
