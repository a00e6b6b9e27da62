package onnx

import (
	"math"

	"colep/internal/network/plan"
)

// formula is free(x) + factor(x)·gate(argument(x)). Each operation on formulas is an
// identity that holds for every x, or else gives unknown.
type formula struct {
	free, factor, argument cubic
	gate                   gate
}

// cubic has a polynomial's coefficients, from the constant up.
type cubic [4]float64

// gate is a function that polynomials cannot express.
type gate struct {
	name      string // blank for none
	low, high float64
}

var (
	logistic    = gate{name: "logistic"}
	normal      = gate{name: "normal distribution"}
	exponential = gate{name: "exponential"}
	softplus    = gate{name: "softplus"}

	// unknown spreads through every operation, and equals nothing.
	unknown = number(math.NaN())
)

func clipping(low, high float64) gate { return gate{"clip", low, high} }

func number(x float64) formula { return formula{free: cubic{x}} }

func (p cubic) plus(q cubic) cubic {
	for i := range p {
		p[i] += q[i]
	}
	return p
}

func (p cubic) times(q cubic) (product cubic) {
	for i, a := range p {
		for j, b := range q {
			if i+j < len(product) {
				product[i+j] += float64(a * b) // the conversion forbids a fused multiply-add
			} else if a != 0 && b != 0 {
				return unknown.free
			}
		}
	}
	return product
}

func (p cubic) constant() bool { return p == cubic{p[0]} }

func (f formula) gated() bool { return f.gate != gate{} }

// value is NaN unless the formula is a number.
func (f formula) value() float64 {
	if f.gated() || !f.free.constant() {
		return math.NaN()
	}
	return f.free[0]
}

func (f formula) plus(g formula) formula {
	if g.gated() {
		f, g = g, f
	}
	if g.gated() && (f.gate != g.gate || f.argument != g.argument) {
		return unknown
	}
	return formula{f.free.plus(g.free), f.factor.plus(g.factor), f.argument, f.gate}
}

func (f formula) times(g formula) formula {
	if g.gated() {
		f, g = g, f
	}
	if g.gated() {
		return unknown
	}
	return formula{f.free.times(g.free), f.factor.times(g.free), f.argument, f.gate}
}

func (f formula) scaled(scale, shift float64) formula {
	return f.times(number(scale)).plus(number(shift))
}

func (f formula) raised(exponent formula) formula {
	switch exponent.value() {
	case 1:
		return f
	case 2:
		return f.times(f)
	case 3:
		return f.times(f).times(f)
	case -1:
		return f.inverse()
	}
	return unknown
}

func (f formula) inverse() formula {
	if f.gate == exponential && f.free == f.factor && f.free.constant() { // 1/(1 + exp(z)) is logistic(−z)
		return formula{free: f.argument}.scaled(-1, 0).through(logistic).scaled(1/f.free[0], 0)
	}
	return number(1 / f.value())
}

// through applies a gate to a polynomial. The two that are distributions are given a rising argument.
func (f formula) through(g gate) formula {
	switch {
	case f.gated() || f.free != f.free:
		return unknown
	case (g == logistic || g == normal) && f.free[1] < 0:
		return f.scaled(-1, 0).through(g).scaled(-1, 1)
	}
	return formula{factor: cubic{1}, argument: f.free, gate: g}
}

func (f formula) clipped(low, high float64) formula {
	if inner := f.gate; f == (formula{free: f.argument}).through(clipping(inner.low, inner.high)) {
		return formula{free: f.argument}.through(clipping(min(max(inner.low, low), high), min(max(inner.high, low), high)))
	}
	return f.through(clipping(low, high))
}

func (f formula) activated(a plan.Activation) formula {
	switch a.Kind {
	case plan.Sigmoid:
		return f.through(logistic)
	case plan.Tanh:
		return f.scaled(2, 0).through(logistic).scaled(2, -1)
	case plan.Softplus:
		return f.through(softplus)
	case plan.ReLU:
		return f.clipped(0, math.Inf(1))
	case plan.Clip:
		return f.clipped(float64(a.Min), float64(a.Max))
	}
	return unknown
}

// rounding is the relative error that a few constants in float32 leave in a coefficient.
const rounding = 1e-6

func near(x, y float64) bool { return math.Abs(x-y) <= rounding*math.Abs(y) }

// activation sees a multiple of x·gate(before·x) as one of the activations that have this form.
func (f formula) activation() (s scaledActivation, ok bool) {
	z, multiple := f.argument, f.factor[1]
	if f.free != (cubic{}) || f.factor != (cubic{1: multiple}) || z[2] != 0 {
		return s, false
	}
	linear, centred := z[3] == 0, z[0] == 0
	switch width := f.gate.high - f.gate.low; {
	case f.gate == logistic && centred && linear:
		s.f.Kind, s.before = plan.SiLU, z[1]
	case f.gate == normal && centred && linear:
		s.f.Kind, s.before = plan.GELU, z[1]
	case f.gate == logistic && centred:
		s.f.Kind, s.before = plan.TanhGELU, z[1]/math.Sqrt(8/math.Pi)
		if !near(z[3], 0.044715*z[1]*s.before*s.before) {
			return s, false
		}
	case f.gate == clipping(0, width) && linear && near(z[0], width/2):
		s.f.Kind, s.before, multiple = plan.HardSwish, 6*z[1]/width, multiple*width
	default:
		return s, false
	}
	if near(s.before, 1) {
		s.before = 1
	}
	if s.after = multiple / s.before; near(s.after, 1) {
		s.after = 1
	}
	// A far smaller or larger multiple of x might leave the range of fp16.
	return s, 0.5 <= s.before && s.before <= 2
}
