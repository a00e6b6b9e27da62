package conformal

import (
	"errors"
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
	return PoisonedThreshold(values, level, 0)
}

// PoisonedThreshold is Threshold for values of which up to poisoned may have
// been replaced. Each can raise the threshold by one rank, so the rank is lowered.
func PoisonedThreshold(values []float64, level Level, poisoned int) (float64, error) {
	if slices.ContainsFunc(values, math.IsNaN) {
		return 0, errors.New("a calibration score is NaN")
	}
	rank := level.Rank(len(values)) - max(0, poisoned)
	if rank <= 0 {
		return math.Inf(-1), nil
	}
	return slices.Sorted(slices.Values(values))[rank-1], nil
}

// ClassThresholds gives class j the Threshold of the images labelled j, at
// levels[j], so that each class is covered by itself.
func ClassThresholds(values []float64, labels []int, levels []Level) ([]float64, error) {
	if len(values) != len(labels) {
		return nil, errors.New("calibration scores and labels differ in number")
	}
	byClass := make([][]float64, len(levels))
	for i, label := range labels {
		if label < 0 || label >= len(levels) {
			return nil, errors.New("a calibration label has no level")
		}
		byClass[label] = append(byClass[label], values[i])
	}
	thresholds := make([]float64, len(levels))
	for class, level := range levels {
		var err error
		if thresholds[class], err = Threshold(byClass[class], level); err != nil {
			return nil, err
		}
	}
	return thresholds, nil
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
