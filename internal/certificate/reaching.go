package certificate

import (
	"slices"
	"sync"

	"colep/internal/device"
	"colep/smoothing"
)

// reaching counts each image's draws that reach an edge. All splits, radii and queries try
// much the same edges, so it keeps the counts at each, and derives them from a higher edge's.
type reaching struct {
	images int
	inBin  [device.Bins][]imageDraws
	known  sync.Map
}

type imageDraws struct{ image, draws uint32 }

func newReaching(grid *device.Grid, histograms []smoothing.Histogram) *reaching {
	r := &reaching{images: len(histograms)}
	for image, histogram := range histograms {
		for i, edge := range histogram.Edges {
			bin := grid.Bin(float32(edge))
			r.inBin[bin] = append(r.inBin[bin], imageDraws{uint32(image), histogram.Counts[i]})
		}
	}
	return r
}

// from counts the draws in a bin above 0 and in all higher ones.
func (r *reaching) from(bin int) []uint32 {
	counts, _ := once(&r.known, bin, func() ([]uint32, error) {
		if bin >= device.Bins {
			return make([]uint32, r.images), nil
		}
		next := bin + bin&-bin // as in a Fenwick tree, so that few steps lead to the top
		counts := slices.Clone(r.from(next))
		for _, list := range r.inBin[bin:next] {
			for _, found := range list {
				counts[found.image] += found.draws
			}
		}
		return counts, nil
	})
	return counts
}

// cursor stays where the last threshold was in a histogram, since the next split's is near.
type cursor struct{ bins, draws int } // at the top

func (c *cursor) reaching(h *smoothing.Histogram, threshold float64) int {
	size := len(h.Edges)
	for ; c.bins < size && h.Edges[size-1-c.bins] >= threshold; c.bins++ {
		c.draws += int(h.Counts[size-1-c.bins])
	}
	for ; c.bins > 0 && h.Edges[size-c.bins] < threshold; c.bins-- {
		c.draws -= int(h.Counts[size-c.bins])
	}
	return c.draws
}
