package evaluate

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/run/method"
	"colep/internal/run/split"
	"colep/smoothing"
)

// ordinarySet is the set that is calibrated with no adversary in mind. Theorem 3
// says how low an attack can push its coverage.
type ordinarySet struct {
	scorer *Scorer
	rule   rule
	// shifted and attacked credit images for staying in the set: the first
	// ignores sampling error, and the second, which may be nil, pays for it
	// except with the probability failure.
	shifted, attacked func(images []int, class int) conformal.Credits
	failure           float64
}

func withoutMargin(alpha float64) conformal.Level { return conformal.Level{Alpha: alpha} }

// ordinary is nil where the figures do not apply.
func (t *track) ordinary() (*ordinarySet, error) {
	s, clean := t.scorer, t.clean
	if s.Credited() {
		unattacked, err := NewScorer(s.run, s.Method, 0)
		if err != nil {
			return nil, err
		}
		credits := func(images []int, _ int) conformal.Credits { return s.credits(clean.histograms, images) }
		return &ordinarySet{scorer: s, rule: unattacked.byCredits(clean.histograms, 0), shifted: credits, attacked: credits}, nil
	}
	if clean.smoothed == nil {
		return nil, nil
	}
	set := &ordinarySet{scorer: s, rule: s.byRank(clean.smoothed, withoutMargin, 0), failure: s.run.Experiment.Conformal.Eta}
	set.shifted = func(images []int, class int) conformal.Credits { return s.reaching(clean.shifted, images, class) }
	if clean.attacked != nil {
		set.attacked = func(images []int, class int) conformal.Credits {
			return s.reaching(clean.attacked, images, class)
		}
	}
	return set, nil
}

// coverages are the two figures on one split. NaN marks one that does not apply.
func (o *ordinarySet) coverages(parts split.Parts, alpha float64) (worstCase, certified float64, err error) {
	s := o.scorer
	found, err := s.calibrate(o.rule, parts.Calibration, alpha)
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

// overSplits averages the two figures.
func (o *ordinarySet) overSplits(ctx context.Context, splits *split.Repeats, alpha float64) (worstCase, certified float64, err error) {
	var worstCases, certificates []float64
	for parts := range splits.All {
		if worstCase, certified, err = o.coverages(parts, alpha); cmp.Or(err, ctx.Err()) != nil {
			return 0, 0, cmp.Or(err, context.Cause(ctx))
		}
		worstCases, certificates = append(worstCases, worstCase), append(certificates, certified)
	}
	return stat.Mean(worstCases, nil), stat.Mean(certificates, nil), nil
}

// WorstCaseCoverage is the figure of that name for a score that has no row, on
// the run's splits. It takes each image's smoothed score for its true label, as
// it is and with every mean shifted against it; calibration is not the paper's.
func (o *Outcome) WorstCaseCoverage(calibration string, alpha float64, smoothed, shifted []float64) (float64, error) {
	scorer := &Scorer{Method: method.Method{Certificate: method.Smoothed, Calibration: calibration}, run: o.Run, classes: o.Run.Heads.Classes}
	set, err := (&track{scorer, &cleanValues{smoothed: smoothed, shifted: shifted}}).ordinary()
	if err != nil {
		return 0, err
	}
	worstCase, _, err := set.overSplits(context.Background(), o.Splits, alpha)
	return worstCase, err
}
