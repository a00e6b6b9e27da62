package evaluate

import (
	"math"
	"slices"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/run/folder"
	"colep/internal/run/split"
	"colep/smoothing"
)

// threshold has a value for each class, or one for all.
type threshold []float64

func (t threshold) of(class int) float64 { return t[min(class, len(t)-1)] }

// thresholds are one method's in every split.
type thresholds struct {
	distinct        []threshold
	chosen          []int // by split
	lowest, highest threshold
}

func (t *thresholds) inSplit(repeat int) threshold { return t.distinct[t.chosen[repeat]] }

func (t *thresholds) add(next threshold) {
	if t.distinct == nil {
		t.lowest, t.highest = slices.Clone(next), slices.Clone(next)
	}
	for class, value := range next {
		t.lowest[class], t.highest[class] = min(t.lowest[class], value), max(t.highest[class], value)
	}
	number := slices.IndexFunc(t.distinct, func(other threshold) bool { return slices.Equal(other, next) })
	if number < 0 {
		number, t.distinct = len(t.distinct), append(t.distinct, next)
	}
	t.chosen = append(t.chosen, number)
}

// classAlpha is the α that the method owes to one class.
func (s *Scorer) classAlpha(class int, alpha float64) float64 {
	exp := s.run.Experiment
	if own, ok := exp.Conformal.ClassAlpha[exp.Classes[class]]; ok && s.Calibration != certificate.Marginal {
		return own
	}
	return alpha
}

// poisoned is how many replaced calibration images the method pays for.
func (s *Scorer) poisoned() int {
	if s.Calibration == certificate.Paper {
		return 0
	}
	return s.run.Experiment.Conformal.Poisoned
}

// byThreshold lists the images that speak for each threshold: all for the only
// one, each class's own, or under the paper's calibration all for every class.
func (s *Scorer) byThreshold(images []int) [][]int {
	switch s.Calibration {
	case certificate.Marginal:
		return [][]int{images}
	case certificate.Paper:
		return slices.Repeat([][]int{images}, s.classes)
	}
	byClass := make([][]int, s.classes)
	for _, index := range images {
		label := s.run.Images.Labels[index]
		byClass[label] = append(byClass[label], index)
	}
	return byClass
}

// rule finds one threshold from the images that speak for it.
type rule func(images []int, class int, alpha float64) (float64, error)

func (s *Scorer) calibrate(find rule, images []int, alpha float64) (threshold, error) {
	var found threshold
	for class, own := range s.byThreshold(images) {
		value, err := find(own, class, s.classAlpha(class, alpha))
		if err != nil {
			return nil, err
		}
		found = append(found, value)
	}
	return found, nil
}

// rule is the track's own.
func (t *track) rule() rule {
	if s := t.scorer; s.Credited() {
		return s.byCredits(t.clean.histograms, s.poisoned())
	}
	return t.scorer.byRank(t.clean.calibration, t.scorer.Level, t.scorer.poisoned())
}

func (s *Scorer) byRank(values []float64, level func(float64) conformal.Level, poisoned int) rule {
	return func(images []int, class int, alpha float64) (float64, error) {
		picked := make([]float64, len(images))
		for i, index := range images {
			picked[i] = s.valueOf(values, index, class)
		}
		if s.run.Images.Groups == nil || slices.ContainsFunc(picked, math.IsNaN) {
			return conformal.PoisonedThreshold(picked, level(alpha), poisoned)
		}
		return s.grouped(s.reaching(values, images, class), images).Threshold(slices.Sorted(slices.Values(picked)), level(alpha), poisoned)
	}
}

// positiveEdges are the thresholds that histograms can tell apart from keeping every label.
var positiveEdges = folder.Edges[1:]

func (s *Scorer) byCredits(histograms []smoothing.Histogram, poisoned int) rule {
	return func(images []int, _ int, alpha float64) (float64, error) {
		return s.grouped(s.credits(histograms, images), images).Threshold(positiveEdges, s.Level(alpha), poisoned)
	}
}

func (s *Scorer) credits(histograms []smoothing.Histogram, images []int) conformal.Credits {
	all := s.credited.Credits(histograms)
	of := func(i int, threshold float64) float64 { return all.Of(images[i], threshold) }
	return conformal.Credits{Count: len(images), Of: of, Least: all.Least, Most: all.Most}
}

// reaching credits each image with 1 at the thresholds that its value reaches.
func (s *Scorer) reaching(values []float64, images []int, class int) conformal.Credits {
	return conformal.Credits{Count: len(images), Most: 1, Of: func(i int, threshold float64) float64 {
		if s.valueOf(values, images[i], class) >= threshold {
			return 1
		}
		return 0
	}}
}

func (s *Scorer) grouped(credits conformal.Credits, images []int) conformal.Credits {
	if s.run.Images.Groups == nil {
		return credits
	}
	return credits.Grouped(split.Groups(s.run.Manifest, images))
}

// units is the number of exchangeable things among some images.
func (s *Scorer) units(images []int) int {
	return s.grouped(conformal.Credits{Count: len(images)}, images).Count
}

// valueOf is an image's value. Only the paper's calibration has one for each class.
func (s *Scorer) valueOf(values []float64, index, class int) float64 {
	if s.Calibration == certificate.Paper {
		return values[index*s.classes+class]
	}
	return values[index]
}
