package evaluate

import (
	"math"

	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/run/split"
	"colep/smoothing"
)

// ordinarySet is the set that is calibrated with no adversary in mind. Theorem 3
// says how low an attack can push its coverage.
type ordinarySet struct {
	scorer *Scorer
	rule   rule
	alpha  float64
	// shifted and attacked credit images for staying in the set: the first
	// ignores sampling error, and the second, which may be nil, pays for it
	// except with the probability failure.
	shifted, attacked func(images []int, class int) conformal.Credits
	failure           float64

	worstCases, certified []float64 // by split
}

func withoutMargin(alpha float64) conformal.Level { return conformal.Level{Alpha: alpha} }

// ordinary is nil where the figures do not apply.
func (t *track) ordinary(alpha float64) (*ordinarySet, error) {
	s, clean := t.scorer, t.clean
	if s.Credited() {
		unattacked, err := NewScorer(s.run, s.Method, 0)
		if err != nil {
			return nil, err
		}
		credits := func(images []int, _ int) conformal.Credits { return s.credits(clean.histograms, images) }
		return &ordinarySet{scorer: s, rule: unattacked.byCredits(clean.histograms, 0), alpha: alpha, shifted: credits, attacked: credits}, nil
	}
	if clean.smoothed == nil {
		return nil, nil
	}
	set := &ordinarySet{scorer: s, rule: s.byRank(clean.smoothed, withoutMargin, 0), alpha: alpha, failure: s.run.Experiment.Conformal.Eta}
	set.shifted = func(images []int, class int) conformal.Credits { return s.reaching(clean.shifted, images, class) }
	if clean.attacked != nil {
		set.attacked = func(images []int, class int) conformal.Credits {
			return s.reaching(clean.attacked, images, class)
		}
	}
	return set, nil
}

// coverages are the two figures on one split. NaN marks one that does not apply.
func (o *ordinarySet) coverages(parts split.Parts) (worstCase, certified float64, err error) {
	s := o.scorer
	found, err := s.calibrate(o.rule, parts.Calibration, o.alpha)
	if err != nil {
		return 0, 0, err
	}
	worstCase = 1
	for class, images := range s.byThreshold(parts.Calibration) {
		if len(images) > 0 {
			credits := s.grouped(o.shifted(images, class), images)
			worstCase = min(worstCase, max(0, total(credits, found.of(class))/float64(credits.Count)))
		}
	}
	if o.attacked == nil {
		return worstCase, math.NaN(), nil
	}
	// Each test image meets the threshold of its own label.
	credits := o.attacked(parts.Test, 0)
	atThreshold := credits.Of
	credits.Of = func(i int, _ float64) float64 { return atThreshold(i, found.of(s.run.Images.Labels[parts.Test[i]])) }
	credits = s.grouped(credits, parts.Test)
	sum, gamma := total(credits, 0), s.run.Experiment.Conformal.Gamma
	if !s.Credited() && s.run.Images.Groups == nil {
		return worstCase, conformal.CertifiedCoverage(int(sum), credits.Count, o.failure, gamma), nil
	}
	span := 1 - credits.Least
	lowest := credits.Least + span*smoothing.MeanLower((sum/float64(credits.Count)-credits.Least)/span, credits.Count, gamma)
	return worstCase, max(0, lowest-o.failure), nil
}

func total(credits conformal.Credits, threshold float64) (sum float64) {
	for unit := range credits.Count {
		sum += credits.Of(unit, threshold)
	}
	return sum
}

// add keeps the figures of the next split.
func (o *ordinarySet) add(parts split.Parts) error {
	worstCase, certified, err := o.coverages(parts)
	o.worstCases, o.certified = append(o.worstCases, worstCase), append(o.certified, certified)
	return err
}

// TrueLabelScores are each image's smoothed score for its true label, as it is and
// with every mean shifted against it.
type TrueLabelScores struct{ Smoothed, Shifted []float64 }

// WorstCaseCoverages gives the figure of that name for scores that have no row, on
// the run's splits. The calibration is not the paper's.
func (o *Outcome) WorstCaseCoverages(calibration string, alpha float64, scores []TrueLabelScores) (coverages []float64, err error) {
	scorer := &Scorer{Method: certificate.Method{Certificate: certificate.Smoothed, Calibration: calibration}, run: o.Run, classes: o.Run.Heads.Classes}
	sets := make([]*ordinarySet, len(scores))
	for i, own := range scores {
		if sets[i], err = (&track{scorer, &cleanValues{smoothed: own.Smoothed, shifted: own.Shifted}}).ordinary(alpha); err != nil {
			return nil, err
		}
	}
	for parts := range o.Splits.All {
		for _, set := range sets {
			if err := set.add(parts); err != nil {
				return nil, err
			}
		}
	}
	for _, set := range sets {
		coverages = append(coverages, stat.Mean(set.worstCases, nil))
	}
	return coverages, nil
}
