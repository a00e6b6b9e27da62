package cpu

// #include "batch.h"
import "C"

import "colep/internal/network/plan"

func roundUp(count, multiple int) int { return (count + multiple - 1) / multiple * multiple }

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
	if source.Groups == in.C && source.Groups == out.C {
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

// lowerDepthwise lays out the weights and the scratch tensor as depthwise.h says.
func (b *builder) lowerDepthwise(s *step, c convolution, bias []float32) {
	taps, channels := c.window.H*c.window.W, roundUp(c.out.C, C.BAND)
	packed, padded := allocate[float32](&b.memory, channels*taps), allocate[float32](&b.memory, channels)
	copy(padded, bias)
	for channel := range c.out.C {
		band, within := channel/C.BAND, channel%C.BAND
		for tap, weight := range c.weights[channel*taps:][:taps] {
			packed[(band*taps+tap)*C.BAND+within] = weight
		}
	}
	outputs := roundUp(c.out.W, C.DEPTHWISE_STRIP)
	inputs := max(c.window.PadLeft+c.in.W, (outputs-1)*c.window.StrideW+c.window.W)
	s.op, s.weights, s.bias, s.plane = C.OP_DEPTHWISE, floats(&packed[0]), floats(&padded[0]), C.int32_t(inputs*C.BAND)
	s.room = b.newBuffer((c.window.H*inputs + outputs) * C.BAND)
}
