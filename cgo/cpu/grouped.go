package cpu

// #include "batch.h"
import "C"

import "colep/internal/network/plan"

func roundUp(count, multiple int) int { return (count + multiple - 1) / multiple * multiple }

func isDepthwise(s *plan.Step, in, out plan.Shape) bool {
	return s.Op == plan.GroupedConv && s.Groups == in.C && s.Groups == out.C
}

// addGrouped adds a grouped convolution. Its kernels add no residual, so that
// takes a step of its own.
func (b *builder) addGrouped(s step, source plan.Step, in, out plan.Shape) {
	if s.has_residual {
		sum := plan.Unchanged(source.Name, plan.None, out.C)
		sum.Activation, source.Activation = source.Activation, plan.Activation{}
		alone := step{from: s.from, to: b.newBuffer(out.Size())}
		b.addGrouped(alone, source, in, out)
		s.from = alone.to
		b.addWeighted(s, sum, out, out)
		return
	}
	if isDepthwise(&source, in, out) {
		b.addWeighted(s, source, in, out)
		return
	}

	// Each group is an ordinary convolution of a copy of its channels.
	groupIn, groupOut := in, out
	groupIn.C, groupOut.C = in.C/source.Groups, out.C/source.Groups
	one, weights := step{from: b.newBuffer(groupIn.Size()), to: b.newBuffer(groupOut.Size())}, len(source.Weights)/source.Groups
	for group := range source.Groups {
		layer := source
		layer.Op, layer.Weights, layer.Bias = plan.Conv, source.Weights[group*weights:][:weights], source.Bias[group*groupOut.C:][:groupOut.C]
		b.addCopy(s.from, one.from, concatSpans(in, group*groupIn.C, groupIn.C).reversed())
		b.addWeighted(one, layer, groupIn, groupOut)
		b.addCopy(one.to, s.to, concatSpans(out, group*groupOut.C, groupOut.C))
	}
}

// lowerDepthwise lays out the scratch tensor as depthwise.h says.
func (b *builder) lowerDepthwise(s *step, c convolution) {
	pixels := max(c.window.PadLeft+c.in.W, (roundUp(c.out.W, C.DEPTHWISE_STRIP)-1)*c.window.StrideW+c.window.W)
	s.op, s.weights, s.plane = C.OP_DEPTHWISE, floats(store(&b.memory, c.weights)), C.int32_t(pixels*C.BAND)
	s.room = b.newBuffer(c.window.H * pixels * C.BAND)
}

// lowerFeeder lists a convolution's tasks by row, with outputs in a row of the ring.
func (b *builder) lowerFeeder(s *step, source plan.Step, layer convolution) {
	var tasks []C.struct_task
	layer = b.takePairs(s, layer)
	rows, slabs := []int{0}, layer.slabs()
	for y := range layer.out.H {
		for _, pair := range layer.pixelPairsOf(interval{y * layer.out.W, (y + 1) * layer.out.W}) {
			for i, at := range pair.out {
				pair.out[i] = at / layer.out.C % layer.out.W * C.BAND
			}
			for _, slab := range slabs {
				if task, adds := layer.task(pair, slab); adds {
					tasks = append(tasks, task)
				}
			}
		}
		rows = append(rows, len(tasks))
	}
	var feeder step
	b.describe(&feeder, source, layer.in, layer.out)
	b.setDirect(&feeder, layer, tasks)
	s.feeder, s.feeder_rows = store(&b.memory, []C.struct_step{feeder.kernelStep}), storeIndices(&b.memory, rows)
}
