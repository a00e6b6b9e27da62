package evaluate

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/internal/certificate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/smoothing"
)

// tally tests one method at one α and radius on one image set, in every split.
// A label counts by the chance that a query keeps it, which for most
// certificates is 0 or 1.
type tally struct {
	track      *track
	alpha      float64
	images     *needs.ImageSet
	weights    []float64 // by position among the images
	splits     *split.Repeats
	thresholds *thresholds

	bySplit, byClass []sums
	// Only tallies that need them have these, by position among the images.
	byImage   []sums
	firstSets split.Bits // [position][class]

	keepChances map[int]float64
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
func newTally(t *track, alpha float64, splits *split.Repeats) *tally {
	return (&tally{track: t, alpha: alpha, splits: splits, thresholds: &thresholds{}}).on(t.scorer.run.ImageSets[0])
}

// on is an empty tally of other images, with the same thresholds.
func (t *tally) on(images *needs.ImageSet) *tally {
	return &tally{
		track: t.track, alpha: t.alpha, images: images, weights: split.Weights(t.track.scorer.run.Manifest, images.Images), splits: t.splits, thresholds: t.thresholds,
		bySplit: make([]sums, t.splits.Len()), byClass: make([]sums, t.track.scorer.classes), keepChances: map[int]float64{},
	}
}

// calibrate adds the threshold of the next split.
func (t *tally) calibrate(parts split.Parts) error {
	found, err := t.track.scorer.calibrate(t.track.rule(), parts.Calibration, t.alpha)
	if err != nil {
		return fmt.Errorf("%s: %w", t.track.scorer.Name, err)
	}
	t.thresholds.add(found)
	return nil
}

// labels are a block's test evidence, as [image][class]: a value each or, for a
// method with its own queries, the histogram that those would draw from.
type labels struct {
	values     []float64
	histograms []smoothing.Histogram
}

// labelsKey is equal for scorers whose labels are.
type labelsKey struct {
	method certificate.Method
	radius float64
}

func (s *Scorer) labelsKey() labelsKey {
	switch {
	case s.Credited():
		return labelsKey{method: certificate.Method{Reasoning: s.Reasoning, Score: s.Score}}
	case s.ScoresEveryDraw():
		return labelsKey{s.Method, s.Radius}
	}
	return labelsKey{method: s.Method}
}

func (s *Scorer) labels(batch Batch) (labels, error) {
	if !s.Credited() {
		values, err := s.Test(batch)
		return labels{values: values}, err
	}
	histograms := batch.allHistograms(s.statistic(batch))
	if slices.ContainsFunc(histograms, func(h smoothing.Histogram) bool { return h.Draws() != s.run.Draws() }) {
		return labels{}, errors.New("a histogram does not hold the run's draws")
	}
	return labels{histograms: histograms}, nil
}

func (t *tally) chance(l *labels, i int, threshold float64) float64 {
	if l.values != nil {
		if l.values[i] < threshold {
			return 0
		}
		return 1
	}
	reaching := l.histograms[i].Reaching(threshold)
	if reaching == 0 {
		return 0
	}
	chance, known := t.keepChances[reaching]
	if !known {
		chance = t.track.scorer.credited.KeepChance(reaching)
		t.keepChances[reaching] = chance
	}
	return chance
}

// add tests one block, given the splits that test each of its images. Blocks must
// come in order, so that sums round alike in every run.
func (t *tally) add(at needs.Block, l *labels, testing []split.Bits) {
	s, all := t.track.scorer, t.thresholds
	covered, sizes := make([]float64, len(all.distinct)), make([]float64, len(all.distinct))
	var undecided []int
	for image, index := range at.Set.BlockImages(at.Index) {
		position, label := at.Index*folder.BlockSize+image, s.run.Images.Labels[index]
		chance := func(class int, found threshold) float64 { return t.chance(l, image*s.classes+class, found.of(class)) }

		// Most labels fare alike in all splits, and are looked at once.
		settled := 0.0
		undecided = undecided[:0]
		for class := range s.classes {
			most := chance(class, all.lowest)
			if most == 0 {
				continue
			}
			if most == chance(class, all.highest) {
				settled += most
			} else {
				undecided = append(undecided, class)
			}
			if t.firstSets != nil {
				if first := chance(class, all.inSplit(0)); first == 1 || split.Lot(s.run.Experiment.Seed, index, class) < first {
					t.firstSets.Add(position*s.classes + class)
				}
			}
		}
		for i, found := range all.distinct {
			covered[i], sizes[i] = chance(label, found), settled
			for _, class := range undecided {
				sizes[i] += chance(class, found)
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
	classes := t.track.scorer.classes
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
