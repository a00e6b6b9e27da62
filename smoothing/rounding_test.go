package smoothing

import (
	"math"
	"testing"
)

func TestShiftIsRoundedOutwards(t *testing.T) {
	// Φ(Φ⁻¹(1/2) + t) is Φ(t), which Erfc gives to within this relative error.
	const erfcError = 1e-14
	for _, distance := range []float64{0.01, 0.5, 1, 3} {
		below, above := math.Erfc(distance/math.Sqrt2)/2, math.Erfc(-distance/math.Sqrt2)/2
		if low, high := Shift(0.5, -distance), Shift(0.5, distance); !(low < below*(1-erfcError) && high > above*(1+erfcError)) {
			t.Errorf("[%.17g, %.17g] leaves no room around [%.17g, %.17g]", low, high, below, above)
		}
	}
}

func TestVarianceIsRoundedUp(t *testing.T) {
	// The square of this value is less than one unit, and is stored as 0.
	const small = 0x1p-21
	var m Moments
	m.Add(0)
	m.Add(small)
	if exact := small * small / 2; !(m.Variance() >= exact) {
		t.Errorf("the variance %g is below %g", m.Variance(), exact)
	}
}
