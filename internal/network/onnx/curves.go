package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

// Exporters write SiLU, GELU and hard swish in pieces, each in its own order. So
// lowering does not match patterns: it evaluates every run of elementwise operators
// on a few numbers, and puts an activation in the place of a run that agrees with it.
// The pieces' own steps are then read by nothing, and are pruned.

// curve is a variable's value wherever the variable of is at one of the probes.
type curve struct {
	of     *tensor
	values []float64
}

// longestRun is the most operators that a curve spans.
const longestRun = 12

var (
	probes = []float64{
		0, 0.1, -0.1, 0.5, -0.5, 1, -1, 1.7, -1.7, 2.5, -2.5, 2.99, -2.99, 3.5, -3.5, 5, -5, 8, -8,
		20, -20, 100, -100, 1e4, -1e4, 1e8, -1e8, 1e15, -1e15,
	}
	composites = []plan.Activation{{Kind: plan.SiLU}, {Kind: plan.GELU}, {Kind: plan.TanhGELU}, {Kind: plan.HardSwish}}
)

// follows allows for constants that were rounded to float32. The two GELUs differ
// by ten times as much.
func (c curve) follows(f func(float64) float64) bool {
	for i, x := range probes {
		if want := f(x); !(math.Abs(c.values[i]-want) <= 1e-5*max(1, math.Abs(want))) {
			return false
		}
	}
	return true
}

// allCurves ends with the variable as a function of itself.
func (t *tensor) allCurves() []curve {
	recent := t.curves[max(0, len(t.curves)-longestRun):]
	return append(slices.Clip(recent), curve{t, probes})
}

// curveOf is an operand's values as a function of a variable, or nil.
func (t *tensor) curveOf(source *tensor) []float64 {
	if len(t.data) == 1 && len(t.dims) <= len(source.dims) {
		return slices.Repeat(t.data, len(probes))
	}
	for _, c := range t.allCurves() {
		if c.of == source {
			return c.values
		}
	}
	return nil
}

// formula is what an elementwise node does to its one or two operands. It is nil
// for any other node.
func (n *node) formula() (f func(x, y float64) float64, operands int) {
	if s, ok := n.activationOf(); ok && !n.final[n.NodeProto] && n.OpType != "PRelu" {
		return func(x, _ float64) float64 { return s.at(x) }, 1
	}
	if f := unary[n.OpType]; f != nil {
		return func(x, _ float64) float64 { return f(x) }, 1
	}
	if len(n.Input) == 2 {
		return binaries[n.OpType], 2
	}
	return nil, 0
}

// traced runs an operator, and gives an elementwise one's result its curves.
func (n *node) traced(operator func(*node) *tensor) *tensor {
	f, operands := n.formula()
	if f == nil {
		return operator(n)
	}
	x, y := n.operand(0), n.operand(operands-1)
	variable := x
	if !x.variable() || y.lacks != nil {
		variable = y
	}
	if !variable.variable() {
		return operator(n)
	}
	var curves []curve
	for _, c := range variable.allCurves() {
		xs, ys := x.curveOf(c.of), y.curveOf(c.of)
		if xs == nil || ys == nil {
			continue
		}
		c.values = make([]float64, len(probes))
		for i := range probes {
			c.values[i] = f(xs[i], ys[i])
		}
		curves = append(curves, c)
	}
	result := n.composite(curves)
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

func (n *node) composite(curves []curve) *tensor {
	for _, c := range curves {
		for _, a := range composites {
			if c.of.lacks == nil && c.follows(a.At) {
				return n.activate(c.of, a)
			}
		}
	}
	return nil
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
		factor := c.values[slices.Index(probes, 1)]
		divided := curve{values: make([]float64, len(probes))}
		for i, value := range c.values {
			divided.values[i] = value / factor
		}
		if c.of.lacks == nil && divided.follows(plan.Activation{}.At) {
			return c.of, factor
		}
	}
	return t, 1
}
