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

// Histogram is that of the i-th of the Moments. It leaves out the empty bins above
// the edge 0, so it is small and quick to search, and lets the block be freed.
func (s *Statistic) Histogram(i int) smoothing.Histogram {
	var counts [device.Bins]uint32
	if s.Bins == nil {
		copy(counts[:], s.Histograms[i*device.Bins:])
	} else {
		device.Tally(counts[:], s.Bins[i*s.Done:], s.Done)
	}
	var occupied [device.Bins]uint8
	size := 1
	for bin := 1; bin < device.Bins; bin++ {
		occupied[size] = uint8(bin)
		size += int(min(1, counts[bin]))
	}
	h := smoothing.Histogram{Edges: make([]float64, size), Counts: make([]uint32, size)}
	for i, bin := range occupied[:size] {
		h.Edges[i], h.Counts[i] = device.ExactEdges[bin], counts[bin]
	}
	return h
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
