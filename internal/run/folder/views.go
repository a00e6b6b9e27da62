package folder

import (
	"colep/internal/device"
	"colep/smoothing"
)

// Moments are the sums of a LeafMoments or ScoreMoments statistic, as [image][column].
func (s *Statistic) Moments() []smoothing.Moments {
	moments := make([]smoothing.Moments, len(s.Sums))
	for i := range moments {
		moments[i] = smoothing.Moments{Draws: s.Done, Sum: s.Sums[i], Squares: s.Squares[i]}
	}
	return moments
}

// Means are the sample means of the Moments.
func (s *Statistic) Means() []float64 {
	means := make([]float64, len(s.Sums))
	for i, sum := range s.Sums {
		means[i] = smoothing.Moments{Draws: s.Done, Sum: sum}.Mean()
	}
	return means
}

// On gives the histogram of each of the Moments, on the run's grid. None keeps the block from being freed.
func (s *Statistic) On(grid *device.Grid) func(i int) smoothing.Histogram {
	return func(i int) smoothing.Histogram {
		if s.Bins == nil {
			return grid.OfCounts(s.Histograms[i*device.Bins:])
		}
		return grid.OfList(s.Bins[i*s.Done:][:s.Done])
	}
}

// DrawLogits are some of the kept draws, as [image][draw][column].
func (s *Statistic) DrawLogits(draws device.Draws) []float32 {
	var logits []float32
	width := s.Shape[2]
	for image := range s.Shape[0] {
		logits = append(logits, s.Values[(image*s.Done+draws.From)*width:][:draws.Len()*width]...)
	}
	return logits
}

// Ends are the two sides of a LeafIntervals statistic, as [image][leaf].
func (s *Statistic) Ends() (lower, upper []float64) {
	leaves := s.Shape[2]
	for image := range s.Shape[0] {
		lower = append(lower, s.Intervals[2*image*leaves:][:leaves]...)
		upper = append(upper, s.Intervals[(2*image+1)*leaves:][:leaves]...)
	}
	return lower, upper
}
