package certificate

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/smoothing"
)

// This file lets tuning try a method on a few kept draws of each image.

// Tunable reports whether kept draws can show the method's sets.
func (m Method) Tunable() bool { return !m.ReadsWeights() }

// WantsSharpScores reports whether the method bounds means, so that its sets
// depend on how sharp the probabilities are, and not only on their order.
func (m Method) WantsSharpScores() bool { return m.Need(2).Draws > 1 && !m.kind().countsDraws }

// WantsEqualWeights reports whether unequal weights would cost the method its exact, cheap bounds.
func (m Method) WantsEqualWeights() bool { return m.Reasoning == Joint && m.onIntervals() }

// Trials is how many images one with so many kept draws stands for: a method that
// reads a single draw can be tried on several.
func (c *Certifier) Trials(kept int) int {
	const most = 16
	if c.kind().samples == OnePass {
		return min(kept, most)
	}
	return 1
}

// Extrapolate is the source for one image's Trials. It gives what the method's
// draws would show, were they spread as these [draw][leaf] probabilities are.
func (c *Certifier) Extrapolate(leaves []float64, kept int, uniform float32) (Source, error) {
	width, trials := len(leaves)/kept, c.Trials(kept)
	s := &Sampled{Uniforms: slices.Repeat([]float32{uniform}, trials)}
	switch c.kind().samples {
	case OnePass:
		s.Leaves = leaves[:trials*width]
	case LeafSums:
		for leaf := range width {
			s.Moments = append(s.Moments, c.moments(column(leaves, leaf, width)))
			s.Leaves = append(s.Leaves, s.Moments[leaf].Mean())
		}
	case ScoreSums:
		scores, err := c.reason(leaves, slices.Repeat([]float32{uniform}, kept))
		if err != nil {
			return nil, err
		}
		histograms := make([]smoothing.Histogram, c.classes)
		for class := range histograms {
			own := column(scores, class, c.classes)
			s.Moments, histograms[class] = append(s.Moments, c.moments(own)), c.histogram(own)
		}
		s.Histogram = func(i int) smoothing.Histogram { return histograms[i] }
	default:
		return nil, errors.New("the method reads more than draws, and cannot be tuned for")
	}
	return s.Source, nil
}

func (c *Certifier) moments(values []float64) smoothing.Moments {
	mean, variance := stat.PopMeanVariance(values, nil)
	scale := float64(c.Draws) * smoothing.Unit
	return smoothing.Moments{Draws: c.Draws, Sum: uint64(min(max(mean, 0), 1) * scale), Squares: uint64(min(variance+mean*mean, 1) * scale)}
}

// histogram has counts that add up to the method's draws.
func (c *Certifier) histogram(values []float64) smoothing.Histogram {
	bins := make([]uint16, len(values))
	for i, value := range values {
		if value > 0 { // and so not NaN
			bins[i] = c.grid.Bin(float32(min(value, 1)))
		}
	}
	histogram, seen, given := c.grid.OfList(bins), 0, 0
	for bin, count := range histogram.Counts {
		seen += int(count)
		due := (seen*c.Draws + len(values)/2) / len(values)
		histogram.Counts[bin], given = uint32(due-given), due
	}
	return histogram
}

// column copies one column of a [row][width] table.
func column(table []float64, at, width int) []float64 {
	values := make([]float64, 0, len(table)/width)
	for row := range slices.Chunk(table, width) {
		values = append(values, row[at])
	}
	return values
}
