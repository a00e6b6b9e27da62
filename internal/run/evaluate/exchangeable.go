package evaluate

import (
	"cmp"
	"fmt"
	"slices"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/split"
)

const (
	// voidingTail is the chance, for one score and α, of voiding a true guarantee.
	voidingTail = 0.001
	// mostFalseAlarms bounds that chance over all of a run's scores.
	mostFalseAlarms = 0.004
)

// unlike holds the reason, if any, why guarantees are void. A change in the mix
// of classes voids the marginal ones alone; a change within a class voids all.
type unlike struct{ marginal, all string }

func (u unlike) reason(m certificate.Method) string {
	if !m.ByClass() {
		return cmp.Or(u.marginal, u.all)
	}
	return u.all
}

// checkExchangeability tests a split that chance did not make. It uses scores
// without margins: a robust set's slack would hide what an attack then uses up.
func checkExchangeability(cells []*cell, first parts) (found unlike) {
	var distinct []*tally
	for _, c := range cells {
		t := c.rows[0]
		if !split.Random(t.run.Manifest) && t.Guarantee() != certificate.NoGuarantee && !slices.ContainsFunc(distinct, func(other *tally) bool {
			return other.alpha == t.alpha && other.ByClass() == t.ByClass() && slices.Equal(other.clean.Own, t.clean.Own)
		}) {
			distinct = append(distinct, t)
		}
	}
	for _, t := range distinct {
		reason := t.easierCalibration(first, min(voidingTail, mostFalseAlarms/float64(len(distinct))))
		if !t.ByClass() {
			found.marginal = cmp.Or(found.marginal, reason)
		} else {
			found.all = cmp.Or(found.all, reason)
		}
	}
	return found
}

// easierCalibration gives half of the allowed chance to the misses of all classes
// together, which show a shift that is too slight to see in any one of them.
func (t *tally) easierCalibration(first parts, allowed float64) string {
	calibrating, tested, poisoned := t.Strata(first.calibration), t.Strata(first.test), t.Conformal.Poisoned
	if len(calibrating) > 1 {
		allowed /= 2
	}
	judge := func(images string, allowed float64, misses int, strata ...conformal.Stratum) string {
		tests, expected := 0, 0.0
		for _, stratum := range strata {
			tests, expected = tests+stratum.Tested, expected+float64(stratum.Tested*stratum.Rank)/float64(stratum.Calibrating+1)
		}
		if tail := conformal.MissTail(misses, strata...); tail < allowed {
			return fmt.Sprintf("no guarantee: the calibration %s are easier than the test images, so the two are not exchangeable. "+
				"%d of %d test images score below a mark that about %.0f should, which has a chance of %.1g. "+
				"Calibrate on images that no model was trained on, and split them at random", images, misses, tests, expected, tail)
		}
		return ""
	}
	var strata []conformal.Stratum
	allMisses, ofAClass := 0, ""
	for class := range calibrating {
		scores, tests := t.independentScores(calibrating[class].Indices), t.independentScores(tested[class].Indices)
		rank := conformal.Level{Alpha: t.ClassAlpha(class, t.alpha)}.Rank(len(scores))
		if rank <= poisoned {
			continue
		}
		misses, _ := slices.BinarySearch(tests, scores[rank-poisoned-1])
		stratum := conformal.Stratum{Tested: len(tests), Rank: rank, Calibrating: len(scores)}
		strata, allMisses = append(strata, stratum), allMisses+misses
		if len(calibrating) > 1 && ofAClass == "" {
			ofAClass = judge(fmt.Sprintf("images of %q", t.run.Experiment.Classes[class]), allowed/float64(len(calibrating)), misses, stratum)
		}
	}
	return cmp.Or(judge("images", allowed, allMisses, strata...), ofAClass)
}

// independentScores are the sorted true-label scores of one image of each group.
func (t *tally) independentScores(images []int) (scores []float64) {
	for _, members := range split.Groups(t.run.Manifest, images) {
		scores = append(scores, t.clean.Own[images[members[0]]])
	}
	slices.Sort(scores)
	return scores
}

// refutes reports whether a row covers too seldom for its guarantee to be true.
func refutes(row results.Row) bool {
	calibrating, tested := row.Units()
	rank := min(calibrating, conformal.Level{Alpha: row.Alpha}.Rank(calibrating)+1)
	return conformal.MissTail(int((1-row.Coverage)*float64(tested)), conformal.Stratum{Tested: tested, Rank: rank, Calibrating: calibrating}) < voidingTail/10
}
