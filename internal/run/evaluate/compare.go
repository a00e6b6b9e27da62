package evaluate

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"colep/internal/results"
	"colep/internal/run/split"
)

// comparisonSplits is enough to measure how far the luck of calibration moves a difference.
const comparisonSplits = 20

// comparison is one method without rules, and with all of them or with one circuit.
type comparison struct {
	without, with *tally
	circuit       string
}

// newComparisons leaves out those whose statistics the run lacks. It also gives their distinct tallies.
func (c *Collector) newComparisons() (all []comparison, tallies []*tally) {
	if c.compared[0] == nil || c.lacking[c.compared[0][0].clean] {
		return nil, nil
	}
	splits, circuits := split.Redraw(c.run.Manifest, comparisonSplits), []string{""}
	for _, circuit := range c.run.Knowledge.Circuits {
		circuits = append(circuits, circuit.Name)
	}
	newTally := func(t *track, alpha float64) *tally {
		made := c.newTally(t, alpha, splits)
		made.byImage, tallies = make([]sums, len(made.images.Images)), append(tallies, made)
		return made
	}
	for _, alpha := range c.run.Experiment.Conformal.Alpha {
		for _, tracks := range c.compared {
			without := newTally(tracks[0], alpha)
			for i, t := range tracks[1:] {
				if !c.lacking[t.clean] {
					all = append(all, comparison{without, newTally(t, alpha), circuits[i]})
				}
			}
		}
	}
	return all, tallies
}

func (c comparison) result() results.Comparison {
	with, without := c.with.mean(sums.meanSize), c.without.mean(sums.meanSize)
	margin, images := pairedMargin(c.with, c.without)
	return results.Comparison{
		Method: c.with.Name, Alpha: c.with.alpha, Radius: c.with.Radius, Circuit: c.circuit,
		Without: without, With: with, Low: with - without - margin, High: with - without + margin, Images: images,
	}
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
