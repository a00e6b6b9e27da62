package folder

import "colep/internal/device"

// AddDraws counts the next so many draws in a LeafMoments or ScoreMoments
// statistic, given each image's own columns of a device's statistics.
func (s *Statistic) AddDraws(draws int, images []device.Statistics) {
	columns := len(images[0].Sums)
	if s.Sums == nil {
		s.Sums, s.Squares = make([]uint64, len(images)*columns), make([]uint64, len(images)*columns)
	}
	for i, image := range images {
		add(s.Sums[i*columns:], image.Sums)
		add(s.Squares[i*columns:], image.Squares)
	}
	switch listed := len(images[0].DrawBins) > 0; {
	case listed && s.Histograms == nil && s.Done+draws <= device.MaxListed:
		s.list(draws, images)
	case listed || len(images[0].Histograms) > 0:
		s.count(draws, images)
	}
	s.Done += draws
}

func (s *Statistic) list(draws int, images []device.Statistics) {
	earlier, bins := s.Bins, make([]uint16, 0, len(s.Sums)*(s.Done+draws))
	for _, image := range images {
		for fresh := image.DrawBins; len(fresh) > 0; earlier, fresh = earlier[s.Done:], fresh[draws:] {
			bins = append(append(bins, earlier[:s.Done]...), fresh[:draws]...)
		}
	}
	s.Bins = bins
}

func (s *Statistic) count(draws int, images []device.Statistics) {
	if s.Histograms == nil {
		s.Histograms = make([]uint32, len(s.Sums)*device.Bins)
		device.Tally(s.Histograms, s.Bins, s.Done)
		s.Bins = nil
	}
	size := len(s.Histograms) / len(images)
	for i, image := range images {
		if own := s.Histograms[i*size:][:size]; len(image.DrawBins) > 0 {
			device.Tally(own, image.DrawBins, draws)
		} else {
			add(own, image.Histograms)
		}
	}
}

func add[T uint32 | uint64](totals, values []T) {
	for i, value := range values {
		totals[i] += value
	}
}
