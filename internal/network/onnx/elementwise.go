package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

func negate(n *node) *tensor {
	if t := n.input(0); t.variable() {
		return n.affine(t, scalar(-1), scalar(0))
	}
	return foldUnary(n)
}

func scalar(x float64) *tensor { return &tensor{data: []float64{x}} }

// arithmetic is Add, Sum, Sub, Mul, Div, Max and Min.
func arithmetic(n *node) *tensor {
	if len(n.Input) != 2 {
		n.unsupported("it must have two inputs")
	}
	t, other, at := n.input(0), n.input(1), 1
	switch {
	case t.variable() && other.variable():
		return n.sum(t, other)
	case other.variable():
		t, at = other, 0
	case !t.variable():
		return foldBinary(n)
	}
	c := n.numbers(at)
	n.checkSpread(c, t)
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
		n.unsupported("it divides by a tensor that depends on the image")
	}
	return n.affine(t, n.mapped(c, false, unary["Reciprocal"]), scalar(0))
}

// checkSpread makes sure that a constant broadcasts over one sample of t.
func (n *node) checkSpread(c, t *tensor) {
	n.keepBatch(len(c.dims) < len(t.dims) || len(c.dims) == len(t.dims) && c.dims[0] == 1)
	if !slices.Equal(n.broadcastDims(c.dims, t.dims), t.dims) {
		n.unsupported("it repeats a tensor that depends on the image")
	}
}

// sum adds or subtracts two variables, as an Affine step with a residual.
func (n *node) sum(a, b *tensor) *tensor {
	if !slices.Contains([]string{"Add", "Sum", "Sub"}, n.OpType) {
		n.unsupported("both of its inputs depend on the image")
	}
	if !slices.Equal(a.dims, b.dims) {
		n.keepBatch(len(a.dims) == len(b.dims))
		n.broadcastDims(a.dims, b.dims)
		n.unsupported("it repeats a tensor that depends on the image")
	}
	if n.OpType == "Sub" {
		b = n.affine(b, scalar(-1), scalar(0))
	}
	if !n.exact(a) {
		a, b = b, a
	}
	a = n.settled(a)
	shape := n.builder.Shape(a.value)
	residual := n.placed(b, a.places, shape)
	return a.over(n.builder.AddResidual(plan.Unchanged(n.name(), a.value, n.spend(shape.C)), shape, residual))
}

// affine is scale·t + shift, for constants that pass checkSpread.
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

func batchNormalization(n *node) *tensor {
	n.require(n.int("training_mode", 0) == 0 && len(n.Output) == 1,
		"it is in training mode, which mixes the samples of a batch; export the model in evaluation mode")
	t := n.variableInput(0)
	n.require(len(t.dims) >= 2, "its input has no channels")
	gain, bias, mean, variance := n.numbers(1).data, n.numbers(2).data, n.numbers(3).data, n.numbers(4).data
	for _, list := range [][]float64{gain, bias, mean, variance} {
		n.require(len(list) == t.dims[1], "it has %d values for %d channels", len(list), t.dims[1])
	}
	dims := append([]int{t.dims[1]}, slices.Repeat([]int{1}, len(t.dims)-2)...)
	scale, shift := &tensor{dims: dims}, &tensor{dims: dims}
	for c := range gain {
		factor := gain[c] / math.Sqrt(variance[c]+n.float("epsilon", 1e-5))
		n.require(!math.IsNaN(factor), "channel %d has the variance %g", c, variance[c])
		scale.data, shift.data = append(scale.data, factor), append(shift.data, bias[c]-factor*mean[c])
	}
	return n.affine(t, scale, shift)
}

func activation(n *node) *tensor {
	t := n.variableInput(0)
	switch n.OpType {
	case "Relu":
		return n.activate(t, plan.Activation{Kind: plan.ReLU})
	case "Tanh":
		return n.activate(t, plan.Activation{Kind: plan.Tanh})
	case "Sigmoid":
		if n.final[n.NodeProto] {
			return t
		}
		return n.activate(t, plan.Activation{Kind: plan.Sigmoid})
	case "Clip":
		low, high := n.scalar("min", 1, math.Inf(-1)), n.scalar("max", 2, math.Inf(1))
		return n.activate(t, clip(min(low, high), high))
	case "PRelu":
		n.checkSpread(n.numbers(1), t)
	}
	slope := float32(n.scalar("alpha", 1, 0.01))
	if slope == 0 {
		return n.activate(t, plan.Activation{Kind: plan.ReLU})
	}
	if !(slope > 0 && slope <= 1) {
		n.unsupported("its slope %g is outside [0, 1]", slope)
	}
	return n.activate(t, plan.Activation{Kind: plan.LeakyReLU, Slope: slope})
}

func clip(low, high float64) plan.Activation {
	if low == 0 && high >= math.MaxFloat32 {
		return plan.Activation{Kind: plan.ReLU}
	}
	return plan.Activation{Kind: plan.Clip, Min: float32(max(low, -math.MaxFloat32)), Max: float32(min(high, math.MaxFloat32))}
}

func (n *node) activate(t *tensor, a plan.Activation) *tensor {
	t = n.settled(t)
	shape := n.builder.Shape(t.value)
	step := plan.Unchanged(n.name(), t.value, n.spend(shape.C))
	step.Activation = a
	return t.over(n.builder.Add(step, shape))
}

// softmax is taken off: a plan ends in logits.
func softmax(n *node) *tensor {
	t := n.variableInput(0)
	axis, span := n.axis(n.int("axis", -1), len(t.dims)), 1
	if n.opset < 13 { // it then spanned all the axes from this one on
		axis = n.axis(n.int("axis", 1), len(t.dims))
		span = len(t.dims) - axis
	}
	n.keepBatch(axis > 0)
	if !n.final[n.NodeProto] || size(t.dims[axis:axis+span]) != len(t.places) {
		n.unsupported("it is supported only as the last operator of an output, over the whole of that output")
	}
	return t
}
