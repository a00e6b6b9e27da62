package onnx

import (
	"fmt"
	"math"
	"slices"

	"colep/internal/network/plan"
)

func scalar(x float64) *tensor { return &tensor{data: []float64{x}} }

// function is any operator of the table unary.
func function(n *node) *tensor {
	t := n.input(0)
	if !t.variable() {
		return foldUnary(n)
	}
	switch n.OpType {
	case "Neg":
		return n.affine(t, scalar(-1), scalar(0))
	case "Sqrt":
		return n.raised(t, 0.5)
	case "Reciprocal":
		return n.raised(t, -1)
	}
	return n.lacking(t, "this operator is not supported on a tensor that depends on the image")
}

func power(n *node) *tensor {
	if t := n.input(0); t.variable() {
		spread := n.spreadOver(n.numbers(1), t)
		n.misread = n.misread || len(spread.places) != len(t.places)
		return n.raised(spread, n.scalar("", 1, 1))
	}
	return foldBinary(n)
}

func (n *node) raised(t *tensor, exponent float64) *tensor {
	switch exponent {
	case 1:
		return t
	case 0.5:
		return n.activate(t, plan.Activation{Kind: plan.Sqrt})
	case 2, 3:
		return n.multiply(n.raised(t, exponent-1), t)
	case -0.5, -1, -2:
		return n.activate(n.raised(t, -exponent), plan.Activation{Kind: plan.Reciprocal})
	}
	return n.lacking(t, fmt.Sprintf("the exponent %g is not supported", exponent))
}

// arithmetic is Add, Sum, Sub, Mul, Div, Max and Min.
func arithmetic(n *node) *tensor {
	if len(n.Input) != 2 {
		n.unsupported("it must have two inputs")
	}
	t, other, at := n.input(0), n.input(1), 1
	switch {
	case t.variable() && other.variable():
		return n.combine(t, other)
	case other.variable():
		t, at = other, 0
	case !t.variable():
		return foldBinary(n)
	}
	c := n.numbers(at)
	t = n.spreadOver(c, t)
	switch n.OpType {
	case "Add", "Sum":
		return n.affine(t, scalar(1), c)
	case "Mul":
		return n.affine(t, c, scalar(0))
	case "Sub":
		if at == 0 {
			return n.affine(t, scalar(-1), c)
		}
		return n.affine(t, scalar(1), n.mapped(c, false, unary["Neg"]))
	case "Max":
		return n.activate(t, clip(n.scalar("", at, 0), math.Inf(1)))
	case "Min":
		return n.activate(t, clip(math.Inf(-1), n.scalar("", at, 0)))
	}
	if at == 0 {
		return n.affine(n.raised(t, -1), c, scalar(0))
	}
	return n.affine(t, n.mapped(c, false, unary["Reciprocal"]), scalar(0))
}

func greater(n *node) *tensor {
	if t := n.input(0); t.variable() {
		return n.lacking(t, "this operator is not supported on a tensor that depends on the image")
	}
	return foldBinary(n)
}

// isGuardedSoftplus sees how PyTorch writes a softplus: x where βx is above a threshold,
// and softplus(βx)/β elsewhere. From 17 on, float32 cannot tell the two apart.
func (n *node) isGuardedSoftplus(x, soft *tensor) bool {
	test := &node{lowering: n.lowering, NodeProto: n.writers[n.Input[0]]}
	if standardOp(test.NodeProto) != "Greater" {
		return false
	}
	f, _ := soft.formulaOf(x)
	z, _ := test.input(0).formulaOf(x)
	threshold, _ := test.input(1).formulaOf(x)
	beta := z.free[1]
	return z == formula{free: cubic{1: beta}} && f == z.through(softplus).scaled(f.factor[0], 0) && near(beta*f.factor[0], 1) && threshold.value() >= 17
}

// where chooses between a variable and a constant by a constant mask.
func where(n *node) *tensor {
	yes, no := n.input(1), n.input(2)
	// PyTorch zeroes a softmax whose keys are all masked by −∞. A plan has no infinite
	// constants, so NaN there would be an overflow, which must be reported.
	if test := n.writers[n.Input[0]]; standardOp(test) == "IsNaN" && test.Input[0] == n.Input[2] && standardOp(n.writers[n.Input[2]]) == "Softmax" {
		return n.spreadOver(n.numbers(1), no)
	}
	if n.isGuardedSoftplus(yes, no) {
		return no
	}
	if yes.variable() == no.variable() {
		return foldWhere(n)
	}
	t, fill, kept := no, 1, n.mapped(n.numbers(0), false, unary["Not"])
	if yes.variable() {
		t, fill, kept = yes, 2, n.numbers(0)
	}
	dims := n.broadcastDims(kept.dims, n.numbers(fill).dims)
	kept = n.broadcast(kept, dims)
	keeps := kept.data
	filled := n.mapped(n.broadcast(n.numbers(fill), dims), false, func(x float64) float64 {
		if keeps[0] != 0 {
			x = 0
		}
		keeps = keeps[1:]
		return x
	})
	return n.affine(n.spreadOver(kept, t), kept, filled)
}

// spreadOver repeats a variable as far as a constant needs to broadcast over it.
func (n *node) spreadOver(c, t *tensor) *tensor {
	n.keepBatch(len(c.dims) < len(t.dims) || len(c.dims) == len(t.dims) && c.dims[0] == 1)
	return n.broadcast(t, n.broadcastDims(c.dims, t.dims))
}

// combine is arithmetic on two variables.
func (n *node) combine(a, b *tensor) *tensor {
	switch n.OpType {
	case "Add", "Sum":
		return n.sum(a, b)
	case "Sub":
		return n.sum(a, n.affine(b, scalar(-1), scalar(0)))
	case "Mul":
		return n.multiply(a, b)
	case "Div":
		return n.multiply(a, n.raised(b, -1))
	}
	return n.lacking(a, "both of its inputs depend on the image")
}

// aligned broadcasts two variables, in either order, so that the first is exact.
// The result will lie as that one does.
func (n *node) aligned(a, b *tensor) (*tensor, *tensor) {
	n.keepBatch(len(a.dims) == len(b.dims))
	dims := n.broadcastDims(a.dims, b.dims)
	swap := len(a.places) < len(b.places)
	if len(a.places) == len(b.places) {
		// Following a vector would flatten all that comes after a position embedding.
		isVector := n.builder.Shape(a.value) == vector(len(a.places))
		swap = !n.exact(a) || isVector && n.exact(b)
	}
	if swap {
		a, b = b, a
	}
	return n.settled(n.broadcast(a, dims)), n.broadcast(b, dims)
}

// sum adds two variables, as an Affine step with a residual.
func (n *node) sum(a, b *tensor) *tensor {
	a, b = n.aligned(a, b)
	shape := n.builder.Shape(a.value)
	residual := n.builder.Repeat(n.name(), n.compact(b, a), shape)
	return a.over(n.builder.AddResidual(plan.Unchanged(n.name(), a.value, n.spend(shape.C)), shape, residual))
}

func (n *node) multiply(a, b *tensor) *tensor {
	a, b = n.aligned(a, b)
	step := plan.Step{Op: plan.Multiply, In: []plan.Value{a.value, n.compact(b, a)}}
	return a.over(n.emit(step, n.builder.Shape(a.value)))
}

// affine is scale·t + shift, for constants that spread over t.
func (n *node) affine(t, scale, shift *tensor) *tensor {
	t = n.settled(t)
	weights, bias := n.perChannel(scale, t), n.perChannel(shift, t)
	if weights == nil || bias == nil {
		t = n.flat(t)
		weights, bias = n.perChannel(scale, t), n.perChannel(shift, t)
	}
	step := plan.Step{Op: plan.Affine, Name: n.name(), In: []plan.Value{t.value}, Weights: weights, Bias: bias}
	return t.over(n.builder.Add(step, n.builder.Shape(t.value)))
}

// perChannel spreads a constant over an exact view, and returns its number for
// each channel of the value: nil if it varies within a channel.
func (n *node) perChannel(c, t *tensor) []float32 {
	channels := n.spend(n.builder.Shape(t.value).C)
	if len(c.data) == 1 {
		return slices.Repeat([]float32{float32(c.data[0])}, channels)
	}
	numbers, seen := make([]float32, channels), make([]bool, channels)
	spread := n.broadcast(c, t.stored()).data
	if !slices.Equal(c.dims, t.stored()) {
		n.budget += len(spread) // not kept
	}
	for i, x := range spread {
		channel := int(t.places[i]) % channels
		if seen[channel] && numbers[channel] != float32(x) {
			return nil
		}
		numbers[channel], seen[channel] = float32(x), true
	}
	return numbers
}
