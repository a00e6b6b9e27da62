package smoothing

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// ramps are increasing counts from 0 to m, the knots. Ramp j is 0 up to knot j,
// and rises evenly to 1 at the next.
type ramps []int

func newRamps(draws int, query Query) ramps {
	knots := ramps{0, draws}
	for _, p := range places(41, query) {
		knots = append(knots, int(math.Round(float64(draws)*p)))
	}
	slices.Sort(knots)
	return slices.Compact(knots)
}

func (r ramps) draws() int { return r[len(r)-1] }

// along is the height of a ramp at a count between its knots.
func (r ramps) along(ramp int, count float64) float64 {
	return (count - float64(r[ramp])) / float64(r[ramp+1]-r[ramp])
}

// neglectedTail bounds, by Bernstein's inequality, the probability of the counts
// that means leaves out. It is far above the rounding error too.
const neglectedTail = 2e-9

// means sets each ramp's expectation under Bin(m, p). It sums the likely counts
// one by one, since the closed form cancels too many digits at millions of
// draws. It returns scratch for the next call.
func (r ramps) means(p float64, means, scratch []float64) []float64 {
	draws := r.draws()
	centre := float64(draws) * p
	reach := 6.5*math.Sqrt(centre*(1-p)) + 15
	first, last := int(max(0, centre-reach)), int(min(float64(draws), centre+reach+1))
	ramp, _ := slices.BinarySearch(r, first+1)
	ramp-- // the one that rises at first
	clear(means)
	for below := range ramp {
		means[below] = 1
	}
	if last <= r[ramp+1] {
		means[ramp] = r.along(ramp, centre)
		return scratch
	}
	chances, total := binomialChances(draws, p, first, last, scratch)
	beyond := 1.0
	for from := first; from <= last; ramp++ {
		to, mass, moment := min(last, r[ramp+1]), 0.0, 0.0
		for i, chance := range chances[from-first : to-first+1] {
			mass, moment = mass+chance, moment+chance*float64(from+i-r[ramp])
		}
		beyond = max(0, beyond-mass/total)
		means[ramp], from = moment/total/float64(r[ramp+1]-r[ramp])+beyond, to+1
	}
	return chances
}

// binomialChances are proportional to the probabilities of the counts from first
// to last. They start from the likeliest, so that none overflows.
func binomialChances(draws int, p float64, first, last int, scratch []float64) (chances []float64, total float64) {
	chances = slices.Grow(scratch[:0], last-first+1)[:last-first+1]
	mode, odds := min(last, int(float64(draws+1)*p)), p/(1-p)
	chances[mode-first] = 1
	for count, chance := mode, 1.0; count < last; count++ {
		chance *= odds * float64(draws-count) / float64(count+1)
		chances[count+1-first] = chance
	}
	for count, chance := mode, 1.0; count > first; count-- {
		chance *= float64(count) / (odds * float64(draws-count+1))
		chances[count-1-first] = chance
	}
	return chances, floats.Sum(chances)
}
