package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

// Exporters write SiLU, GELU and hard swish in pieces, each in its own order. So
// lowering does not match patterns: it multiplies out every run of elementwise operators,
// and puts an activation in the place of a run whose formula is that activation's.
// The pieces' own steps are then read by nothing, and are pruned.

// curve gives a variable, element by element, as a formula of the variable of.
type curve struct {
	of *tensor
	formula
}

// longestRun is the most operators that a curve spans.
const longestRun = 12

// allCurves ends with the variable as a function of itself.
func (t *tensor) allCurves() []curve {
	recent := t.curves[max(0, len(t.curves)-longestRun):]
	return append(slices.Clip(recent), curve{t, formula{free: cubic{1: 1}}})
}

// formulaOf gives an operand in terms of a variable, if it can.
func (t *tensor) formulaOf(source *tensor) (formula, bool) {
	if len(t.data) == 1 && len(t.dims) <= len(source.dims) {
		return number(t.data[0]), true
	}
	for _, c := range t.allCurves() {
		if c.of == source {
			return c.formula, true
		}
	}
	return unknown, false
}

// rules give the formula of an operator's result. One of a single operand ignores y.
var rules = map[string]func(x, y formula) formula{
	"Add": formula.plus, "Sum": formula.plus, "Mul": formula.times, "Pow": formula.raised,
	"Sub":        func(x, y formula) formula { return x.plus(y.times(number(-1))) },
	"Div":        func(x, y formula) formula { return x.times(y.inverse()) },
	"Neg":        func(x, _ formula) formula { return x.times(number(-1)) },
	"Reciprocal": func(x, _ formula) formula { return x.inverse() },
	"Exp":        func(x, _ formula) formula { return x.through(exponential) },
	"Erf":        func(x, _ formula) formula { return x.scaled(math.Sqrt2, 0).through(normal).scaled(2, -1) },
	"Max":        func(x, y formula) formula { return x.clipped(y.value(), math.Inf(1)) },
	"Min":        func(x, y formula) formula { return x.clipped(math.Inf(-1), y.value()) },
}

// rule is nil for a node that has none.
func (n *node) rule() (rule func(x, y formula) formula, operands int) {
	if s, ok := n.activationOf(); ok && !n.final[n.NodeProto] {
		return func(x, _ formula) formula { return x.scaled(s.before, s.shift).activated(s.f).scaled(s.after, 0) }, 1
	}
	if operands = 2; unary[n.OpType] != nil {
		operands = 1
	}
	if len(n.Input) != operands {
		return nil, 0
	}
	return rules[n.OpType], operands
}

// traced runs an operator, and gives an elementwise one's result its curves.
func (n *node) traced(operator func(*node) *tensor) *tensor {
	rule, operands := n.rule()
	if rule == nil {
		return operator(n)
	}
	x, y := n.operand(0), n.operand(operands-1)
	if !x.variable() && (n.OpType == "Max" || n.OpType == "Min") {
		x, y = y, x
	}
	variable := x
	if !x.variable() || y.lacks != nil {
		variable = y
	}
	if !variable.variable() {
		return operator(n)
	}
	var curves []curve
	for _, c := range variable.allCurves() {
		first, hasFirst := x.formulaOf(c.of)
		if second, hasSecond := y.formulaOf(c.of); hasFirst && hasSecond {
			curves = append(curves, curve{c.of, rule(first, second)})
		}
	}
	result := n.composite(curves, variable.lacks != nil)
	switch {
	case result != nil:
	case len(curves) > 0 && variable.lacks != nil:
		result = variable
	default:
		result = operator(n)
	}
	result = result.reshaped(result.dims...) // a copy
	result.curves = curves
	return result
}

// composite takes the longest run that is an activation. One that needs scaling
// around it is worth that only where its pieces cannot be computed.
func (n *node) composite(curves []curve, orScaled bool) *tensor {
	for _, c := range curves {
		if s, ok := c.activation(); ok && c.of.lacks == nil && (orScaled || s.before == 1 && s.after == 1) {
			return n.activateScaled(c.of, s)
		}
	}
	return nil
}

// droppedFloors are the lower ends of the clips that an earlier release lost after each activation.
var droppedFloors = map[plan.ActivationKind][2]float32{
	plan.SiLU: {-0.27846, -0.26893}, plan.GELU: {-0.16997, -0.15864}, plan.TanhGELU: {-0.17004, -0.15879}, plan.HardSwish: {-0.37499, -0.36832},
}

// onceDropped reports such a clip.
func (t *tensor) onceDropped(a plan.Activation) bool {
	return a.Kind == plan.Clip && a.Max == math.MaxFloat32 && slices.ContainsFunc(t.curves, func(c curve) bool {
		s, ok := c.activation()
		return ok && droppedFloors[s.f.Kind][0] < a.Min && a.Min < droppedFloors[s.f.Kind][1]
	})
}

// lacking stands for a result that no step computes. The model is refused only if
// that result turns out to be more than a piece of an activation.
func (n *node) lacking(like *tensor, reason string) *tensor {
	result := like.over(like.value)
	result.lacks = n.refusal("%s", reason)
	return result
}

// unscaled looks through multiplications by a number.
func (t *tensor) unscaled() (*tensor, float64) {
	for _, c := range t.curves {
		if factor := c.free[1]; c.of.lacks == nil && c.formula == (formula{free: cubic{1: factor}}) {
			return c.of, factor
		}
	}
	return t, 1
}
