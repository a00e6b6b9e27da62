package conformal

import (
	"math"
	"sort"

	"colep/smoothing"
)

// Evidence is what is known of one label's score on one image. A certificate
// reads only the fields that it needs, and gives NaN for Moments or a Histogram of no draws.
type Evidence struct {
	Noiseless float64
	FirstDraw float64
	Moments   smoothing.Moments
	Histogram smoothing.Histogram
}

// Certificate is a way to calibrate on clean images and test on attacked ones.
type Certificate interface {
	// Level is the level of the threshold for coverage 1 − alpha.
	Level(alpha float64) Level
	// Calibrate is the value of a clean calibration image's true label.
	Calibrate(Evidence) float64
	// Test is the value of any label of an input that may have been attacked.
	Test(Evidence) float64
}

// Plain is split conformal prediction without noise. It covers clean inputs only.
type Plain struct{}

// Level implements Certificate.
func (Plain) Level(alpha float64) Level { return Level{Alpha: alpha} }

// Calibrate implements Certificate.
func (Plain) Calibrate(e Evidence) float64 { return e.Noiseless }

// Test implements Certificate.
func (Plain) Test(e Evidence) float64 { return e.Noiseless }

// RSCP (Gendler et al., 2022) takes the sample mean for the expectation, so it
// covers attacked inputs only in the limit of many draws. With Rho = 0 it is
// conformal prediction on smoothed scores, which covers clean inputs.
type RSCP struct{ Rho float64 }

// Level implements Certificate.
func (RSCP) Level(alpha float64) Level { return Level{Alpha: alpha} }

// Calibrate implements Certificate.
func (c RSCP) Calibrate(e Evidence) float64 { return smoothing.Shift(e.Moments.Mean(), -c.Rho) }

// Test implements Certificate.
func (RSCP) Test(e Evidence) float64 { return e.Moments.Mean() }

// RSCPPlus (Yan, Romano and Weng, 2024) adds Hoeffding's margin in calibration
// and the empirical Bernstein margin in the test. Each fails with probability
// 0.001, which the level pays for, so coverage is certified.
type RSCPPlus struct{ Rho float64 }

const rscpPlusFailure = 0.001

// Level implements Certificate.
func (RSCPPlus) Level(alpha float64) Level { return Level{Alpha: alpha, Spent: 2 * rscpPlusFailure} }

// Calibrate implements Certificate.
func (c RSCPPlus) Calibrate(e Evidence) float64 {
	hoeffding := math.Sqrt(math.Log(1/rscpPlusFailure) / (2 * float64(e.Moments.Draws)))
	return smoothing.Shift(e.Moments.Mean()-hoeffding, -c.Rho)
}

// Test implements Certificate.
func (RSCPPlus) Test(e Evidence) float64 {
	if e.Moments.Draws == 1 && !math.IsNaN(e.Moments.Mean()) {
		return math.Inf(1)
	}
	draws, confidence := float64(e.Moments.Draws), math.Log(2/rscpPlusFailure)
	return e.Moments.Mean() + math.Sqrt(2*e.Moments.Variance()*confidence/draws) + 7*confidence/(3*(draws-1))
}

// CAS (Zargarbashi et al., 2024) shifts the score's whole distribution rather
// than its mean. Each side fails with probability Eta/2; coverage is certified.
type CAS struct{ Rho, Eta float64 }

// Level implements Certificate.
func (c CAS) Level(alpha float64) Level { return Level{Alpha: alpha, Spent: c.Eta} }

// Calibrate implements Certificate.
func (c CAS) Calibrate(e Evidence) float64 { return e.Histogram.ShiftedMeanLower(c.Rho, c.Eta/2) }

// Test implements Certificate.
func (c CAS) Test(e Evidence) float64 {
	return smoothing.MeanUpper(e.Moments.Mean(), e.Moments.Draws, c.Eta/2)
}

// BinCP (Zargarbashi and Bojchevski, 2025) calibrates a threshold that 70% of
// a clean image's draws reach, and keeps a label if as many draws reach it as
// an attack might leave. Each side fails with probability η/2; coverage is
// certified.
type BinCP struct {
	eta                         float64
	calibrationRank, testRank   int
	calibrationDraws, testDraws int
}

// NewBinCP prepares the certificate for the given numbers of draws. A histogram
// of any other number gives NaN.
func NewBinCP(rho, eta float64, calibrationDraws, testDraws int) BinCP {
	rank := (7*calibrationDraws + 9) / 10
	attackedShare := smoothing.Shift(smoothing.BinomialLower(rank, calibrationDraws, eta/2), -rho)
	// "At least c draws reach q" is "the c-th largest draw reaches q".
	fewest := sort.Search(testDraws, func(count int) bool {
		return !(smoothing.BinomialUpper(count, testDraws, eta/2) < attackedShare)
	})
	return BinCP{eta: eta, calibrationRank: rank, testRank: fewest, calibrationDraws: calibrationDraws, testDraws: testDraws}
}

// Level implements Certificate.
func (c BinCP) Level(alpha float64) Level { return Level{Alpha: alpha, Spent: c.eta} }

// Calibrate implements Certificate.
func (c BinCP) Calibrate(e Evidence) float64 {
	return largest(e.Histogram, c.calibrationRank, c.calibrationDraws)
}

// Test implements Certificate.
func (c BinCP) Test(e Evidence) float64 { return largest(e.Histogram, c.testRank, c.testDraws) }

func largest(h smoothing.Histogram, rank, draws int) float64 {
	if h.Draws() != draws || draws == 0 {
		return math.NaN()
	}
	return h.Largest(rank)
}

// RCP1 (Zargarbashi et al., 2025) smooths the whole procedure: it reads one
// noisy copy, and asks for so much clean coverage that 1 − α is certified after
// the shift.
type RCP1 struct{ Rho float64 }

// Level implements Certificate.
func (c RCP1) Level(alpha float64) Level { return Level{Alpha: smoothing.Shift(alpha, -c.Rho)} }

// Calibrate implements Certificate.
func (RCP1) Calibrate(e Evidence) float64 { return e.FirstDraw }

// Test implements Certificate.
func (RCP1) Test(e Evidence) float64 { return e.FirstDraw }
