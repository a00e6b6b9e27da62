//go:build gpu

package cuda

import (
	"context"
	"errors"
	"fmt"

	"colep/internal/device"
)

// descent takes an attack's steps on the card. In fp16 it runs on tensor cores,
// and repeats in float32 the images whose gradients leave fp16's range.
type descent struct {
	gpu          *gpu
	job          *device.Job
	objective    device.Objective
	half, single *stepper // half may be nil, and single is loaded when first needed
	closed       bool
}

func (g *gpu) Descent(job *device.Job, objective device.Objective) (device.Descent, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	d := &descent{gpu: g, job: job, objective: objective}
	var err error
	if g.half() {
		d.half, err = newStepper(g, job, objective, true)
	}
	if !g.half() || errors.Is(err, errNeedsFloat) {
		d.single, err = newStepper(g, job, objective, false)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *descent) Step(ctx context.Context, step device.DescentStep) ([]float32, error) {
	if d.closed {
		return nil, fmt.Errorf("the attack cannot go on: %w", errClosed)
	}
	if err := errors.Join(step.Validate(d.job), checkDraws(step.Draws)); err != nil {
		return nil, err
	}
	if d.half == nil {
		return d.stepInFloat(ctx, step)
	}
	next, unsound, err := d.half.step(ctx, step)
	if err != nil || len(unsound) == 0 {
		return next, err
	}
	repeated, err := d.stepInFloat(ctx, step.Only(unsound))
	if err != nil {
		return nil, err
	}
	size := d.job.Image.Size()
	for i, position := range unsound {
		copy(next[position*size:], repeated[i*size:][:size])
	}
	return next, nil
}

func (d *descent) stepInFloat(ctx context.Context, step device.DescentStep) (_ []float32, err error) {
	if d.single == nil {
		if d.single, err = newStepper(d.gpu, d.job, d.objective, false); err != nil {
			return nil, err
		}
	}
	next, unsound, err := d.single.step(ctx, step)
	if len(unsound) > 0 {
		return nil, device.GradientFailure(step.Originals[unsound[0]])
	}
	return next, err
}

func (d *descent) Close() (err error) {
	d.closed = true
	for _, s := range []*stepper{d.half, d.single} {
		if s != nil {
			err = errors.Join(err, s.close())
		}
	}
	return err
}
