package folder

import "colep/internal/device"

// AddDraws counts the next so many draws in a LeafMoments or ScoreMoments
// statistic, given each image's own columns of a device's statistics.
func (s *Statistic) AddDraws(count int, images []device.Statistics) {
	if size := len(images) * len(images[0].Sums); s.Sums == nil {
		s.Sums, s.Squares = make([]uint64, size), make([]uint64, size)
	}
	earlier, draws := s.Bins, device.Draws{From: s.Done, To: s.Done + count}
	var listed device.Draws
	switch few := len(images[0].DrawBins) > 0; {
	case s.Histograms != nil:
	case few && draws.To <= device.MaxListed:
		listed, s.Bins = device.Draws{To: draws.To}, make([]uint16, len(s.Sums)*draws.To)
		device.Statistics{DrawBins: s.Bins, Listed: listed}.SetDrawBins(device.Draws{To: s.Done}, earlier)
	case few || len(images[0].Histograms) > 0:
		s.Bins, s.Histograms = nil, make([]uint32, len(s.Sums)*device.Bins)
		device.Tally(s.Histograms, earlier, s.Done)
	}
	for i, image := range images {
		device.Statistics{
			Sums: row(s.Sums, i, len(images)), Squares: row(s.Squares, i, len(images)),
			Histograms: row(s.Histograms, i, len(images)), DrawBins: row(s.Bins, i, len(images)), Listed: listed,
		}.Add(draws, image)
	}
	s.Done = draws.To
}

func row[T any](values []T, i, rows int) []T { return values[i*len(values)/rows:][:len(values)/rows] }
