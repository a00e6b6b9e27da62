package certificate

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"colep/conformal"
	"colep/smoothing"
)

// quorum calibrates on credits between 0 and 1, which count the draws that reach a threshold.
type quorum struct {
	conformal.Quorum
	c *Certifier
}

func newQuorum(c *Certifier) (form, error) {
	solved, err := solve(c.Draws, smoothing.Query{Draws: c.QueryDraws, Rho: c.rho, Tries: c.Conformal.Tries})
	return quorum{solved, c}, err
}

// solutions spares every method and α from solving for the same credit again.
var solutions sync.Map

func solve(draws int, query smoothing.Query) (conformal.Quorum, error) {
	return once(&solutions, [2]any{draws, query}, func() (conformal.Quorum, error) { return conformal.NewQuorumFor(draws, query) })
}

func (quorum) Level(alpha float64) conformal.Level { return conformal.Level{Alpha: alpha} }

// read keeps the true labels' histograms, which serve for every view.
func (q quorum) read(clean batch, of view) ([]float64, error) {
	if of != calibrated {
		return nil, nil
	}
	var histograms []smoothing.Histogram
	for image, label := range clean.labels {
		own := clean.Histogram(image*q.c.classes + label)
		if own.Draws() != q.c.Draws {
			return nil, fmt.Errorf("a histogram holds %d draws, not %d", own.Draws(), q.c.Draws)
		}
		histograms = append(histograms, own)
	}
	keep(clean, &clean.into.histograms, histograms)
	return nil, nil
}

func (q quorum) credits(clean *Clean, of view, images []int, _ int) (_ conformal.Credits, _ []float64, err error) {
	if of == smoothed {
		if q.Quorum, err = solve(q.c.Draws, smoothing.Query{Draws: q.c.QueryDraws}); err != nil {
			return conformal.Credits{}, nil, err
		}
	}
	clean.indexed.Do(func() { clean.reaching = newReaching(q.c.grid, clean.histograms) })
	last, counts := math.NaN(), []uint32(nil)
	return q.CreditsOf(len(images), func(i int, threshold float64) int {
		if threshold != last {
			below, _ := slices.BinarySearch(q.c.grid.Thresholds, threshold)
			last, counts = threshold, clean.reaching.from(below+1)
		}
		return int(counts[images[i]])
	}), q.c.grid.Thresholds, nil
}

func (q quorum) test(s *Sampled) ([]float64, error) { return q.c.testEach(s, q.Test) }

// chances takes a query's draws for a random choice among the calibration's.
func (q quorum) chances(s *Sampled) (Chances, error) {
	if s.Moments[0].Draws != q.c.Draws {
		return nil, fmt.Errorf("the images have %d draws, not %d", s.Moments[0].Draws, q.c.Draws)
	}
	histograms, err := s.histograms()
	cursors := make([]cursor, len(histograms))
	return func(label int, threshold float64) float64 {
		return q.KeepChance(cursors[label].reaching(&histograms[label], threshold))
	}, err
}

func (q quorum) separates(right, wrong float64, images Stratum, alpha float64) bool {
	credits := q.Credits(slices.Repeat([]smoothing.Histogram{steady(right, q.c.Draws).Histogram}, len(images.Indices)))
	threshold, err := images.threshold(credits, []float64{right}, q.Level(alpha), q.c.Conformal.Poisoned)
	return err == nil && wrong < threshold
}
