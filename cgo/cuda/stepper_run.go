//go:build gpu

package cuda

// #include "attack.h"
import "C"

import (
	"context"
	"errors"
	"fmt"

	"colep/internal/device"
)

// attackBytes bounds the tables of the images that are attacked together.
const attackBytes = 256 << 20

// attackLayout is the tables of some images. What the host writes or reads
// comes first, and is in pinned memory too.
type attackLayout struct {
	originals, labels, verdicts            section
	largest, gradients                     section // they start as zeros
	probabilities, values, slopes, byLogit section
}

func (s *stepper) layOut(images, draws int) attackLayout {
	next, size, registers := sections(), s.job.Image.Size(), int(s.attack.registers)
	byRow := func(things int) section { return next(8 * things * images * draws) }
	return attackLayout{
		originals: next(4 * images * size), labels: next(4 * images), verdicts: next(4 * images),
		largest: next(8 * images), gradients: next(8 * images * size),
		probabilities: byRow(s.headColumns), values: byRow(registers), slopes: byRow(registers), byLogit: byRow(s.job.Width()),
	}
}

// step returns the next images, and the positions of those whose gradients were unsound.
func (s *stepper) step(ctx context.Context, step device.DescentStep) (next []float32, unsound []int, err error) {
	images := step.Images()
	size := max(1, attackBytes/s.layOut(1, step.Draws.Len()).byLogit.end)
	for first := 0; first < len(images); first += size {
		err := s.loaded.do(func() error {
			pixels, verdicts, err := s.stepGroup(ctx, step, images, first, min(size, len(images)-first))
			next = append(next, pixels...)
			for i, verdict := range verdicts {
				if verdict != C.kSoundGradient {
					unsound = append(unsound, first+i)
				}
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return next, unsound, nil
}

// stepGroup's results lie in pinned memory.
func (s *stepper) stepGroup(ctx context.Context, step device.DescentStep, all []device.Image, first, count int) (pixels []float32, verdicts []int32, err error) {
	g, images, rows := s.loaded.gpu, all[first:][:count], count*step.Draws.Len()
	c := call{noise: step.Noise, draws: step.Draws, pixels: s.job.Image.Size()}
	group, layout := c.layOut(g, count), s.layOut(count, step.Draws.Len())
	if err := group.send(images, c.pixels); err != nil {
		return nil, nil, err
	}
	if err := s.send(step, first, count, layout); err != nil {
		return nil, nil, err
	}
	s.attack.pixels, s.attack.fault = group.address(group.pixels), group.address(group.fault)
	attack := s.attack // cgo takes no pointer into a struct that holds Go's

	// One stream keeps the sums over the draws in order.
	on, evaluated := batch{stream: g.streams[0]}, rows
	run := func(p *program) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		pass := c.pass(group, count)
		pass.program, pass.oneStream = p, true
		return g.run(pass)
	}
	if err = run(s.forward); err == nil && s.attack.of_means != 0 {
		evaluated, err = count, launch(on, s.means, threadsFor(count*s.job.Leaves), &attack)
	}
	if err == nil {
		err = errors.Join(launch(on, s.objective, serialThreads(evaluated), &attack), launch(on, s.heads, serialThreads(rows), &attack))
	}
	for i := 0; i < len(s.gradients) && err == nil; i++ {
		err = run(s.gradients[i])
	}
	if err == nil {
		err = errors.Join(
			launch(on, s.descend, grid{across: count, down: 1, threads: C.kDescendThreads, sharedBytes: blockSumBytes}, &attack),
			on.stream.download(group.bytes(group.pixels), group.address(group.pixels)),
			on.stream.download(layout.verdicts.of(s.pinned.bytes), s.attack.verdicts))
	}
	if err != nil {
		return nil, nil, errors.Join(err, on.stream.wait())
	}
	if err := group.receive(images, step.Draws, nil); err != nil {
		return nil, nil, err
	}
	return valuesOf[float32](group.bytes(group.pixels)), valuesOf[int32](layout.verdicts.of(s.pinned.bytes)), nil
}

// send uploads some of a step's originals and labels, and clears their sums.
func (s *stepper) send(step device.DescentStep, first, count int, l attackLayout) error {
	g := s.loaded.gpu
	if err := g.withRoom(func() error { return s.tables.reserve(l.byLogit.end) }); err != nil {
		return fmt.Errorf("the attack's tables do not fit: %w", err)
	}
	if err := s.pinned.reserve(l.verdicts.end); err != nil {
		return err
	}
	for i, image := range step.Originals[first:][:count] {
		copy(valuesOf[float32](l.originals.of(s.pinned.bytes))[i*len(image.Pixels):], image.Pixels)
		valuesOf[int32](l.labels.of(s.pinned.bytes))[i] = int32(step.Labels[first+i])
	}
	a, at := &s.attack, func(part section) address { return s.tables.start + address(part.start) }
	a.images, a.draws = i32(count), i32(step.Draws.Len())
	a.length, a.radius, a.low, a.high = C.double(step.Length), C.double(step.Radius), C.double(step.Low), C.double(step.High)
	a.originals, a.labels, a.verdicts, a.largest, a.gradients = at(l.originals), at(l.labels), at(l.verdicts), at(l.largest), at(l.gradients)
	a.probabilities, a.values, a.slopes, a.by_logit = at(l.probabilities), at(l.values), at(l.slopes), at(l.byLogit)
	if err := g.streams[0].upload(a.originals, s.pinned.bytes[:l.labels.end]); err != nil {
		return err
	}
	return g.streams[0].fill(a.largest, l.gradients.end-l.largest.start, 0)
}
