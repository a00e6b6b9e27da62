//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"slices"

	"colep/internal/network/plan"
)

// depthwiseWindows are the widths and strides that grouped.cu has a fast kernel for.
var depthwiseWindows = [][2]int{{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}

// Up to so many groups, tensor cores that also multiply the zeros between them
// should beat plain arithmetic. This is reckoned from peak rates, not timed.
const mostDenseGroups = 64

func (b *builder) convolveGrouped(m *model, step *plan.Step) {
	in, residual, out := m.operands(step)
	if b.half && step.Groups < in.C && step.Groups <= mostDenseGroups && in.pitch%8 == 0 {
		b.convolveHalf(m, step.Ungrouped())
		return
	}
	reordered := *step
	reordered.Weights = outputsLast(step.Weights, out.C)
	arguments, w := b.mapArguments(&reordered), step.Window
	depthwise := step.Groups == in.C && step.Groups == out.C
	if !depthwise || !areWide(in, residual, out) || !slices.Contains(fusedActivations, step.Activation.Kind) ||
		!slices.Contains(depthwiseWindows, [2]int{w.W, w.StrideW}) {
		b.addMap("grouped_convolution", false, arguments, in, residual, out)
		return
	}
	threads := out.H * ceilDiv(out.W, C.kDepthwiseRun) * out.C / 8
	b.addLaunch(fmt.Sprintf("depthwise_%d_stride_%d", w.W, w.StrideW), arguments, in, residual, out, func(samples int) grid {
		return grid{across: ceilDiv(samples*threads, C.kDepthwiseThreads), down: 1, threads: C.kDepthwiseThreads}
	})
}

// outputsLast turns [output][term] weights into [term][output].
func outputsLast(weights []float32, outputs int) []float32 {
	turned, terms := make([]float32, len(weights)), len(weights)/outputs
	for i, weight := range weights {
		turned[i%terms*outputs+i/terms] = weight
	}
	return turned
}
