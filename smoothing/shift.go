package smoothing

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// Shift bounds how far a Gaussian-smoothed probability p can move when the
// input moves by t standard deviations: down for t < 0, up for t > 0. The
// bound is Φ(Φ⁻¹(p) + t), which a half-space classifier attains.
func Shift(p, t float64) float64 {
	p = clamp(p)
	if t == 0 || p == 0 || p == 1 || math.IsNaN(p) {
		return p
	}
	shifted := math.Erfc(-(distuv.UnitNormal.Quantile(p)+t)/math.Sqrt2) / 2
	if t < 0 {
		return roundDown(shifted)
	}
	return roundUp(shifted)
}

// CertifiedRadius is the certificate of Cohen, Rosenfeld and Kolter (2019): a
// class that won votes of the draws stays the smoothed prediction within the
// returned ℓ2 radius, except with probability failure. The class must have been
// chosen on other draws. If ok is false the classifier abstains.
func CertifiedRadius(votes, draws int, sigma, failure float64) (radius float64, ok bool) {
	share := BinomialLower(votes, draws, failure)
	if share > 0.5 {
		return sigma * distuv.UnitNormal.Quantile(share), true
	}
	return 0, false
}

// roundingMargin is far above the relative error of the special functions
// used here, and far below any Monte Carlo error.
const roundingMargin = 1e-11

func roundDown(p float64) float64 { return clamp(p * (1 - roundingMargin)) }
func roundUp(p float64) float64   { return clamp(p * (1 + roundingMargin)) }
func clamp(p float64) float64     { return max(0, min(1, p)) }

// JointSigma is the noise that a score may count on when it reads so many copies
// of an image, each with its own noise sigma. It is smoothed over all r copies
// together, among which an attack ε has the length √r·‖ε‖.
func JointSigma(sigma float64, copies int) float64 { return sigma / math.Sqrt(float64(copies)) }
