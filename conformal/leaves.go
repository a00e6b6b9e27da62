package conformal

import (
	"slices"

	"colep/smoothing"
)

// Circuit bounds class scores, given an interval for each leaf.
type Circuit interface {
	// Reads lists the leaves whose lower ends, and whose upper ends, a class's
	// lower bound reads. Its upper bound reads the opposite ends. They must not
	// depend on the data.
	Reads(class int) (rising, falling []int)
	// BoundsOf maps [image][leaf] intervals to [image][class] intervals, of
	// which those of the given classes will be used.
	BoundsOf(classes []int, lower, upper []float64) (classLower, classUpper []float64, err error)
}

// Leaves is COLEP's certificate (Theorems 2 and 6): every leaf is smoothed by
// itself, and the circuit runs on intervals. A class that reads k ends gives
// each the failure probability Eta/2k, on either side; coverage is certified.
//
// Its methods take the moments as [image][leaf].
type Leaves struct {
	Rho, Eta float64
	Classes  int
	Circuit  Circuit
}

// Level is the level of the threshold for coverage 1 − alpha.
func (c Leaves) Level(alpha float64) Level { return Level{Alpha: alpha, Spent: c.Eta} }

// Calibrate bounds from below the true score of each image's label, at every
// input within the radius.
func (c Leaves) Calibrate(leaves []smoothing.Moments, labels []int) ([]float64, error) {
	return c.lowerBounds(leaves, labels, lowestWithin(c.Rho), highestWithin(c.Rho))
}

// AttackedScores is AttackedScore for scores that are the circuit at the
// leaves' sample means.
func (c Leaves) AttackedScores(leaves []smoothing.Moments, labels []int) ([]float64, error) {
	return c.lowerBounds(leaves, labels,
		func(m smoothing.Moments, failure float64) float64 {
			return smoothing.LowestMean(lowestWithin(c.Rho)(m, failure), m.Draws, failure)
		},
		func(m smoothing.Moments, failure float64) float64 {
			return smoothing.HighestMean(highestWithin(c.Rho)(m, failure), m.Draws, failure)
		})
}

// Test bounds from above the true score of every class at the input itself, as
// [image][class]. Classes that read equally many ends share one pass.
func (c Leaves) Test(leaves []smoothing.Moments, images int) ([]float64, error) {
	type group struct{ classes, rising, falling []int }
	groups := map[int]group{}
	for class := range c.Classes {
		rising, falling := c.Circuit.Reads(class)
		g := groups[len(rising)+len(falling)]
		groups[len(rising)+len(falling)] = group{append(g.classes, class), append(g.rising, rising...), append(g.falling, falling...)}
	}
	values := make([]float64, images*c.Classes)
	for ends, g := range groups {
		box := newBox(leaves, images)
		rising, falling := slices.Compact(slices.Sorted(slices.Values(g.rising))), slices.Compact(slices.Sorted(slices.Values(g.falling)))
		for image := range images {
			box.narrow(box.upper, image, rising, highestWithin(0), c.Failure(ends))
			box.narrow(box.lower, image, falling, lowestWithin(0), c.Failure(ends))
		}
		_, upper, err := c.Circuit.BoundsOf(g.classes, box.lower, box.upper)
		if err != nil {
			return nil, err
		}
		for image := range images {
			for _, class := range g.classes {
				values[image*c.Classes+class] = upper[image*c.Classes+class]
			}
		}
	}
	return values, nil
}

// Failure is the probability that each interval end may be wrong, for a class
// that reads so many.
func (c Leaves) Failure(ends int) float64 { return c.Eta / float64(2*max(1, ends)) }

// Single is the certificate of one leaf by itself, paying as one of so many ends.
func (c Leaves) Single(ends int) Certificate { return singleLeaf{c, c.Failure(ends)} }

type singleLeaf struct {
	leaves  Leaves
	failure float64
}

func (s singleLeaf) Level(alpha float64) Level { return s.leaves.Level(alpha) }
func (s singleLeaf) Calibrate(e Evidence) float64 {
	return lowestWithin(s.leaves.Rho)(e.Moments, s.failure)
}
func (s singleLeaf) Test(e Evidence) float64 { return highestWithin(0)(e.Moments, s.failure) }

func (c Leaves) lowerBounds(leaves []smoothing.Moments, labels []int, lowest, highest end) ([]float64, error) {
	box := newBox(leaves, len(labels))
	for image, label := range labels {
		rising, falling := c.Circuit.Reads(label)
		failure := c.Failure(len(rising) + len(falling))
		box.narrow(box.lower, image, rising, lowest, failure)
		box.narrow(box.upper, image, falling, highest, failure)
	}
	lower, _, err := c.Circuit.BoundsOf(labels, box.lower, box.upper)
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(labels))
	for image, label := range labels {
		values[image] = lower[image*c.Classes+label]
	}
	return values, nil
}

// end is one end of a leaf's interval, wrong with probability at most failure.
type end func(m smoothing.Moments, failure float64) float64

// lowestWithin bounds a leaf's expectation at every input within rho.
func lowestWithin(rho float64) end {
	return func(m smoothing.Moments, failure float64) float64 {
		return smoothing.Shift(smoothing.MeanLower(m.Mean(), m.Draws, failure), -rho)
	}
}

func highestWithin(rho float64) end {
	return func(m smoothing.Moments, failure float64) float64 {
		return smoothing.Shift(smoothing.MeanUpper(m.Mean(), m.Draws, failure), rho)
	}
}

// box holds [image][leaf] intervals. They start as [0, 1], which cannot be
// wrong, so a bound can lean on no end that was not paid for.
type box struct {
	moments      []smoothing.Moments
	lower, upper []float64
	width        int
}

func newBox(moments []smoothing.Moments, images int) box {
	return box{moments, make([]float64, len(moments)), slices.Repeat([]float64{1}, len(moments)), len(moments) / max(1, images)}
}

func (b box) narrow(side []float64, image int, leaves []int, limit end, failure float64) {
	for _, leaf := range leaves {
		side[image*b.width+leaf] = limit(b.moments[image*b.width+leaf], failure)
	}
}
