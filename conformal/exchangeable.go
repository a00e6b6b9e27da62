package conformal

import (
	"math"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/combin"
)

// MissTail is the probability, at most, that misses or more of the test images
// score strictly below the rank-th smallest of the calibration images, if all
// are exchangeable. Their number is then at most beta-binomial, so a tiny tail
// shows that the calibration images are easier than the test images.
func MissTail(misses, tested, rank, calibrating int) float64 {
	if misses <= 0 || rank <= 0 {
		return 1
	}
	a, b, n, tail := float64(rank), float64(calibrating+1-rank), float64(tested), 0.0
	for k := float64(misses); k <= n; k++ {
		tail += math.Exp(combin.LogGeneralizedBinomial(n, k) + mathext.Lbeta(k+a, n-k+b) - mathext.Lbeta(a, b))
	}
	return min(1, tail)
}
