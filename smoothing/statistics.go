package smoothing

import "math"

// Unit is the fixed-point form of 1 in Moments.
const Unit = 1 << 40

// Moments are sums of values in [0, 1] and of their squares, each term rounded
// down to a multiple of 1/Unit. Being integers, they merge to the same result
// in any order. They hold up to 2²³ draws.
type Moments struct {
	Draws        int
	Sum, Squares uint64

	spoiled bool
}

// Add counts one more value. After one that is not in [0, 1], Mean is NaN.
func (m *Moments) Add(value float64) {
	if value >= 0 && value <= 1 {
		m.Merge(Moments{Draws: 1, Sum: uint64(value * Unit), Squares: uint64(value * value * Unit)})
	} else {
		m.Merge(Moments{Draws: 1, spoiled: true})
	}
}

// Merge counts the draws of other as well.
func (m *Moments) Merge(other Moments) {
	m.Draws += other.Draws
	m.Sum += other.Sum
	m.Squares += other.Squares
	m.spoiled = m.spoiled || other.spoiled
}

// Mean is the sample mean, or NaN if the sums are not of values in [0, 1].
func (m Moments) Mean() float64 {
	if mean := float64(m.Sum) / Unit / float64(m.Draws); mean <= 1 && !m.spoiled {
		return mean
	}
	return math.NaN()
}

// Variance is the unbiased sample variance, rounded up. It needs two draws.
func (m Moments) Variance() float64 {
	draws, mean := float64(m.Draws), m.Mean()
	meanSquare := (float64(m.Squares)/draws + 2) / Unit
	return max(0, meanSquare-mean*mean) * draws / (draws - 1)
}

// Histogram counts values after rounding each down to one of a fixed list of
// edges. What it bounds is therefore the rounded function.
type Histogram struct {
	Edges  []float64 // increasing, from 0
	Counts []uint32  // one per edge
}

// Draws is the number of values.
func (h Histogram) Draws() int {
	draws := 0
	for _, count := range h.Counts {
		draws += int(count)
	}
	return draws
}

// Reaching is the number of values that are at least the threshold.
func (h Histogram) Reaching(threshold float64) int {
	count := 0
	for bin := len(h.Counts) - 1; bin >= 0 && h.Edges[bin] >= threshold; bin-- {
		count += int(h.Counts[bin])
	}
	return count
}

// Largest is the k-th largest value: +∞ for k ≤ 0, and −∞ if there are fewer.
func (h Histogram) Largest(k int) float64 {
	if k <= 0 {
		return math.Inf(1)
	}
	for bin := len(h.Counts) - 1; bin >= 0; bin-- {
		if k -= int(h.Counts[bin]); k <= 0 {
			return h.Edges[bin]
		}
	}
	return math.Inf(-1)
}

// ShiftedMeanLower bounds the expectation from below at every input within rho
// standard deviations, except with probability failure. It shifts each tail
// probability by itself, after one Dvoretzky–Kiefer–Wolfowitz margin for all.
// It is NaN for no draws.
func (h Histogram) ShiftedMeanLower(rho, failure float64) float64 {
	draws := h.Draws()
	if draws == 0 {
		return math.NaN()
	}
	margin := math.Sqrt(budget(draws, failure) / 2)
	mean, above, tail := 0.0, 0, 0.0
	for bin := len(h.Counts) - 1; bin > 0; bin-- {
		if h.Counts[bin] > 0 {
			above += int(h.Counts[bin])
			tail = Shift(float64(above)/float64(draws)-margin, -rho)
		}
		mean += (h.Edges[bin] - h.Edges[bin-1]) * tail
	}
	return roundDown(mean)
}
