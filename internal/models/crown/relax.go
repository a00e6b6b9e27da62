package crown

import (
	"fmt"
	"math"

	"colep/internal/network/plan"
)

// line is slope·x + offset.
type line struct{ slope, offset float64 }

// envelope is a line below a function and one above it, over an interval.
type envelope struct{ below, above line }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// relax encloses an activation over [low, high].
func relax(a plan.Activation, low, high float64) envelope {
	chord := 0.0
	if high > low {
		chord = min(max((a.At(high)-a.At(low))/(high-low), 0), 1)
	}
	// The activation less a line of the chord's slope is extreme at an end, or
	// at one of these turning points.
	var left, right float64
	switch a.Kind {
	case plan.Identity:
	case plan.ReLU, plan.LeakyReLU:
		// Both are convex. Below, take the side that covers more of the interval.
		e := envelope{below: line{slope: 1}, above: line{chord, a.At(low) - chord*low}}
		if high < -low {
			e.below.slope = -a.At(-1)
		}
		return e
	case plan.Clip:
		left, right = float64(a.Min), float64(a.Max)
	case plan.Sigmoid:
		right = 2 * math.Acosh(max(1, 0.5/math.Sqrt(chord)))
		left = -right
	case plan.Tanh:
		right = math.Acosh(max(1, 1/math.Sqrt(chord)))
		left = -right
	default:
		panic(fmt.Sprint("no envelope for the activation ", a.Kind))
	}
	e := envelope{below: line{chord, math.Inf(1)}, above: line{chord, math.Inf(-1)}}
	for _, x := range [...]float64{low, high, min(max(left, low), high), min(max(right, low), high)} {
		offset := a.At(x) - chord*x
		e.below.offset, e.above.offset = min(e.below.offset, offset), max(e.above.offset, offset)
	}
	return e
}

// relaxMax encloses the largest of some inputs by lines in the one most likely
// to win. The maximum is at least that input, and at most the larger of it and
// the others' upper ends, which is convex in it.
func relaxMax(low, high []float64, among []int32) (int32, envelope) {
	best := among[0]
	for _, i := range among {
		if low[i]+high[i] > low[best]+high[best] {
			best = i
		}
	}
	atLow := low[best]
	for _, i := range among {
		if i != best {
			atLow = max(atLow, high[i])
		}
	}
	chord := 0.0
	if high[best] > atLow {
		chord = (high[best] - atLow) / (high[best] - low[best])
	}
	return best, envelope{below: line{slope: 1}, above: line{chord, atLow - chord*low[best]}}
}
