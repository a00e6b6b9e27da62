package evaluate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/run/method"
	"colep/internal/run/split"
)

// classAlpha is the α that the method owes to one class.
func (s *Scorer) classAlpha(class int, alpha float64) float64 {
	exp := s.run.Experiment
	if own, ok := exp.Conformal.ClassAlpha[exp.Classes[class]]; ok && s.Calibration != method.Marginal {
		return own
	}
	return alpha
}

// thresholds calibrates on some images' values, and gives each class its threshold.
func (t *track) thresholds(values []float64, images []int, alpha float64, level func(float64) conformal.Level) ([]float64, error) {
	levels := make([]conformal.Level, t.scorer.classes)
	for class := range levels {
		levels[class] = level(t.scorer.classAlpha(class, alpha))
	}
	picked, groups := t.pick(values, images)
	if t.scorer.Calibration != method.Marginal {
		return conformal.ClassThresholds(picked, groups, levels)
	}
	threshold, err := conformal.Threshold(picked, levels[0])
	return slices.Repeat([]float64{threshold}, t.scorer.classes), err
}

// pick lists the images' values, each with the class whose threshold it meets:
// the image's label or, under the paper's calibration, every class in turn.
func (t *track) pick(values []float64, images []int) (picked []float64, classes []int) {
	for _, index := range images {
		if t.scorer.Calibration != method.Paper {
			picked, classes = append(picked, values[index]), append(classes, t.scorer.run.Images.Labels[index])
			continue
		}
		for class := range t.scorer.classes {
			picked, classes = append(picked, values[index*t.scorer.classes+class]), append(classes, class)
		}
	}
	return picked, classes
}

// theorem3 says how low an attack can push the coverage of the set that is
// calibrated with no adversary in mind. NaN marks a figure that does not apply.
func (t *track) theorem3(split split.Parts, alpha float64) (worstCase, certified float64, err error) {
	if t.clean.smoothed == nil {
		return math.NaN(), math.NaN(), nil
	}
	ordinary, err := t.thresholds(t.clean.smoothed, split.Calibration, alpha, func(a float64) conformal.Level { return conformal.Level{Alpha: a} })
	if err != nil {
		return 0, 0, err
	}
	reaching := func(values []float64, images []int, pooled bool) (survivors, totals []int) {
		survivors, totals = make([]int, t.scorer.classes), make([]int, t.scorer.classes)
		picked, classes := t.pick(values, images)
		for i, class := range classes {
			group := class
			if pooled {
				group = 0
			}
			totals[group]++
			if picked[i] >= ordinary[class] {
				survivors[group]++
			}
		}
		return survivors, totals
	}
	worstCase = 1
	survivors, totals := reaching(t.clean.shifted, split.Calibration, t.scorer.Calibration == method.Marginal)
	for group, total := range totals {
		if total > 0 {
			worstCase = min(worstCase, float64(survivors[group])/float64(total))
		}
	}
	if t.clean.attacked == nil {
		return worstCase, math.NaN(), nil
	}
	settings := t.scorer.run.Experiment.Conformal
	survivors, totals = reaching(t.clean.attacked, split.Test, true)
	return worstCase, conformal.CertifiedCoverage(survivors[0], totals[0], settings.Eta, settings.Gamma), nil
}

// WorstCaseCoverage is the figure of that name for a score that has no row, on
// the run's splits. It takes each image's smoothed score for its true label, as
// it is and with every mean shifted against it; calibration is not the paper's.
func (o *Outcome) WorstCaseCoverage(calibration string, alpha float64, smoothed, shifted []float64) (float64, error) {
	t := &track{
		scorer: &Scorer{Method: method.Method{Calibration: calibration}, run: o.Run, classes: o.Run.Heads.Classes},
		clean:  cleanValues{smoothed: smoothed, shifted: shifted},
	}
	shares := make([]float64, len(o.Calibrations))
	for i, images := range o.Calibrations {
		var err error
		if shares[i], _, err = t.theorem3(split.Parts{Calibration: images}, alpha); err != nil {
			return 0, err
		}
	}
	return stat.Mean(shares, nil), nil
}
