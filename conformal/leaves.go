package conformal

import (
	"slices"

	"colep/smoothing"
)

// Circuit bounds class scores, given an interval for each leaf.
type Circuit interface {
	// Ends is how many interval ends one of a class's bounds reads. It must
	// not depend on the data.
	Ends(class int) int
	// Bounds maps [image][leaf] intervals to [image][class] intervals.
	Bounds(lower, upper []float64) (classLower, classUpper []float64, err error)
}

// Leaves is COLEP's certificate (Theorems 2 and 6): every leaf is smoothed by
// itself, and the circuit runs on intervals. A class that reads k ends gives
// each the failure probability Eta/2k, on either side; coverage is certified.
//
// Its methods take the moments as [image][leaf] and return [image][class].
type Leaves struct {
	Rho, Eta float64
	Classes  int
	Circuit  Circuit
}

// Level is the level of the threshold for coverage 1 − alpha.
func (c Leaves) Level(alpha float64) Level { return Level{Alpha: alpha, Spent: c.Eta} }

// Calibrate bounds from below the true score of every input within the radius.
func (c Leaves) Calibrate(leaves []smoothing.Moments) ([]float64, error) {
	lower, _, err := c.bound(leaves, func(m smoothing.Moments, failure float64) (float64, float64) {
		return attackedExpectation(m, c.Rho, failure)
	})
	return lower, err
}

// Test bounds from above the true score of the input itself.
func (c Leaves) Test(leaves []smoothing.Moments) ([]float64, error) {
	_, upper, err := c.bound(leaves, func(m smoothing.Moments, failure float64) (float64, float64) {
		return attackedExpectation(m, 0, failure)
	})
	return upper, err
}

// AttackedScores is AttackedScore for scores that are the circuit at the
// leaves' sample means.
func (c Leaves) AttackedScores(leaves []smoothing.Moments) ([]float64, error) {
	lower, _, err := c.bound(leaves, func(m smoothing.Moments, failure float64) (float64, float64) {
		low, high := attackedExpectation(m, c.Rho, failure)
		return smoothing.LowestMean(low, m.Draws, failure), smoothing.HighestMean(high, m.Draws, failure)
	})
	return lower, err
}

// Shifted bounds the scores within the radius as the paper's experiments do,
// taking each sample mean for its expectation. It certifies nothing.
func (c Leaves) Shifted(leaves []smoothing.Moments) (lower, upper []float64, err error) {
	low, high := make([]float64, len(leaves)), make([]float64, len(leaves))
	for i, m := range leaves {
		low[i], high[i] = smoothing.Shift(m.Mean(), -c.Rho), smoothing.Shift(m.Mean(), c.Rho)
	}
	return c.Circuit.Bounds(low, high)
}

// attackedExpectation bounds a leaf's expectation at every input within rho.
func attackedExpectation(m smoothing.Moments, rho, failure float64) (lower, upper float64) {
	return smoothing.Shift(smoothing.MeanLower(m.Mean(), m.Draws, failure), -rho),
		smoothing.Shift(smoothing.MeanUpper(m.Mean(), m.Draws, failure), rho)
}

// bound runs the circuit once for each distinct number of ends, on intervals
// made with that number's share of Eta.
func (c Leaves) bound(leaves []smoothing.Moments, interval func(smoothing.Moments, float64) (float64, float64)) (lower, upper []float64, err error) {
	ends := make([]int, c.Classes)
	for class := range ends {
		ends[class] = c.Circuit.Ends(class)
	}
	low, high := make([]float64, len(leaves)), make([]float64, len(leaves))
	for _, count := range slices.Compact(slices.Sorted(slices.Values(ends))) {
		for i, m := range leaves {
			low[i], high[i] = interval(m, c.Eta/float64(2*max(1, count)))
		}
		classLow, classHigh, err := c.Circuit.Bounds(low, high)
		if err != nil {
			return nil, nil, err
		}
		if lower == nil {
			lower, upper = classLow, classHigh
			continue
		}
		for i := range lower {
			if ends[i%len(ends)] == count {
				lower[i], upper[i] = classLow[i], classHigh[i]
			}
		}
	}
	return lower, upper, nil
}
