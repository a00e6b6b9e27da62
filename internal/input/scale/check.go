package scale

import "fmt"

// rounding is the distance from a range that counts as none.
const rounding = 1e-4

// sign is a way in which a query can show that it is in other units.
type sign struct {
	shows func(Measures) bool
	says  string
}

const (
	larger   = "far larger values than the inputs that calibrated"
	smaller  = "far smaller values than the inputs that calibrated"
	inUnit   = "only values in [0, 1], unlike the inputs that calibrated"
	negative = "negative values, which no input that calibrated had"
	remedy   = "give queries the scale and normalisation that those had"
)

// CheckOne refuses a query that is by itself out of all proportion to the run's
// inputs. A query of zeros is the same in any scale, and passes.
func (p *Profile) CheckOne(query Measures, radius float64) error {
	// A few values may all lie in [0, 1] by chance.
	const far, farPeak, manyValues = 16, 200, 32
	if p == nil {
		return nil
	}
	for _, s := range []sign{
		{func(m Measures) bool {
			return m.size-radius > p.Size.above(far) || m.peak-radius > p.Peak.above(farPeak)
		}, larger},
		{func(m Measures) bool { return m.size+radius < p.Size.below(far) }, smaller},
		{func(m Measures) bool {
			return m.outside < rounding && m.values >= manyValues && p.Outside.Least-radius > max(rounding, p.Outside.Median/4)
		}, inUnit},
	} {
		if query.peak > 0 && s.shows(query) {
			return fmt.Errorf("it has %s: %s", s.says, remedy)
		}
	}
	return nil
}

// CheckTogether refuses queries of which most show a sign that a few honest ones might.
func (p *Profile) CheckTogether(queries []Measures, radius float64) error {
	const fewest, wellAbove, wellBelow = 5, 2, 16
	if p == nil {
		return nil
	}
	distinct := map[Measures]bool{} // copies of one query are no further evidence
	for _, m := range queries {
		distinct[m] = true
	}
	for _, s := range []sign{
		{func(m Measures) bool { return m.size-radius > max(rounding, wellAbove*p.Size.Most) }, larger},
		{func(m Measures) bool { return m.size+radius < p.Size.Low/wellBelow }, smaller},
		{func(m Measures) bool { return m.outside < rounding && p.Outside.Low-radius > rounding }, inUnit},
		{func(m Measures) bool { return m.negative-radius > rounding && p.Negative.Most < rounding }, negative},
	} {
		count := 0
		for m := range distinct {
			if m.peak > 0 && s.shows(m) {
				count++
			}
		}
		if count >= fewest && 2*count > len(distinct) {
			return fmt.Errorf("most of these queries have %s: %s", s.says, remedy)
		}
	}
	return nil
}

// above is a factor past the most, and further if the measure has shown a long tail.
// It is infinite or NaN, which nothing exceeds, if the measure is mostly 0.
func (s Spread) above(factor float64) float64 { return s.Most * max(factor, s.Most/s.Median) }

func (s Spread) below(factor float64) float64 { return s.Least / max(factor, s.Median/s.Least) }
