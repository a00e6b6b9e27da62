package circuit

import "math"

const expSteps = 256

// powersOfTwo holds 2^(i/expSteps).
var powersOfTwo = func() (powers [expSteps]float64) {
	for i := range powers {
		powers[i] = math.Exp2(float64(i) / expSteps)
	}
	return powers
}()

// exponentiate sets out[i] to e^in[i], within two units in the last place.
// Exponentials dominate wide contractions, and with no call in the loop this is
// several times as fast as math.Exp.
func exponentiate(out, in []float64) {
	const (
		rounder = 3 << 51 // adding it leaves the nearest integer in the low bits
		// ln2High has trailing zeros, so that its multiples are exact.
		ln2High = 0x1.62e42feep-1
		ln2Low  = math.Ln2 - ln2High
	)
	out = out[:len(in)]
	for i, x := range in {
		if !(x > -700 && x < 700) {
			out[i] = math.Exp(x)
			continue
		}
		// x = steps·ln 2/expSteps + r, with |r| < 0.0014.
		rounded := x*(expSteps/math.Ln2) + rounder
		steps, whole := rounded-rounder, math.Float64bits(rounded)
		r := x - steps*(ln2High/expSteps) - steps*(ln2Low/expSteps)
		power := math.Float64frombits(math.Float64bits(powersOfTwo[whole%expSteps]) + whole/expSteps<<52)
		out[i] = power + power*(r+r*r*(1./2+r*(1./6)+r*r*(1./24)))
	}
}
