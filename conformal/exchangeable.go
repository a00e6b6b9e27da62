package conformal

import (
	"math"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/combin"
)

// Stratum is some test images, and the calibration images whose Rank-th smallest
// score they are compared with. A test image misses if it scores strictly less.
type Stratum struct{ Tested, Rank, Calibrating int }

// MissTail is the probability, at most, of so many misses or more in independent
// strata, if the images of each are exchangeable. Each one's misses are then at
// most beta-binomial, so a tiny tail shows that the calibration images are
// easier than the test images.
func MissTail(misses int, strata ...Stratum) float64 {
	if misses <= 0 {
		return 1
	}
	short, tail := []float64{1}, 0.0 // the chances of the totals below misses
	for _, s := range strata {
		next := make([]float64, min(misses, len(short)+s.Tested))
		for count := range s.Tested + 1 {
			chance := s.chance(count)
			for before, earlier := range short {
				if before+count < misses {
					next[before+count] += earlier * chance
				} else {
					tail += earlier * chance
				}
			}
		}
		short = next
	}
	return min(1, tail)
}

func (s Stratum) chance(misses int) float64 {
	a, b, n, k := float64(s.Rank), float64(s.Calibrating+1-s.Rank), float64(s.Tested), float64(misses)
	if s.Rank <= 0 { // nothing scores below −∞
		return max(0, 1-k)
	}
	return math.Exp(combin.LogGeneralizedBinomial(n, k) + mathext.Lbeta(k+a, n-k+b) - mathext.Lbeta(a, b))
}
