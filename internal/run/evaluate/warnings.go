package evaluate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"colep/conformal"
	"colep/internal/device"
	"colep/internal/output/results"
	"colep/internal/run/method"
	"colep/internal/run/runfolder"
	"colep/smoothing"
)

func (t *tally) warnings(row results.Row, split runfolder.Split) []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if t.Calibration == method.Paper {
		warn("the paper's calibration carries no guarantee")
		if row.Coverage < 1-t.alpha-0.0005 { // lower as printed
			warn("at radius %g it covered %.3f of the %s images, below the nominal %g", t.Radius, row.Coverage, row.Input, 1-t.alpha)
		}
	}
	if row.Guarantee == results.Certified && row.FallsShort() && t.OwnAlphas(t.alpha) == "" {
		warn("coverage at radius %g is well below %g; are the calibration and test images exchangeable?", t.Radius, 1-t.alpha)
	}
	if note := t.OwnAlphas(t.alpha); note != "" {
		warn("%s", note)
	}
	if t.layout.TrustsRecordings(t.Method) && row.Guarantee != results.CleanOnly {
		warn("the guarantee trusts that the recordings used σ = %g, new noise for each image and draw, and the same noisy copies as each other", t.layout.Experiment.Smoothing.Sigma)
	}
	if sources := t.layout.NoiseSources(t.Method); sources > 1 {
		warn("its models saw %d different noisy copies on each draw, so it pays for √%d times the radius, which the leaves certificate need not", sources, sources)
	}
	class := slices.Index(t.first, math.Inf(-1))
	switch {
	case class >= 0:
		warn("%s", t.tooFewImages(class, split))
	case row.SetSize == float64(t.classes) && t.classes > 1 && !t.underAttack:
		warn("at radius %g every set holds all labels: %s", t.Radius, t.tooFewDraws(split))
	}
	return warnings
}

// OwnAlphas says which classes are covered less often than 1 − alpha, at the
// user's wish. It is blank if none is.
func (s *Scorer) OwnAlphas(alpha float64) string {
	var laxer []string
	for class, name := range s.layout.Experiment.Classes {
		if own := s.classAlpha(class, alpha); own > alpha {
			laxer = append(laxer, fmt.Sprintf("%g for %s", own, name))
		}
	}
	if laxer == nil {
		return ""
	}
	return fmt.Sprintf("α is not %g for every class: class_alpha makes it %s", alpha, strings.Join(laxer, ", "))
}

func (t *tally) tooFewImages(class int, split runfolder.Split) string {
	alpha := t.classAlpha(class, t.alpha)
	needed := t.Level(alpha).ImagesNeeded()
	if math.IsInf(needed, 1) {
		return fmt.Sprintf("every set holds all labels: α = %g leaves nothing after the %g spent on sampling error", alpha, t.Level(alpha).Spent)
	}
	where := ""
	if t.Certificate == method.RCP1 {
		where = fmt.Sprintf(" at radius %g", t.Radius)
	}
	if t.Calibration == method.PerClass {
		return fmt.Sprintf("%q is in every set: α = %g%s needs %.0f calibration images of each class", t.layout.Experiment.Classes[class], alpha, where, needed)
	}
	return fmt.Sprintf("every set holds all labels: α = %g%s needs %.0f calibration images, and there are %d", alpha, where, needed, len(split.Calibration))
}

// tooFewDraws estimates at how many draws a label that never scores would fall
// below a threshold set by the run's own low smoothed scores.
func (t *tally) tooFewDraws(split runfolder.Split) string {
	const otherwise = "the radius is too large for these models"
	if t.smoothed == nil || t.Guarantee() != results.Certified {
		return otherwise
	}
	thresholds, err := t.thresholds(t.smoothed, split.Calibration, t.alpha, t.Level)
	if err != nil {
		return otherwise
	}
	exp := t.layout.Experiment
	for draws := 2 * exp.Smoothing.Draws; draws <= device.MaxDraws; draws *= 2 {
		low, never := steady(slices.Min(thresholds), draws), steady(0, draws)
		var threshold, value float64
		if t.Certificate == method.Leaves {
			failure := exp.Conformal.Eta / float64(2*max(1, t.bounder.Ends(0)))
			threshold = smoothing.Shift(smoothing.MeanLower(low.Moments.Mean(), draws, failure), -t.rho)
			value = smoothing.MeanUpper(0, draws, failure)
		} else {
			c := certificate(t.Certificate, t.rho, exp.Conformal.Eta, draws)
			threshold, value = c.Calibrate(low), c.Test(never)
		}
		if value < threshold {
			return fmt.Sprintf("%d draws are too few; at least about %d are needed", exp.Smoothing.Draws, draws)
		}
	}
	return otherwise + " and σ, at any number of draws"
}

// steady is the evidence of a score that is the same on every draw.
func steady(score float64, draws int) conformal.Evidence {
	var one smoothing.Moments
	one.Add(score)
	return conformal.Evidence{
		Moments:   smoothing.Moments{Draws: draws, Sum: one.Sum * uint64(draws), Squares: one.Squares * uint64(draws)},
		Histogram: smoothing.Histogram{Edges: []float64{0, score}, Counts: []uint32{0, uint32(draws)}},
	}
}
