package cpu

// #include "batch.h"
import "C"

import (
	"fmt"
	"sync"

	"colep/internal/device"
)

type sampler struct {
	*runner
	job       *device.Job
	reduction *C.struct_reduction
	values    *buffer
	// locks guard the statistics: that of image i is i modulo their number.
	locks [64]sync.Mutex
}

func (d *processor) Sampler(job *device.Job) (device.Sampler, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	b := newBuilder(d.narrowest().Lanes, job.Width(), job.Image)
	b.bfloat16 = d.precision == "bf16"
	column := 0
	for _, model := range job.Models {
		if model.Plan == nil {
			b.addCopy(nil, b.output, spans{}.with(zeros, column, model.Width))
		} else {
			b.addPlan(model.Plan, column)
		}
		column += model.Width
	}
	reduction := b.lowerReduction(job)
	registers := b.newBuffer(registerCount(job))
	values := b.newBuffer(job.Columns() + 1)
	values.perGroup = true
	loaded, err := d.newRunner(b)
	if err != nil {
		return nil, err
	}
	reduction.registers, reduction.values = registers.tensor(), values.tensor()
	return &sampler{runner: loaded, job: job, reduction: reduction, values: values}, nil
}

func (s *sampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	return s.outputs(noise, images, draws)
}

func (s *sampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	q, err := s.noiseRequest(noise, images, draws)
	if err != nil {
		return err
	}
	return s.reduce(q, into)
}

func (s *sampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	q, err := drawRequest(images, draws)
	if err != nil {
		return err
	}
	if len(logits) != q.rows*s.output.size {
		return fmt.Errorf("got %d logits, not %d draws of %d", len(logits), q.rows, s.output.size)
	}
	q.logits = logits
	return s.reduce(q, into)
}

func (s *sampler) reduce(q *request, into []device.Statistics) error {
	if q.draws.Len() > device.MaxDraws {
		return fmt.Errorf("%d draws are more than the %d that the sums can hold", q.draws.Len(), device.MaxDraws)
	}
	if err := s.job.CheckStatistics(into, len(q.images), q.draws); err != nil {
		return err
	}
	q.reduction = s.reduction
	q.finish = func(arena []float32, rows interval) error { return s.collect(q, arena, rows, into) }
	return s.run(q)
}

// collect adds a batch to the statistics, in runs of lanes that share an image.
func (s *sampler) collect(q *request, arena []float32, rows interval, into []device.Statistics) error {
	lanes := q.kernels.Lanes
	for row := rows.from; row < rows.to; {
		image, group, lane := row/q.draws.Len(), (row-rows.from)/lanes, (row-rows.from)%lanes
		count := min(lanes-lane, rows.to-row, (image+1)*q.draws.Len()-row)
		values := table{arena[(s.values.offset+group*s.values.stride())*lanes+lane:], lanes, count}
		for _, fault := range values.column(s.job.Columns()) {
			if fault != 0 {
				return &device.OutputError{Model: s.modelOf(int(fault) - 1), Image: q.images[image].Index}
			}
		}
		lock := &s.locks[image%len(s.locks)]
		lock.Lock()
		valid := accumulate(s.job, values, q.draws.From+row%q.draws.Len(), into[image])
		lock.Unlock()
		if !valid {
			return fmt.Errorf("a score of image %d is not a number", q.images[image].Index)
		}
		row += count
	}
	return nil
}

func (s *sampler) modelOf(column int) int {
	model := 0
	for ; column >= s.job.Models[model].Width; model++ {
		column -= s.job.Models[model].Width
	}
	return model
}
