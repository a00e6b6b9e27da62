package cpu

// #include "batch.h"
import "C"

import (
	"math"

	"colep/internal/network/plan"
)

// In bfloat16 a product takes two consecutive inputs at a time, as pairs.h describes, so
// a convolution becomes one of half as many input channels. One of an odd number, such as
// the first layer on an image, stays in float32. A tensor is stored in pairs if the kernel
// that writes it and all that read it can do so; a product rounds any other for itself.

// bfloat16 gives the bits of the nearest such number, or of the even one of two.
func bfloat16(x float32) uint32 {
	bits := math.Float32bits(x)
	if x != x {
		return bits>>16 | 0x40
	}
	return (bits + 0x7fff + bits>>16&1) >> 16
}

// weightPairs are bit patterns, which only the kernels can read.
func weightPairs(weights []float32) []float32 {
	pairs := make([]float32, len(weights)/2)
	for i := range pairs {
		pairs[i] = math.Float32frombits(bfloat16(weights[2*i]) | bfloat16(weights[2*i+1])<<16)
	}
	return pairs
}

// inPrecision pairs a convolution if the builder's precision and its channels allow that.
func (b *builder) inPrecision(c convolution) convolution {
	c.paired = b.bfloat16 && c.in.C%2 == 0
	return c
}

// pairedValues says which of a plan's tensors are stored in pairs.
func (b *builder) pairedValues(p *plan.Plan) []bool {
	paired := make([]bool, len(p.Shapes))
	if !b.bfloat16 {
		return paired
	}
	for i := range p.Steps {
		s := &p.Steps[i]
		layer := b.inPrecision(convolutionOf(p, s))
		product := s.Op == plan.Conv && layer.paired && (layer.pairsTiles() || !layer.suitsWinograd())
		wholePairs := layer.out.C%2 == 0 && layer.out.C > 2 // in every panel
		writes := product || isPlainDepthwise(p, i) || s.Op == plan.LayerNorm || s.Op == plan.Multiply
		reads := product || isMeanOfDepthwise(p, i) || s.Op == plan.Dense || s.Op == plan.Multiply

		paired[s.Out] = writes && wholePairs && s.Out != p.Output
		paired[s.In[0]] = paired[s.In[0]] && reads
		if s.Residual != plan.None {
			paired[s.Residual] = paired[s.Residual] && product
		}
		for _, other := range s.In[1:] {
			paired[other] = false
		}
	}
	return paired
}

// roundInput gives a step its input in pairs, through a step of its own if need be.
func (b *builder) roundInput(s *step, in plan.Shape) {
	if !s.from.paired {
		rounding := step{from: s.from, to: b.newTensor(in.Size(), true)}
		rounding.op, rounding.in_shape = C.OP_ROUND, lowerShape(in)
		b.emit(rounding)
		s.from = rounding.to
	}
}

// takePairs returns a convolution as the direct kernel sees it, and rounds the input of a paired one.
func (b *builder) takePairs(s *step, c convolution) convolution {
	if !c.paired {
		return c
	}
	b.roundInput(s, c.in)
	c.in.C, c.weights = c.in.C/2, weightPairs(c.weights)
	return c
}
