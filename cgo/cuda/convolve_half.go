//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"slices"

	"colep/internal/network/plan"
)

// fusedActivations are those that activate_fused knows.
var fusedActivations = []plan.ActivationKind{
	plan.Identity, plan.ReLU, plan.LeakyReLU, plan.Clip, plan.SiLU, plan.GELU, plan.TanhGELU, plan.HardSwish, plan.ELU,
}

func (b *builder) convolveHalf(m *model, step *plan.Step) {
	in, residual, out := m.operands(step)
	activation := step.Activation
	if !slices.Contains(fusedActivations, activation.Kind) {
		out, activation = b.activateApart(activation, out), plan.Activation{}
	}
	l := newLayer(step, in, out)
	pool := fusablePool(m, step, l, out)
	t := chooseTile(l, pool >= 0)
	if t == nil && pool >= 0 {
		pool, t = -1, chooseTile(l, false)
	}
	if t == nil {
		b.fail(fmt.Errorf("the window of %q is too large for the fp16 kernels: %w", step.Name, errNeedsFloat))
		return
	}
	weights, finite := t.packWeights()
	if !finite {
		b.fail(fmt.Errorf("a weight of %q is too large for fp16: %w", step.Name, errNeedsFloat))
		return
	}
	var pooled *tensor
	if pool >= 0 {
		m.fused[pool] = true
		pooled, out = m.tensors[m.plan.Steps[pool].Out], nil
	}
	arguments := t.arguments(b)
	arguments.activation, arguments.weights = b.activation(activation), upload(b, weights)
	arguments.backwards = i32(len(b.operations) % 2)
	k := b.kernel(t.block.name())
	b.add(operation{name: t.String(), reads: []*tensor{in, residual}, writes: []*tensor{out, pooled}, launch: func(on batch) error {
		a := arguments
		a.in, a.residual, a.out = on.viewAs(in, l.in), on.viewAs(residual, l.out), on.viewAs(out, l.out)
		a.pooled, a.samples = on.view(pooled), i32(on.samples)
		return launch(on, k, t.grid(on.samples), &a)
	}})
	l.weights = nil // the operation keeps only the shapes alive
}

// fusablePool is the step, if there is one, that is all that reads a
// convolution and takes its 2×2 maxima. Otherwise it is -1.
func fusablePool(m *model, step *plan.Step, l *layer, out *tensor) int {
	reader := m.onlyReader(step.Out)
	if reader < 0 || !out.half || l.out.W != out.W || out.H%2 != 0 || out.W%2 != 0 {
		return -1
	}
	pool := &m.plan.Steps[reader]
	pooled := m.tensors[pool.Out]
	if pool.Op != plan.MaxPool || pool.Window != plan.Square(2, 2, 0) || !pooled.half || pooled.pitch != out.pitch {
		return -1
	}
	if pooled.H != out.H/2 || pooled.W != out.W/2 {
		return -1
	}
	return reader
}

func (t *tile) arguments(b *builder) C.HalfConvolutionArguments {
	return C.HalfConvolutionArguments{
		window: windowOf(t.layer.window),
		bias:   upload(b, t.layer.paddedBias(t.channelTiles()*t.block.channels())),
		cells:  upload(b, t.cells()), rows: upload(b, t.rows()), taps: upload(b, t.taps()),
		tile_samples: i32(t.samples), tile_height: i32(t.height), tile_width: i32(t.width),
		tiles_across: divisor(ceilDiv(t.layer.out.W, t.width)), channel_tiles: divisor(t.channelTiles()),
		cell_count: i32(t.cellCount()), chunk_shift: i32(t.chunkShift), slices: i32(t.slices()), steps: i32(t.steps()),
		stage_bytes: i32(t.stageBytes()), patch_bytes: i32(t.patchBytes()), table_bytes: i32(t.tableBytes()),
	}
}

func divisor(value int) C.Divisor {
	return C.Divisor{value: C.uint32_t(value), reciprocal: C.uint64_t(ceilDiv(1<<40, value))}
}

func (t *tile) grid(samples int) grid {
	return grid{
		across: t.perImage() * t.channelTiles(), down: ceilDiv(samples, t.samples),
		threads: t.block.threads(), sharedBytes: t.sharedBytes(),
	}
}

// packWeights orders the weights as the warps read them: [channel tile][slice]
// [step], and then the step's matrices. It is false if one exceeds fp16's range.
func (t *tile) packWeights() ([]uint16, bool) {
	l, blockChannels := t.layer, t.block.channels()
	stepSize := matrixTerms * blockChannels
	channelTileSize := t.slices() * t.steps() * stepSize
	// The kernel reads one step past the end.
	packed := make([]uint16, t.channelTiles()*channelTileSize+stepSize)
	termOffsets := make([]int, l.depth())
	for i := range termOffsets {
		step, term := t.stepOf(i/l.in.C, i%l.in.C)
		termOffsets[i] = step*stepSize + termOffset(term)
	}
	for channel := range l.out.C {
		channelTile := packed[channel/blockChannels*channelTileSize:]
		column := channelTile[columnOffset(t.block.columnOf(channel%blockChannels)):]
		for i, weight := range l.weights[channel*l.depth():][:l.depth()] {
			half, finite := toHalf(weight)
			if !finite {
				return nil, false
			}
			column[termOffsets[i]] = half
		}
	}
	return packed, true
}

// stepOf is the step that multiplies an input channel under a tap, and its term
// in that step. A slice goes tap by tap, each with all the slice's channels.
func (t *tile) stepOf(tap, channel int) (step, term int) {
	sliceChannels := 8 << t.chunkShift
	slice, inSlice := channel/sliceChannels, tap*sliceChannels+channel%sliceChannels
	return slice*t.steps() + inSlice/matrixTerms, inSlice % matrixTerms
}
