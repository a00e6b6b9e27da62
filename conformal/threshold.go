package conformal

import (
	"math"
	"math/big"
	"slices"
	"strconv"
)

// Level is the share of clean images that a threshold may cut off: Alpha, less
// what a certificate has Spent on Monte Carlo error. Both count as the decimals
// that they print as, because 0.29·100 is just under 29 in floating point.
type Level struct{ Alpha, Spent float64 }

// Rank is ⌊level·(n+1)⌋, kept within [0, n].
func (l Level) Rank(n int) int {
	product := l.exact()
	product.Mul(product, big.NewRat(int64(n)+1, 1))
	return min(n, int(new(big.Int).Quo(product.Num(), product.Denom()).Int64()))
}

// ImagesNeeded is the fewest calibration images that give a finite threshold.
// It is +∞ if no number does.
func (l Level) ImagesNeeded() float64 {
	level := l.exact()
	if level.Sign() == 0 {
		return math.Inf(1)
	}
	inverse, _ := level.Inv(level).Float64()
	return max(1, math.Ceil(inverse)-1)
}

// exact is the level within [0, 1]; 0, which keeps every label, for NaN.
func (l Level) exact() *big.Rat {
	alpha, alphaOK := new(big.Rat).SetString(strconv.FormatFloat(min(1, l.Alpha), 'g', -1, 64))
	spent, spentOK := new(big.Rat).SetString(strconv.FormatFloat(max(0, l.Spent), 'g', -1, 64))
	if !alphaOK || !spentOK || alpha.Cmp(spent) <= 0 {
		return new(big.Rat)
	}
	return alpha.Sub(alpha, spent)
}

// Threshold is the Rank-th smallest of the calibration values, or −∞ for rank
// 0. A further exchangeable value is below it with probability at most level.
func Threshold(values []float64, level Level) (float64, error) {
	return Ranks(values).Threshold(slices.Sorted(slices.Values(values)), level, 0)
}

// Set lists the labels whose test value reaches their threshold. In doubt,
// as for a NaN or a label past the end of thresholds, it keeps the label.
func Set(values, thresholds []float64) []int {
	var labels []int
	for label, value := range values {
		if label >= len(thresholds) || !(value < thresholds[label]) {
			labels = append(labels, label)
		}
	}
	return labels
}
