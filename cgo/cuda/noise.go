//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"slices"

	"colep/internal/device"
	"colep/internal/network/plan"
)

// noisyImage is the noisy copies under one normalisation.
type noisyImage struct {
	tensor       *tensor
	scale, shift []float32
}

// addNoise has the noise kernel write each model's first tensor: the output of
// its normalisation, if it starts with one. Models that agree share it.
func (b *builder) addNoise(models []*model) {
	var shared []noisyImage
	for _, m := range models {
		value := m.plan.Inputs[0]
		step := plan.Unchanged("", value, m.plan.InputShape().C)
		if i := m.onlyReader(value); i >= 0 && isNormalisation(&m.plan.Steps[i]) {
			step, value, m.done[i] = m.plan.Steps[i], m.plan.Steps[i].Out, true
		}
		image := noisyImage{m.tensors[value], step.Weights, step.Bias}
		if i := slices.IndexFunc(shared, image.equals); i >= 0 {
			m.tensors[value] = shared[i].tensor
			continue
		}
		shared = append(shared, image)
		b.noise(image)
	}
}

func isNormalisation(step *plan.Step) bool {
	return step.Op == plan.Affine && step.Residual == plan.None && step.Activation.Kind == plan.Identity
}

func (n noisyImage) equals(other noisyImage) bool {
	return *n.tensor == *other.tensor && slices.Equal(n.scale, other.scale) && slices.Equal(n.shift, other.shift)
}

func (b *builder) noise(image noisyImage) {
	t := image.tensor
	name, threads := "noise_any", ceilDiv(t.Size(), 4)
	// The kernel follows from the image's shape, whatever reads it, so that an audit meets the same.
	if t.half && t.C == 3 && t.W%2 == 0 && t.H*t.W%4 == 0 {
		name, threads = "noise_colour", t.H*t.W/4
		if t.pitch != 4 {
			t = &tensor{Shape: t.Shape, pitch: 4, half: true}
			b.place(t, image.tensor, 0)
		}
	}
	k, scale, shift := b.kernel(name), upload(b, image.scale), upload(b, image.shift)
	b.add(operation{name: name, writes: []*tensor{t}, launch: func(on batch) error {
		return launch(on, k, threadsFor(on.samples*threads), &C.NoiseArguments{
			out: on.view(t), batch: on.draws, pixels: on.images.address(on.images.pixels), scale: scale, shift: shift,
			seed: C.uint64_t(on.noise.Seed), purpose: C.uint32_t(on.noise.Purpose), sigma: C.float(on.noise.Sigma),
		})
	}})
}

// noiseSource yields the noisy copies themselves, for images of one size.
type noiseSource struct {
	loaded
	program *program
	copies  *tensor
}

func (g *gpu) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	if len(images) == 0 {
		return nil, checkDraws(draws)
	}
	c := call{noise: noise, images: images, draws: draws, pixels: max(1, len(images[0].Pixels))}
	if err := c.check(); err != nil {
		return nil, err
	}
	source, known := g.noiseSources[c.pixels]
	if !known {
		source = &noiseSource{copies: dense(plan.Shape{H: 1, W: c.pixels, C: 1})}
		err := source.load(g, false, func(b *builder) {
			b.noise(noisyImage{source.copies, []float32{1}, []float32{0}})
			source.program = b.program(source.copies)
		})
		if err != nil {
			return nil, err
		}
		g.noiseSources[c.pixels] = source
	}
	return source.collect(c, source.program, source.copies)
}
