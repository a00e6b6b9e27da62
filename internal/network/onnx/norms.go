package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

// byChannel shapes a list to broadcast along axis 1 of t.
func (n *node) byChannel(list []float64, t *tensor) *tensor {
	n.require(len(t.dims) >= 2, "its input has no channels")
	n.require(len(list) == t.dims[1], "it has %d values for %d channels", len(list), t.dims[1])
	return &tensor{dims: append([]int{len(list)}, slices.Repeat([]int{1}, len(t.dims)-2)...), data: slices.Clone(list)}
}

func batchNormalization(n *node) *tensor {
	training := n.int("training_mode", 0) != 0 || len(n.Output) > 1
	n.require(!training || !n.input(0).variable(), "it is in training mode, which mixes the samples of a batch; export the model in evaluation mode")
	t := n.variableInput(0)
	list := func(i int) *tensor { return n.byChannel(n.numbers(i).data, t) }
	scale, shift := list(1), list(2)
	if training { // which is how weights are standardised
		return n.affine(n.standardized(t, otherAxes([]int{1}, len(t.dims)), n.float("epsilon", 1e-5)), scale, shift)
	}
	mean, variance := list(3).data, list(4).data
	for c := range mean {
		scale.data[c] /= math.Sqrt(variance[c] + n.float("epsilon", 1e-5))
		n.require(!math.IsNaN(scale.data[c]), "channel %d has the variance %g", c, variance[c])
		shift.data[c] -= scale.data[c] * mean[c]
	}
	return n.affine(t, scale, shift)
}

func layerNormalization(n *node) *tensor {
	t := n.variableInput(0)
	t = n.standardized(t, axisRange(n.axis(n.int("axis", -1), len(t.dims)), len(t.dims)), n.float("epsilon", 1e-5))
	scale, shift := n.numbers(1), scalar(0)
	if n.has(2) {
		shift = n.numbers(2)
	}
	return n.affine(n.spreadOver(scale, n.spreadOver(shift, t)), scale, shift)
}

// groupNormalization is also InstanceNormalization, which has a group for each channel.
func groupNormalization(n *node) *tensor {
	t := n.variableInput(0)
	n.require(len(t.dims) >= 2, "its input has no channels")
	groups := n.int("num_groups", t.dims[1])
	n.require(groups > 0 && t.dims[1]%groups == 0, "%d groups do not divide %d channels", groups, t.dims[1])
	result := n.standardized(t.reshaped(t.dims[0], groups, size(t.dims[1:])/groups), []int{2}, n.float("epsilon", 1e-5))
	scale, shift := n.numbers(1).data, n.numbers(2).data
	if len(scale) != groups { // before opset 21 they went by group
		result = result.reshaped(t.dims...)
	}
	return n.affine(result, n.byChannel(scale, result), n.byChannel(shift, result)).reshaped(t.dims...)
}

// standardized gives t the mean 0 and the variance 1 over some axes.
func (n *node) standardized(t *tensor, axes []int, epsilon float64) *tensor {
	return n.alongAxes(t, axes, func(t *tensor) *tensor {
		op, groups := plan.GroupNorm, n.channelGroups(t)
		if groups == 0 {
			op, t = plan.LayerNorm, n.rows(t)
		}
		shape := n.builder.Shape(t.value)
		step := plan.Unchanged("", t.value, n.spend(shape.C))
		step.Op, step.Groups, step.Epsilon = op, groups, float32(epsilon)
		return t.over(n.emit(step, shape))
	})
}

// channelGroups is the number of t's rows if each is a run of an image's channels,
// over all its pixels, and otherwise 0.
func (n *node) channelGroups(t *tensor) int {
	shape, length := n.builder.Shape(t.value), t.dims[len(t.dims)-1]
	groups := len(t.places) / length
	if shape.H*shape.W == 1 || shape.C%groups != 0 || !n.exact(t) {
		return 0
	}
	for i, place := range t.places {
		if int(place)%shape.C/(shape.C/groups) != i/length {
			return 0
		}
	}
	return groups
}

// divide sees the layer norm that opsets before 17 spell out: d/√(mean(d²) + ε), where
// d is x − mean(x). In pieces, d² could overflow half precision.
func divide(n *node) *tensor {
	// writer is the node that writes an input of another, if it is of one of these kinds.
	writer := func(reader *node, input int, ops ...string) *node {
		if reader == nil || !reader.has(input) || !slices.Contains(ops, standardOp(n.writers[reader.Input[input]])) {
			return nil
		}
		return &node{lowering: n.lowering, NodeProto: n.writers[reader.Input[input]]}
	}
	centre, sum := writer(n, 0, "Sub"), writer(writer(n, 1, "Sqrt"), 0, "Add")
	mean, variance := writer(centre, 1, "ReduceMean"), writer(sum, 0, "ReduceMean")
	square := writer(variance, 0, "Pow", "Mul")
	if mean == nil || square == nil || !n.isVariable(centre.Input[0]) || mean.Input[0] != centre.Input[0] || square.Input[0] != n.Input[0] ||
		mean.int("keepdims", 1) == 0 || variance.int("keepdims", 1) == 0 {
		return arithmetic(n)
	}
	x, epsilon, second := centre.input(0), sum.input(1).data, square.input(1)
	axes := mean.reducedAxes(len(x.dims))
	squared := square.OpType == "Mul" && second == n.input(0) || square.OpType == "Pow" && slices.Equal(second.data, []float64{2})
	if !squared || len(epsilon) != 1 || len(n.input(1).dims) != len(x.dims) ||
		len(axes) == 0 || !slices.Equal(axes, variance.reducedAxes(len(x.dims))) {
		return arithmetic(n)
	}
	return n.standardized(x, axes, epsilon[0])
}
