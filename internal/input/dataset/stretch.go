package dataset

import (
	"math"
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

// stretch bounds ‖prepare(p) − prepare(q)‖ / ‖p − q‖ over all pictures q of p's
// shape and type. It is the product of a bound for each step.
//
// Colour to grey is a rounded mean of three bytes, which moves no further than
// the one that moves most. Grey to colour repeats each value three times.
func (p *picture) stretch(entry *experiment.Data, shape extent.Shape) (float64, error) {
	squared := 1.0
	if (p.grey || p.shape.C == 1) && shape.C == 3 {
		squared = 3
	}
	down, across, err := scaling(p.shape, entry, shape)
	if err != nil {
		return 0, err
	}
	if down.changes() || across.changes() {
		squared *= down.squaredStretch(p.bytes != nil) * across.squaredStretch(p.bytes != nil)
	}
	root := math.Sqrt(squared)
	if math.FMA(root, root, -squared) < 0 {
		root = math.Nextafter(root, math.Inf(1))
	}
	return root, nil
}

// squaredStretch bounds each result's squared change by Σ cost·δ² over its
// window, and returns the largest cost that any one source pixel runs up.
//
// For floats the cost is the weight, by Jensen's inequality. For bytes, rounding
// can turn any fraction of a level into a whole one, so a small weight is no
// protection. But changes are whole numbers, and a rounded mean of those moves no
// further than the largest: every pixel that has any weight costs 1.
func (a axis) squaredStretch(bytes bool) float64 {
	costs := make([]float64, a.from)
	for _, w := range a.windows() {
		cost := w.roundedCost()
		for j, weight := range w.weights {
			if !bytes {
				costs[w.start+j] += weight
			} else if w.fixed[j] > 0 {
				costs[w.start+j] += cost
			}
		}
	}
	return slices.Max(costs)
}

// roundedCost allows for fixed weights that sum to a little more than 1. The mean
// may then pass the largest change M by a level, but only if two pixels or more
// change, and every heavy one by M. That costs at most 2, as (M+1)² ≤ 2(M²+1), and
// no more than usual with four heavy pixels, as (M+1)² ≤ 4M².
func (w *window) roundedCost() float64 {
	excess, heavy := -1<<fractionBits, 0
	for _, weight := range w.fixed {
		excess += int(weight)
	}
	for _, weight := range w.fixed {
		if int(weight) >= math.MaxUint8*excess {
			heavy++
		}
	}
	return pick[float64](excess > 0 && heavy < 4, 2, 1)
}
