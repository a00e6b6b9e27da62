package evaluate

import (
	"cmp"
	"slices"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/run/needs"
	"colep/smoothing"
)

// cleanValues are what clean images add to a calibration: a value per image or,
// under the paper's calibration, per image and class. Those that do not apply
// to the method are nil.
type cleanValues struct {
	calibration []float64
	histograms  []smoothing.Histogram // in place of calibration, for credits
	smoothed    []float64             // the score that a set with no adversary in mind is calibrated on
	shifted     []float64             // the same, with every mean shifted against it
	attacked    []float64             // the same, with the Monte Carlo error on both sides

	// These have no margin of any kind, and one value per image under every calibration.
	own, weakest []float64 // the scores of the true label, and of the least likely one

	lacking bool // some block is without the extra statistic that they come from
}

func (s *Scorer) clean(batch Batch) (values cleanValues, err error) {
	point, err := s.Point(batch)
	if err != nil {
		return values, err
	}
	own := ofTrueLabels(point, batch.Labels)
	switch {
	case s.Calibration == certificate.Paper:
		values, err = s.cleanByPaper(batch, point)
	case s.Reads() == certificate.LeafMeans:
		values, err = s.cleanByLeaves(batch, own)
	case s.Reads() == certificate.LeafBounds:
		var lower []float64
		lower, _, err = s.bounder.Bounds(batch.Statistics[needs.IntervalsName(s.Radius)].Ends())
		values.calibration = ofTrueLabels(lower, batch.Labels)
	default:
		values, err = s.cleanByEvidence(batch)
	}
	values.own = own
	for scores := range slices.Chunk(point, s.classes) {
		values.weakest = append(values.weakest, slices.Min(scores))
	}
	return values, err
}

func (s *Scorer) cleanByEvidence(batch Batch) (values cleanValues, err error) {
	evidence, err := s.evidence(batch)
	if err != nil {
		return values, err
	}
	for image, label := range batch.Labels {
		e := evidence(image*s.classes + label)
		if s.ScoresEveryDraw() {
			e.Histogram = s.statistic(batch).Histogram(image*s.classes + label)
		}
		if s.Credited() {
			values.histograms = append(values.histograms, occupied(e.Histogram))
			continue
		}
		values.calibration = append(values.calibration, s.ranked.Calibrate(e))
		if s.ScoresEveryDraw() {
			values.smoothed = append(values.smoothed, e.Moments.Mean())
			values.shifted = append(values.shifted, smoothing.Shift(e.Moments.Mean(), -s.rho))
			values.attacked = append(values.attacked, conformal.AttackedScore(e.Moments, s.rho, s.run.Experiment.Conformal.Eta))
		}
	}
	return values, nil
}

// occupied is a copy without the empty bins, which lets the block be freed.
func occupied(h smoothing.Histogram) (kept smoothing.Histogram) {
	for bin, count := range h.Counts {
		if count > 0 {
			kept.Edges, kept.Counts = append(kept.Edges, h.Edges[bin]), append(kept.Counts, count)
		}
	}
	return kept
}

func (s *Scorer) cleanByLeaves(batch Batch, smoothed []float64) (cleanValues, error) {
	moments := s.statistic(batch).Moments()
	calibration, calibrationErr := s.leaves.Calibrate(moments, batch.Labels)
	shifted, _, shiftedErr := s.leaves.Shifted(moments)
	attacked, attackedErr := s.leaves.AttackedScores(moments, batch.Labels)
	return cleanValues{calibration: calibration, smoothed: smoothed, shifted: ofTrueLabels(shifted, batch.Labels), attacked: attacked},
		cmp.Or(calibrationErr, shiftedErr, attackedErr)
}

// cleanByPaper scores the right answer to "is it class j?" for every j, on raw means.
func (s *Scorer) cleanByPaper(batch Batch, point []float64) (_ cleanValues, err error) {
	rightAnswers := func(lower, upper []float64) []float64 {
		values := make([]float64, len(lower))
		for i := range values {
			p := 1 - upper[i]
			if i%s.classes == batch.Labels[i/s.classes] {
				p = lower[i]
			}
			values[i] = conformal.YesNo(p, float64(batch.Uniforms[i/s.classes]))
		}
		return values
	}
	if s.Noiseless() {
		return cleanValues{calibration: rightAnswers(point, point)}, nil
	}
	var lower, upper []float64
	if s.Reads() == certificate.LeafMeans {
		lower, upper, err = s.leaves.Shifted(s.statistic(batch).Moments())
	} else {
		for _, p := range point {
			lower, upper = append(lower, smoothing.Shift(p, -s.rho)), append(upper, smoothing.Shift(p, s.rho))
		}
	}
	values := cleanValues{smoothed: rightAnswers(point, point), shifted: rightAnswers(lower, upper)}
	if values.calibration = values.shifted; s.Certificate == certificate.Smoothed {
		values.calibration = values.smoothed
	}
	return values, err
}

// ofTrueLabels picks each image's own label from [image][class] values.
func ofTrueLabels[T any](values []T, labels []int) []T {
	if values == nil {
		return nil
	}
	picked := make([]T, len(labels))
	for i, label := range labels {
		picked[i] = values[i*len(values)/len(labels)+label]
	}
	return picked
}
