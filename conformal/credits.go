package conformal

import (
	"errors"
	"math"
	"sort"
)

// Credits belong to Count exchangeable units, such as images or groups of them.
// Of gives a unit's credit, which does not rise with the threshold, and lies
// from Least to Most at any threshold that can drop a label.
type Credits struct {
	Count       int
	Of          func(unit int, threshold float64) float64
	Least, Most float64
}

// Threshold is conformal risk control (Angelopoulos et al., 2024). It is the
// highest of the increasing candidates at which the credits, with the Least for
// a further unit, average 1 − level; or −∞ if there is none. That further
// unit's expected credit is then at least 1 − level, even if up to poisoned
// units were replaced.
func (c Credits) Threshold(candidates []float64, level Level, poisoned int) (threshold float64, err error) {
	const roundingMargin = 1e-12
	allowed, _ := level.exact().Float64()
	needed := (1 - allowed + roundingMargin) * float64(c.Count+1)
	firstTooHigh := sort.Search(len(candidates), func(i int) bool {
		total := c.Least - float64(max(0, poisoned))*(c.Most-c.Least)
		for unit := range c.Count {
			total += c.Of(unit, candidates[i])
		}
		if math.IsNaN(total) {
			err = errors.New("a calibration credit is NaN")
		}
		return !(total >= needed)
	})
	if firstTooHigh == 0 {
		return math.Inf(-1), err
	}
	return candidates[firstTooHigh-1], err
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
