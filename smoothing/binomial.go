package smoothing

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// BinomialLower is the one-sided Clopper–Pearson lower limit for the
// probability of an event seen in count of the draws. It is too high with
// probability at most failure. Impossible arguments give NaN.
func BinomialLower(count, draws int, failure float64) float64 {
	if count < 0 || count > draws || !(failure > 0 && failure < 1) {
		return math.NaN()
	}
	if count == 0 {
		return 0
	}
	return clamp(mathext.InvRegIncBeta(float64(count), float64(draws-count+1), failure) - binomialMargin)
}

// BinomialUpper is the upper limit that matches BinomialLower.
func BinomialUpper(count, draws int, failure float64) float64 {
	return 1 - BinomialLower(draws-count, draws, failure)
}

// binomialMargin covers the error of the inverse beta function, which grows
// with the number of draws.
const binomialMargin = 1e-10
