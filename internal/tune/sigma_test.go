package tune

import (
	"math"
	"testing"
)

func TestTheSearchFindsSigmaOnEitherSideOfTheRadius(t *testing.T) {
	const radius, full, candidates = 0.1, 10.0, 12
	for _, best := range []float64{0.05, 0.07, 0.1, 0.13, 0.3, 0.6} {
		for _, steepness := range []float64{1, 30} { // the second leaves the sets full at the start
			tried := 0
			sigma, size, _ := search(radius, full, candidates, func(sigma float64) (float64, error) {
				if sigma < radius/3 {
					return math.Inf(1), nil
				}
				tried++
				return min(full, 1+steepness*math.Pow(math.Log(sigma/best), 2)), nil
			})
			if tried > candidates || math.Abs(math.Log(sigma/best)) > 0.13 || size == full {
				t.Errorf("it took %g for %g, with %g labels, after %d candidates", sigma, best, size, tried)
			}
		}
	}
}
