package cpu

// #include "batch.h"
import "C"

import (
	"slices"

	"colep/internal/network/plan"
)

const (
	// maxDepth is the most inputs of a pixel that one task reads. Those of two
	// pixels then stay in the L1 cache while the weights stream past.
	maxDepth = 320
	// blockWeights is the most weights that are kept in the L2 cache while a
	// block of blockPairs pairs of pixels uses them.
	blockWeights = 24 << 10
	blockPairs   = 16
	// blockInputs is the most vectors that such a block reads, where a task has no maxDepth.
	blockInputs = 4 << 10
	// denseSamples is how many samples share one pass over the weights of a
	// large dense layer. With fewer, the layer would wait for memory.
	denseSamples = 64
)

// convolution is a layer with the weights as the plan has them.
type convolution struct {
	in, out plan.Shape
	window  plan.Window
	weights []float32
	paired  bool // multiplies in bfloat16
}

// interval is the range [from, to).
type interval struct{ from, to int }

func (i interval) len() int { return max(0, i.to-i.from) }

func (i interval) intersect(other interval) interval {
	return interval{max(i.from, other.from), min(i.to, other.to)}
}

// part is a rectangle of the window: some rows, and a run of each row's
// window.W × in.C inputs.
type part struct{ rows, run interval }

func (p part) size() int { return p.rows.len() * p.run.len() }

// pixelPair is one or two output pixels that see the same part of the window inside
// the image. in is the offset of the window's corner, inside the image or not.
type pixelPair struct {
	inside  part
	pixels  int
	in, out [2]int
	group   int
}

func (c convolution) pixelPairs() []pixelPair { return c.pixelPairsOf(interval{0, c.out.H * c.out.W}) }

func (c convolution) pixelPairsOf(pixels interval) []pixelPair {
	var pairs []pixelPair
	waiting := map[part]int{}
	for pixel := pixels.from; pixel < pixels.to; pixel++ {
		top := pixel/c.out.W*c.window.StrideH - c.window.PadTop
		left := pixel%c.out.W*c.window.StrideW - c.window.PadLeft
		inside := part{
			rows: interval{0, c.window.H}.intersect(interval{-top, c.in.H - top}),
			run:  interval{0, c.window.W * c.in.C}.intersect(interval{-left * c.in.C, (c.in.W - left) * c.in.C}),
		}
		index, found := waiting[inside]
		if found {
			delete(waiting, inside)
		} else {
			index, waiting[inside] = len(pairs), len(pairs)
			pairs = append(pairs, pixelPair{inside: inside})
		}
		p := &pairs[index]
		p.in[p.pixels], p.out[p.pixels] = (top*c.in.W+left)*c.in.C, pixel*c.out.C
		p.pixels++
	}
	return pairs
}

// slabs cuts the window into parts of at most maxDepth consecutive inputs. A paired
// output could not hold a partial sum, so a paired window stays whole.
func (c convolution) slabs() []part {
	row := c.window.W * c.in.C
	if c.paired || c.window.H*row <= maxDepth {
		return []part{{interval{0, c.window.H}, interval{0, row}}}
	}
	var slabs []part
	cuts := (row + maxDepth - 1) / maxDepth
	for y := range c.window.H {
		for i := range cuts {
			slabs = append(slabs, part{interval{y, y + 1}, interval{i * row / cuts, (i + 1) * row / cuts}})
		}
	}
	return slabs
}

// panels cuts the output channels as the kernels do.
func panels(channels int) []interval {
	var all []interval
	for from := 0; from < channels; from = all[len(all)-1].to {
		all = append(all, interval{from, from + int(C.panel_width(C.int(channels-from)))})
	}
	return all
}

// packPanels writes some inputs of weights that are [channel][input] as [panel][input][channel].
func packPanels(packed, weights []float32, channels int, inputs interval) {
	depth, next := len(weights)/channels, 0
	for _, panel := range panels(channels) {
		for input := inputs.from; input < inputs.to; input++ {
			for channel := panel.from; channel < panel.to; channel++ {
				packed[next] = weights[channel*depth+input]
				next++
			}
		}
	}
}

// pack orders the weights as they are read, a slab at a time.
func (c convolution) pack(packed []float32) {
	start := 0
	for _, slab := range c.slabs() {
		packPanels(packed[start*c.out.C:], c.weights, c.out.C, interval{start, start + slab.size()})
		start += slab.size()
	}
}

// task is what a slab adds to a pair, for channels that are yet to be chosen.
// It reports false if the slab adds nothing.
func (c convolution) task(p pixelPair, slab part) (C.struct_task, bool) {
	row := c.window.W * c.in.C
	start := slab.rows.from*row + slab.run.from
	task := C.struct_task{
		slab: C.int64_t(start * c.out.C), depth: C.int32_t(slab.size()),
		out: [2]C.int32_t{C.int32_t(p.out[0]), C.int32_t(p.out[1])}, group: C.int32_t(p.group), pixels: C.int8_t(p.pixels),
	}
	if p.inside.size() == 0 {
		// A window that lies wholly in the padding still yields the bias.
		task.first, task.last = true, true
		return task, start == 0
	}
	rows, run := slab.rows.intersect(p.inside.rows), slab.run.intersect(p.inside.run)
	task.rows, task.run = C.int32_t(rows.len()), C.int32_t(run.len())
	task.skip = C.int32_t(rows.from*row + run.from - start)
	task.first = rows.from == p.inside.rows.from && run.from == p.inside.run.from
	task.last = rows.to == p.inside.rows.to && run.to == p.inside.run.to
	for i := range p.pixels {
		task.in[i] = C.int32_t(p.in[i] + rows.from*c.in.W*c.in.C + run.from)
	}
	return task, part{rows, run}.size() > 0
}

func (b *builder) lowerDirect(s *step, c convolution, pairs []pixelPair) {
	var tasks []C.struct_task
	slabs, channels := c.slabs(), panels(c.out.C)
	pairsInBlock := blockPairs
	if c.paired {
		pairsInBlock = max(1, min(blockPairs, blockInputs/(2*slabs[0].size())))
	}
	for block := range slices.Chunk(pairs, pairsInBlock) {
		for _, slab := range slabs {
			for kept := range slices.Chunk(channels, max(1, blockWeights/(slab.size()*channels[0].len()))) {
				for _, p := range block {
					if task, adds := c.task(p, slab); adds {
						task.channel_from, task.channel_to = C.int32_t(kept[0].from), C.int32_t(kept[len(kept)-1].to)
						tasks = append(tasks, task)
					}
				}
			}
		}
	}
	b.setDirect(s, c, tasks)
}

func (b *builder) setDirect(s *step, c convolution, tasks []C.struct_task) {
	packed := allocate[float32](&b.memory, len(c.weights))
	c.pack(packed)
	s.op, s.weights, s.paired = C.OP_DIRECT, floats(&packed[0]), C.bool(c.paired)
	s.setGeometry(c.in, c.out, c.window)
	s.tasks, s.count = store(&b.memory, tasks), C.int32_t(len(tasks))
}

// lowerDense treats a dense layer as a 1×1 convolution. If its weights overflow
// the cache and it is a fair share of the network's work, the convolution's
// pixels are the groups of a batch.
func (b *builder) lowerDense(s *step, weights []float32) {
	c := b.takePairs(s, b.inPrecision(convolution{
		in: plan.Shape{H: 1, W: 1, C: len(weights) / s.to.size}, out: plan.Shape{H: 1, W: 1, C: s.to.size},
		window: plan.Square(1, 1, 0), weights: weights,
	}))
	pairs := c.pixelPairs()
	if len(weights) > blockWeights && 2*int64(len(weights)) > b.flops/100 {
		s.across_groups = true
		whole, in, out := pairs[0].inside, s.from.stride(), s.to.stride()
		pairs = nil
		for g := 0; g < denseSamples/b.lanes; g += 2 {
			pairs = append(pairs, pixelPair{whole, 2, [2]int{g * in, (g + 1) * in}, [2]int{g * out, (g + 1) * out}, g})
		}
	}
	b.lowerDirect(s, c, pairs)
}
