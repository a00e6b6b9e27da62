package evaluate

import (
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/internal/certificate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// tally tests one method at one α and radius on one image set, in every split.
// A label counts by the chance that a query keeps it, which for most
// certificates is 0 or 1.
type tally struct {
	*track
	run        *needs.Run
	alpha      float64
	images     *needs.ImageSet
	weights    []float64 // by position among the images
	splits     *split.Repeats
	thresholds *thresholds

	bySplit, byClass []sums
	// Only tallies that need them have these, by position among the images.
	byImage   []sums
	firstSets split.Bits // [position][class]
}

// sums are over tests of an image in a split. Each group of images has the weight
// 1, as it has in the guarantee.
type sums struct{ tests, weight, covered, size, squaredSize float64 }

func (s *sums) add(weight, covered, size float64) {
	s.tests, s.weight = s.tests+1, s.weight+weight
	s.covered, s.size, s.squaredSize = s.covered+weight*covered, s.size+weight*size, s.squaredSize+weight*size*size
}

func (s sums) coverage() float64 { return s.covered / s.weight }
func (s sums) meanSize() float64 { return s.size / s.weight }

// newTally is for the clean images. It has no thresholds until it is calibrated.
func (c *Collector) newTally(t *track, alpha float64, splits *split.Repeats) *tally {
	return (&tally{track: t, run: c.run, alpha: alpha, splits: splits, thresholds: &thresholds{}}).on(c.run.ImageSets[0])
}

// on is an empty tally of other images, with the same thresholds.
func (t *tally) on(images *needs.ImageSet) *tally {
	return &tally{
		track: t.track, run: t.run, alpha: t.alpha, images: images, weights: split.Weights(t.run.Manifest, images.Images), splits: t.splits, thresholds: t.thresholds,
		bySplit: make([]sums, t.splits.Len()), byClass: make([]sums, t.run.Heads.Classes),
	}
}

// thresholds are one method's in every split.
type thresholds struct {
	distinct        []certificate.Thresholds
	chosen          []int // by split
	lowest, highest certificate.Thresholds
}

func (t *thresholds) inSplit(repeat int) certificate.Thresholds { return t.distinct[t.chosen[repeat]] }

// calibrate adds the thresholds of the next split.
func (t *tally) calibrate(next parts) error {
	found, err := t.Calibrate(t.clean, next.calibration, t.alpha)
	if err != nil {
		return err
	}
	all := t.thresholds
	if all.distinct == nil {
		all.lowest, all.highest = slices.Clone(found), slices.Clone(found)
	}
	for class, value := range found {
		all.lowest[class], all.highest[class] = min(all.lowest[class], value), max(all.highest[class], value)
	}
	number := slices.IndexFunc(all.distinct, func(other certificate.Thresholds) bool { return slices.Equal(other, found) })
	if number < 0 {
		number, all.distinct = len(all.distinct), append(all.distinct, found)
	}
	all.chosen = append(all.chosen, number)
	return nil
}

// add tests one block, given the splits that test each of its images. Blocks must
// come in order, so that sums round alike in every run.
func (t *tally) add(at needs.Block, chances certificate.Chances, testing []split.Bits) {
	classes, all := t.run.Heads.Classes, t.thresholds
	covered, sizes := make([]float64, len(all.distinct)), make([]float64, len(all.distinct))
	var undecided []int
	for image, index := range at.Set.BlockImages(at.Index) {
		position, label := at.Index*folder.BlockSize+image, t.run.Images.Labels[index]
		chance := func(class int, found certificate.Thresholds) float64 {
			return chances(image*classes+class, found.Of(class))
		}

		// Most labels fare alike in all splits, and are looked at once.
		settled, ofLabel := 0.0, 0.0
		undecided = undecided[:0]
		for class := range classes {
			most := chance(class, all.lowest)
			if most == 0 {
				continue
			}
			if class == label {
				ofLabel = most
			}
			if most == chance(class, all.highest) {
				settled += most
			} else {
				undecided = append(undecided, class)
			}
			if t.firstSets != nil {
				if first := chance(class, all.inSplit(0)); first == 1 || split.Lot(t.run.Experiment.Seed, index, class) < first {
					t.firstSets.Add(position*classes + class)
				}
			}
		}
		for i, found := range all.distinct {
			covered[i], sizes[i] = ofLabel, settled
			for _, class := range undecided {
				kept := chance(class, found)
				if sizes[i] += kept; class == label {
					covered[i] = kept
				}
			}
		}
		for repeat, i := range all.chosen {
			if !testing[image].Has(repeat) {
				continue
			}
			t.bySplit[repeat].add(t.weights[position], covered[i], sizes[i])
			t.byClass[label].add(t.weights[position], covered[i], sizes[i])
			if t.byImage != nil {
				t.byImage[position].add(t.weights[position], covered[i], sizes[i])
			}
		}
	}
}

func (t *tally) firstSet(position int) (set []int) {
	classes := t.run.Heads.Classes
	for class := range classes {
		if t.firstSets.Has(position*classes + class) {
			set = append(set, class)
		}
	}
	return set
}

// each gives a figure of every split that tests any of the images.
func (t *tally) each(figure func(sums) float64) (figures []float64) {
	for _, s := range t.bySplit {
		if s.tests > 0 {
			figures = append(figures, figure(s))
		}
	}
	return figures
}

func (t *tally) mean(figure func(sums) float64) float64 { return stat.Mean(t.each(figure), nil) }
