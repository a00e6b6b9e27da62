//go:build gpu

package cuda

// #include "resident.h"
import "C"

import (
	"fmt"
	"slices"

	"colep/internal/network/plan"
)

// residentKernel is one of the kernels of resident.cu.
type residentKernel struct {
	family         string // "residual" or "pooled"
	side, channels int    // of its convolutions' outputs
	window         int
	tiles          int // of eight channels, that one warp sums
}

var residentKernels = []residentKernel{
	{"residual", 32, 16, 3, 2}, {"residual", 16, 32, 3, 2}, {"residual", 8, 64, 3, 4},
	{"pooled", 32, 32, 3, 2}, {"pooled", 32, 32, 5, 2}, {"pooled", 16, 64, 3, 2}, {"pooled", 8, 128, 3, 4},
}

func (k residentKernel) name() string {
	return fmt.Sprintf("resident_%s_%d_%dx%[3]d", k.family, k.channels, k.window)
}

func (k residentKernel) shape() plan.Shape { return plan.Shape{H: k.side, W: k.side, C: k.channels} }

// pass is the number of channels that a block sums at once.
func (k residentKernel) pass() int { return 512 / k.side }

// samples is the number that one block takes.
func (k residentKernel) samples() int { return 32 / k.side }

// residentStage is one model's share of a launch.
type residentStage struct {
	in, out   *tensor
	arguments C.ResidentStage
}

// lowerResident covers the stages that the resident kernels know, each in one
// launch for all the models. The general kernels run the rest.
func lowerResident(b *builder, models []*model) error {
	if b.gpu.sharedBytes < C.kResidentSharedBytes {
		return fmt.Errorf("the resident kernels need %d KiB of shared memory a block, and this card has %d: use the general kernels",
			C.kResidentSharedBytes>>10, b.gpu.sharedBytes>>10)
	}
	// A model's stages go in the kernels' order, so no launch depends on a later one.
	from := make([]int, len(models))
	for _, k := range residentKernels {
		var stages []residentStage
		for i, m := range models {
			if found := k.find(m, from[i]); found != nil {
				from[i] = found.steps[0]
				if stage, fits := b.residentStage(k, m, found); fits {
					stages = append(stages, stage)
				}
			}
		}
		for group := range slices.Chunk(stages, C.kResidentNetworks) {
			b.launchResident(k, group)
		}
	}
	return nil
}

// residentStage takes the steps, unless a weight exceeds fp16's range. The
// general kernels then say which.
func (b *builder) residentStage(k residentKernel, m *model, found *matchedStage) (residentStage, bool) {
	weights, steps, finite := k.packWeights(found.layers)
	if !finite {
		return residentStage{}, false
	}
	for _, step := range found.steps {
		m.done[step] = true
	}
	return residentStage{m.tensors[found.in], m.tensors[found.out], C.ResidentStage{
		weights: upload(b, weights), biases: upload(b, k.packBiases(found.layers)),
		blocks: i32(found.blocks), steps: i32(steps), averaged: flag(found.averaged),
	}}, true
}

func (b *builder) launchResident(k residentKernel, stages []residentStage) {
	o := operation{name: k.name()}
	for _, stage := range stages {
		o.reads, o.writes = append(o.reads, stage.in), append(o.writes, stage.out)
	}
	function := b.kernel(k.name())
	o.launch = func(on batch) error {
		a := C.ResidentArguments{samples: i32(on.samples)}
		for i, stage := range stages {
			s := stage.arguments
			s.in, s.in_stride = on.address(stage.in), i32(stage.in.stride())
			s.out, s.out_stride = on.address(stage.out), i32(stage.out.stride())
			a.stages[i] = s
		}
		return launch(on, function, grid{
			across: ceilDiv(on.samples, k.samples()), down: len(stages),
			threads: C.kResidentThreads, sharedBytes: C.kResidentSharedBytes,
		}, &a)
	}
	b.add(o)
}

// packWeights orders the weights as each column of warps reads them: by layer,
// pass and step. A step is 16 input channels under one column of a window, and
// always has room for all the kernel's rows. Outputs are dealt so that a lane's
// channels are consecutive.
func (k residentKernel) packWeights(layers []*layer) (packed []uint16, steps int, finite bool) {
	passes, warpChannels, laneChannels := k.channels/k.pass(), matrixColumns*k.tiles, 2*k.tiles
	stepSize := k.window * matrixTerms * warpChannels
	stepsOf := func(l *layer) int { return l.in.C / matrixTerms * l.window.W }
	steps = 1 // the kernel reads one past the end
	for _, l := range layers {
		steps += passes * stepsOf(l)
	}
	packed = make([]uint16, k.pass()/warpChannels*steps*stepSize)
	layerStart := 0
	for _, l := range layers {
		for out := range k.channels {
			pass, warpColumn := out/k.pass(), out%k.pass()/warpChannels
			firstStep := warpColumn*steps + layerStart + pass*stepsOf(l)
			lane, inLane := out%warpChannels/laneChannels, out%laneChannels
			tile, column := inLane/2, 2*lane+inLane%2
			for i, weight := range l.weights[out*l.depth():][:l.depth()] {
				y, x, c := i/l.in.C/l.window.W, i/l.in.C%l.window.W, i%l.in.C
				step := firstStep + c/matrixTerms*l.window.W + x
				half, finite := toHalf(weight)
				if !finite {
					return nil, 0, false
				}
				packed[step*stepSize+columnOffset(y*k.tiles+tile, column)+termOffset(c%matrixTerms)] = half
			}
		}
		layerStart += passes * stepsOf(l)
	}
	return packed, steps, true
}

// packBiases skips the layers that go on from the sums of the one before.
func (k residentKernel) packBiases(layers []*layer) (biases []float32) {
	for _, l := range layers {
		biases = append(biases, l.bias...)
	}
	return append(biases, make([]float32, k.channels)...) // the kernel reads one past the end
}
