package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

// scaledActivation is after·f(before·x + shift).
type scaledActivation struct {
	before, shift float64
	f             plan.Activation
	after         float64
}

func (s scaledActivation) at(x float64) float64 { return s.after * s.f.At(s.before*x+s.shift) }

var plainActivations = map[string]plan.ActivationKind{
	"Relu": plan.ReLU, "Sigmoid": plan.Sigmoid, "Tanh": plan.Tanh, "HardSwish": plan.HardSwish, "Softplus": plan.Softplus,
}

// activationOf reads the node, if it is an activation.
func (n *node) activationOf() (scaledActivation, bool) {
	s := scaledActivation{before: 1, after: 1}
	switch n.OpType {
	case "Clip":
		low, high := n.scalar("min", 1, math.Inf(-1)), n.scalar("max", 2, math.Inf(1))
		s.f = clip(min(low, high), high)
	case "Gelu":
		if s.f.Kind = plan.GELU; n.text("approximate") == "tanh" {
			s.f.Kind = plan.TanhGELU
		}
	case "Swish":
		s.f.Kind, s.before = plan.SiLU, n.float("alpha", 1)
		s.after = 1 / s.before
	case "HardSigmoid":
		s.f, s.before, s.shift = clip(0, 1), n.float("alpha", 0.2), n.float("beta", 0.5)
	case "Elu":
		s.f = plan.Activation{Kind: plan.ELU, Slope: float32(n.float("alpha", 1))}
	case "Selu":
		s.f, s.after = plan.Activation{Kind: plan.ELU, Slope: float32(n.float("alpha", 1.6732632))}, n.float("gamma", 1.0507010)
	default:
		kind, known := plainActivations[n.OpType]
		s.f.Kind = kind
		return s, known
	}
	return s, true
}

func activation(n *node) *tensor {
	t := n.input(0)
	s, _ := n.activationOf()
	switch {
	case !t.variable():
		return n.mapped(n.numbers(0), t.integer, s.at)
	case n.final[n.NodeProto]:
		return t
	}
	return n.activateScaled(t, s)
}

func (n *node) activateScaled(t *tensor, s scaledActivation) *tensor {
	if s.before != 1 || s.shift != 0 {
		t = n.affine(t, scalar(s.before), scalar(s.shift))
	}
	if t = n.activate(t, s.f); s.after != 1 {
		t = n.affine(t, scalar(s.after), scalar(0))
	}
	return t
}

// leakyReLU is also PRelu, whose slopes may differ from one element to the next.
func leakyReLU(n *node) *tensor {
	slopes := scalar(n.float("alpha", 0.01))
	if n.OpType == "PRelu" {
		slopes = n.numbers(1)
	}
	t := n.spreadOver(slopes, n.variableInput(0))
	if slope := slices.Max(slopes.data); slope == slices.Min(slopes.data) && float32(slope) > 0 && slope <= 1 {
		return n.activate(t, plan.Activation{Kind: plan.LeakyReLU, Slope: float32(slope)})
	}
	return n.sum(n.affine(n.activate(t, clip(math.Inf(-1), 0)), slopes, scalar(0)), n.activate(t, plan.Activation{Kind: plan.ReLU}))
}

func mish(n *node) *tensor {
	t := n.variableInput(0)
	return n.multiply(n.activate(n.activate(t, plan.Activation{Kind: plan.Softplus}), plan.Activation{Kind: plan.Tanh}), t)
}

func clip(low, high float64) plan.Activation {
	if low == 0 && high >= math.MaxFloat32 {
		return plan.Activation{Kind: plan.ReLU}
	}
	return plan.Activation{Kind: plan.Clip, Min: float32(max(low, -math.MaxFloat32)), Max: float32(min(high, math.MaxFloat32))}
}

func (n *node) activate(t *tensor, a plan.Activation) *tensor {
	n.misread = n.misread || t.onceDropped(a)
	t = n.settled(t)
	shape := n.builder.Shape(t.value)
	step := plan.Unchanged(n.name(), t.value, n.spend(shape.C))
	step.Activation = a
	return t.over(n.builder.Add(step, shape))
}

// softmax is taken off the end of an output, so that the plan ends in logits.
func softmax(n *node) *tensor {
	t := n.variableInput(0)
	axes := []int{n.axis(n.int("axis", -1), len(t.dims))}
	if n.opset < 13 { // it then spanned all the axes from this one on
		axes = axisRange(n.axis(n.int("axis", 1), len(t.dims)), len(t.dims))
	}
	n.keepBatch(axes[0] > 0)
	if n.final[n.NodeProto] {
		if size(t.dims[axes[0]:][:len(axes)]) != len(t.places) {
			n.unsupported("as the last operator of an output, it must be over the whole of that output")
		}
		return t
	}
	if n.OpType == "LogSoftmax" {
		n.unsupported("it is supported only as the last operator of an output")
	}
	return n.alongAxes(t, axes, n.softmaxOfRows)
}

func (n *node) softmaxOfRows(t *tensor) *tensor {
	t = n.rows(t)
	return t.over(n.emit(plan.Step{Op: plan.Softmax, In: []plan.Value{t.value}}, n.builder.Shape(t.value)))
}
