package conformal

import "colep/smoothing"

// AttackedScore is the least that a label's mean score over fresh draws can be
// after an attack within rho, except with probability eta. It steps from the
// sample mean to the expectation, across the radius, and back to a sample mean.
func AttackedScore(m smoothing.Moments, rho, eta float64) float64 {
	return smoothing.LowestMean(lowestWithin(rho)(m, eta/2), m.Draws, eta/2)
}

// CertifiedCoverage is the finite-sample form of Theorem 3: a lower bound on
// the coverage, under attack, of a set that was calibrated with no adversary in
// mind. Of so many independent test images, survivors had an AttackedScore
// that still reached the threshold. It fails with probability at most gamma.
func CertifiedCoverage(survivors, images int, eta, gamma float64) float64 {
	return max(0, smoothing.BinomialLower(survivors, images, gamma)-eta)
}
