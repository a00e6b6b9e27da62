//go:build gpu

package cuda

import (
	"fmt"

	"colep/internal/device"
)

// sampler is a job's operations, ordered for each of its three uses.
type sampler struct {
	loaded
	job                     *device.Job
	logits                  *tensor
	sample, forward, reduce *program
}

func (g *gpu) Sampler(job *device.Job) (device.Sampler, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	s := &sampler{job: job, logits: dense(vector(job.Width()))}
	err := s.load(g, g.half(), func(b *builder) {
		b.addModels(job, s.logits)
		registers := b.addReduction(job, s.logits)
		s.sample, s.forward, s.reduce = b.program(registers), b.program(s.logits), b.program(registers, s.logits)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// addModels leads from the noise to the logits.
func (b *builder) addModels(job *device.Job, logits *tensor) {
	var models []*model
	var columns []int
	column := 0
	for _, m := range job.Models {
		if m.Plan != nil {
			models, columns = append(models, b.newModel(m.Plan)), append(columns, column)
		}
		column += m.Width
	}
	if len(models) < len(job.Models) {
		b.add(operation{name: "clear", writes: []*tensor{logits}, launch: func(on batch) error {
			return on.stream.fill(on.address(logits), 4*on.samples*logits.Size(), 0)
		}})
	}
	b.addNoise(models)
	if b.half && b.gpu.options.Kernels == "resident" {
		b.fail(lowerResident(b, models))
	}
	for i, m := range models {
		b.lower(m)
		b.place(m.tensors[m.plan.Output], logits, columns[i])
	}
}

func (s *sampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	return s.accumulate(call{noise: noise, images: images, draws: draws, pixels: s.job.Image.Size(), program: s.sample, into: into})
}

func (s *sampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	c := call{noise: noise, images: images, draws: draws, pixels: s.job.Image.Size()}
	if err := c.check(); err != nil {
		return nil, err
	}
	return s.collect(c, s.forward, s.logits)
}

func (s *sampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	if len(logits) != len(images)*draws.Len()*s.logits.Size() {
		return fmt.Errorf("%d logits are not %d images × %d draws × %d columns", len(logits), len(images), draws.Len(), s.logits.Size())
	}
	return s.accumulate(call{images: images, draws: draws, program: s.reduce, input: &transfer{s.logits, logits}, into: into})
}

func (s *sampler) accumulate(c call) error {
	if err := c.check(); err != nil {
		return err
	}
	if err := s.job.CheckStatistics(c.into, len(c.images), c.draws); err != nil {
		return err
	}
	return s.do(func() error { return s.gpu.sample(c) })
}
