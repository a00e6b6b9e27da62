package evaluate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"colep/internal/results"
	"colep/internal/run/split"
)

// comparisonSplits is enough to measure how far the luck of calibration moves a difference.
const comparisonSplits = 20

// comparedTracks are at one radius: without rules, with all, then with each circuit.
type comparedTracks struct {
	tracks   []*track
	circuits []string
}

func (c *Collector) addCompared() error {
	m, variants := c.run.Compared()
	if len(variants) == 0 {
		return nil
	}
	for _, full := range c.tracks {
		if full.Name != m.Name {
			continue
		}
		var compared comparedTracks
		for _, variant := range variants {
			t, err := c.newTrack(variant.Method, full.Radius)
			if err != nil {
				return err
			}
			compared.tracks, compared.circuits = append(compared.tracks, t), append(compared.circuits, variant.Circuit)
		}
		compared.tracks, compared.circuits = slices.Insert(compared.tracks, 1, full), slices.Insert(compared.circuits, 1, "")
		c.compared = append(c.compared, compared)
	}
	return nil
}

// comparison has the tallies of those comparedTracks whose statistics the run holds.
type comparison struct {
	tallies  []*tally
	circuits []string
}

func (c *Collector) newComparisons() (all []comparison) {
	if len(c.compared) == 0 || c.lacking[c.compared[0].tracks[0].clean] {
		return nil
	}
	splits := split.Redraw(c.run.Manifest, comparisonSplits)
	for _, alpha := range c.run.Experiment.Conformal.Alpha {
		for _, compared := range c.compared {
			var next comparison
			for i, t := range compared.tracks {
				if !c.lacking[t.clean] {
					made := c.newTally(t, alpha, splits)
					made.byImage = make([]sums, len(made.images.Images))
					next.tallies, next.circuits = append(next.tallies, made), append(next.circuits, compared.circuits[i])
				}
			}
			all = append(all, next)
		}
	}
	return all
}

func (c comparison) results() (all []results.Comparison) {
	without := c.tallies[0]
	for i, with := range c.tallies[1:] {
		found := results.Comparison{
			Method: with.Name, Alpha: with.alpha, Radius: with.Radius, Circuit: c.circuits[1+i],
			Without: without.mean(sums.meanSize), With: with.mean(sums.meanSize),
		}
		var margin float64
		margin, found.Images = pairedMargin(with, without)
		found.Low, found.High = found.With-found.Without-margin, found.With-found.Without+margin
		all = append(all, found)
	}
	return all
}

// pairedMargin is half of a 95% interval for the difference in mean set size. The
// images at hand are a sample twice over: as those tested, and as those that
// place the thresholds.
func pairedMargin(a, b *tally) (margin float64, images int) {
	var tested []int
	var differences []float64
	for index, own := range a.byImage {
		if own.tests > 0 {
			tested, differences = append(tested, index), append(differences, own.meanSize()-b.byImage[index].meanSize())
		}
	}
	var byGroup []float64
	for _, members := range split.Groups(a.run.Manifest, tested) {
		mean := 0.0
		for _, position := range members {
			mean += differences[position] / float64(len(members))
		}
		byGroup = append(byGroup, mean)
	}
	ofTesting := stat.PopVariance(byGroup, nil) / float64(len(byGroup))
	// A quantile of n among N images varies as 1/n − 1/N between splits, and that of all N as 1/N.
	bySplit, first := a.each(sums.meanSize), a.splits.First()
	floats.Sub(bySplit, b.each(sums.meanSize))
	ofCalibrating := stat.Variance(bySplit, nil) * (float64(len(first.Calibration))/float64(len(first.Test)) + 1/float64(len(bySplit)))
	spread := distuv.StudentsT{Sigma: 1, Nu: comparisonSplits - 1}.Quantile(0.975)
	return spread * math.Sqrt(max(0, ofTesting+ofCalibrating)), len(tested)
}
