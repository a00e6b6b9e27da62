package conformal

import (
	"errors"
	"math"
	"math/big"
	"slices"
	"sort"
)

// Credits belong to Count exchangeable units, such as images or groups of them.
// Of gives a unit's credit, which does not rise with the threshold, and lies
// from Least to Most at any threshold that can drop a label.
type Credits struct {
	Count       int
	Of          func(unit int, threshold float64) float64
	Least, Most float64
	// Weights, if given, lie in [0, 1]: for example each group's share of one class.
	// A further unit's credit is then bounded in the weighted mean, E[w·c] / E[w].
	Weights []float64
}

func (c Credits) weight(unit int) float64 {
	if c.Weights == nil {
		return 1
	}
	return c.Weights[unit]
}

// Weight is that of all the units.
func (c Credits) Weight() (total float64) {
	for unit := range c.Count {
		total += 1 - roundedUp(1-c.weight(unit))
	}
	return total
}

// Ranks credits each value with 1 at the thresholds that it reaches, and else with 0.
func Ranks(values []float64) Credits {
	return Credits{Count: len(values), Most: 1, Of: func(unit int, threshold float64) float64 {
		switch value := values[unit]; {
		case value >= threshold:
			return 1
		case value < threshold:
			return 0
		}
		return math.NaN()
	}}
}

// Threshold is conformal risk control (Angelopoulos et al., 2024). It is the
// highest of the increasing candidates at which the credits, with the Least for
// a further unit of weight 1, average 1 − level; or −∞ if there is none. That further
// unit's expected credit is then at least 1 − level, even if up to poisoned
// units were replaced.
func (c Credits) Threshold(candidates []float64, level Level, poisoned int) (threshold float64, err error) {
	allowed := level.exact()
	weight := new(big.Rat).SetFloat64(c.Weight() + 1)
	if weight == nil || slices.ContainsFunc(c.Weights, func(w float64) bool { return w < 0 || w > 1 }) {
		return math.Inf(-1), errors.New("a calibration weight is not in [0, 1]")
	}
	allowed.Mul(allowed, weight)
	firstTooHigh := sort.Search(len(candidates), func(i int) bool {
		missed := roundedUp(1-c.Least) + float64(max(0, poisoned))*roundedUp(c.Most-c.Least)
		for unit := range c.Count {
			missed += roundedUp(c.weight(unit) * (1 - c.Of(unit, candidates[i])))
		}
		exactly := new(big.Rat).SetFloat64(missed)
		if exactly == nil {
			err = errors.New("a calibration score is NaN")
		}
		return exactly == nil || exactly.Cmp(allowed) > 0
	})
	if firstTooHigh == 0 {
		return math.Inf(-1), err
	}
	return candidates[firstTooHigh-1], err
}

// roundedUp covers the rounding of a sum. Zeros and ones add up exactly, so ranks need no margin.
func roundedUp(term float64) float64 {
	if term == 0 || term == 1 {
		return term
	}
	return term + 1e-11
}

// Mean is the units' mean credit at a threshold.
func (c Credits) Mean(threshold float64) (total float64) {
	for unit := range c.Count {
		total += c.weight(unit) * c.Of(unit, threshold)
	}
	return total / c.Weight()
}

// Grouped gives each group of units their mean credit. Where whole groups are
// exchangeable, its threshold covers a random unit of a new group.
func (c Credits) Grouped(groups [][]int) Credits {
	of := func(group int, threshold float64) (total float64) {
		for _, unit := range groups[group] {
			total += c.Of(unit, threshold)
		}
		return total / float64(len(groups[group]))
	}
	return Credits{Count: len(groups), Of: of, Least: c.Least, Most: c.Most}
}
