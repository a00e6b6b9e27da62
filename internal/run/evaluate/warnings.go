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
	"colep/internal/run/split"
	"colep/smoothing"
)

func (t *tally) warnings(row results.Row, split split.Parts) []string {
	s := t.track.scorer
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if s.Calibration == method.Paper {
		warn("the paper's calibration carries no guarantee")
		if row.Coverage < 1-t.alpha-0.0005 { // lower as printed
			warn("at radius %g it covered %.3f of the %s images, below the nominal %g", s.Radius, row.Coverage, row.Input, 1-t.alpha)
		}
	}
	if row.Guarantee == method.Certified && row.FallsShort() && s.OwnAlphas(t.alpha) == "" {
		warn("coverage at radius %g is well below %g; are the calibration and test images exchangeable?", s.Radius, 1-t.alpha)
	}
	if note := s.OwnAlphas(t.alpha); note != "" {
		warn("%s", note)
	}
	if s.run.TrustsRecordings(s.Method) && row.Guarantee != method.CleanOnly {
		warn("the guarantee trusts that the recordings used σ = %g, new noise for each image and draw, and the same noisy copies as each other", s.run.Experiment.Smoothing.Sigma)
	}
	if sources := s.run.NoiseSources(s.Method); sources > 1 {
		warn("its models saw %d different noisy copies on each draw, so it pays for √%d times the radius, which the leaves certificate need not", sources, sources)
	}
	class := slices.Index(t.first, math.Inf(-1))
	switch {
	case class >= 0:
		warn("%s", t.tooFewImages(class, split))
	case row.SetSize == float64(s.classes) && s.classes > 1 && !t.underAttack:
		warn("at radius %g every set holds all labels: %s", s.Radius, t.tooFewDraws(split))
	}
	return warnings
}

// OwnAlphas says which classes are covered less often than 1 − alpha, at the
// user's wish. It is blank if none is.
func (s *Scorer) OwnAlphas(alpha float64) string {
	var laxer []string
	for class, name := range s.run.Experiment.Classes {
		if own := s.classAlpha(class, alpha); own > alpha {
			laxer = append(laxer, fmt.Sprintf("%g for %s", own, name))
		}
	}
	if laxer == nil {
		return ""
	}
	return fmt.Sprintf("α is not %g for every class: class_alpha makes it %s", alpha, strings.Join(laxer, ", "))
}

func (t *tally) tooFewImages(class int, split split.Parts) string {
	s := t.track.scorer
	alpha := s.classAlpha(class, t.alpha)
	needed := s.Level(alpha).ImagesNeeded()
	if math.IsInf(needed, 1) {
		return fmt.Sprintf("every set holds all labels: α = %g leaves nothing after the %g spent on sampling error", alpha, s.Level(alpha).Spent)
	}
	where := ""
	if s.Reads() == method.FirstDraw {
		where = fmt.Sprintf(" at radius %g", s.Radius)
	}
	if s.Calibration == method.PerClass {
		return fmt.Sprintf("%q is in every set: α = %g%s needs %.0f calibration images of each class", s.run.Experiment.Classes[class], alpha, where, needed)
	}
	return fmt.Sprintf("every set holds all labels: α = %g%s needs %.0f calibration images, and there are %d", alpha, where, needed, len(split.Calibration))
}

// tooFewDraws estimates at how many draws a label that never scores would fall
// below a threshold set by the run's own low smoothed scores.
func (t *tally) tooFewDraws(split split.Parts) string {
	s := t.track.scorer
	const otherwise = "the radius is too large for these models"
	if t.track.clean.smoothed == nil || s.Guarantee() != method.Certified {
		return otherwise
	}
	thresholds, err := t.track.thresholds(t.track.clean.smoothed, split.Calibration, t.alpha, s.Level)
	if err != nil {
		return otherwise
	}
	exp := s.run.Experiment
	for draws := 2 * exp.Smoothing.Draws; draws <= device.MaxDraws; draws *= 2 {
		low, never := steady(slices.Min(thresholds), draws), steady(0, draws)
		if c := s.certificateFor(draws); c.Test(never) < c.Calibrate(low) {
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
