package evaluate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/results"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/smoothing"
)

// This file says why sets hold every label, and what would help.

// Foresee lists the methods whose sets must be full, however good the models
// are. It needs no statistics.
func Foresee(run *needs.Run) (warnings []string) {
	calibration := run.Split(0).Calibration
	for _, m := range run.Methods {
		for _, radius := range run.Radii() {
			scorer, err := NewScorer(run, m, radius)
			if err != nil {
				return append(warnings, fmt.Sprintf("%s: %v", m.Name, err))
			}
			for _, alpha := range run.Experiment.Conformal.Alpha {
				if cause := scorer.hopeless(calibration, alpha); cause != "" && !slices.Contains(warnings, m.Name+": "+cause) {
					warnings = append(warnings, m.Name+": "+cause)
				}
			}
		}
	}
	return warnings
}

// hopeless gives a cause that lies in the settings alone, if there is one.
func (s *Scorer) hopeless(calibration []int, alpha float64) string {
	fewest, itsAlpha := math.MaxInt, alpha
	for class, images := range s.byThreshold(calibration) {
		units, own := s.units(images), s.classAlpha(class, alpha)
		if s.Level(own).Rank(units) <= s.poisoned() {
			return s.tooFewImages(class, own, units)
		}
		if units < fewest {
			fewest, itsAlpha = units, own
		}
	}
	if s.classes == 1 || s.Calibration == certificate.Paper || s.separates(1, 0, fewest, itsAlpha) {
		return ""
	}
	outcome := "every set holds all labels"
	if s.Calibration == certificate.PerClass {
		outcome = "some labels are in every set"
	}
	remedy := cmp.Or(s.drawsNeeded(1, 0, fewest, itsAlpha), "no number of draws is enough, so take more calibration images or a smaller radius")
	return fmt.Sprintf("at radius %g %s, even for a perfect model: %s", s.Radius, outcome, remedy)
}

func (s *Scorer) tooFewImages(class int, alpha float64, units int) string {
	level, poisoned := s.Level(alpha), s.poisoned()
	needed := level.ImagesNeeded()
	if math.IsInf(needed, 1) {
		return fmt.Sprintf("every set holds all labels: α = %g leaves nothing after the %g spent on sampling error", alpha, level.Spent)
	}
	setting, things := fmt.Sprintf("α = %g", alpha), "images"
	if s.Reads() == certificate.FirstDraw {
		setting += fmt.Sprintf(" at radius %g", s.Radius)
	}
	if poisoned > 0 {
		setting += fmt.Sprintf(" with %d poisoned", poisoned)
		if needed = (needed + 1) * float64(poisoned+1); needed < math.MaxInt32 {
			needed = float64(sort.Search(int(needed), func(n int) bool { return level.Rank(n) > poisoned }))
		}
	}
	if s.run.Images.Groups != nil {
		things = "groups"
	}
	if s.Calibration == certificate.PerClass {
		return fmt.Sprintf("%q is in every set: %s needs %.0f calibration %s of each class", s.run.Experiment.Classes[class], setting, needed, things)
	}
	return fmt.Sprintf("every set holds all labels: %s needs %.0f calibration %s, and there are %d", setting, needed, things, units)
}

// separates reports whether the certificate drops a label that scores wrong on
// every draw, after calibrating on so many images that score right on every draw.
func (s *Scorer) separates(right, wrong float64, units int, alpha float64) bool {
	if !s.Credited() {
		return s.ranked.Test(steady(wrong, s.draws)) < s.ranked.Calibrate(steady(right, s.draws))
	}
	credits := s.credited.Credits(slices.Repeat([]smoothing.Histogram{steady(right, s.draws).Histogram}, units))
	threshold, err := credits.Threshold([]float64{right}, s.Level(alpha), s.poisoned())
	return err == nil && wrong < threshold
}

// drawsNeeded is blank if no number of draws separates the two scores.
func (s *Scorer) drawsNeeded(right, wrong float64, units int, alpha float64) string {
	more := *s
	enough := func(draws int) bool {
		more.Method = s.ForDraws(draws)
		return more.build(draws) == nil && more.separates(right, wrong, units, alpha)
	}
	if !enough(device.MaxDraws) {
		return ""
	}
	draws := 2 * s.draws
	for draws < device.MaxDraws && !enough(draws) {
		draws *= 2
	}
	return fmt.Sprintf("%d draws are too few; at least about %d are needed", s.draws, min(draws, device.MaxDraws))
}

// steady is the evidence of a score that is the same on every draw.
func steady(score float64, draws int) conformal.Evidence {
	var one smoothing.Moments
	one.Add(score)
	return conformal.Evidence{
		Noiseless: score, FirstDraw: score,
		Moments:   smoothing.Moments{Draws: draws, Sum: one.Sum * uint64(draws), Squares: one.Squares * uint64(draws)},
		Histogram: smoothing.Histogram{Edges: []float64{0, score}, Counts: []uint32{0, uint32(draws)}},
	}
}

// adviseOnFullSets is blank unless some label is in every set of the first split.
func (t *tally) adviseOnFullSets(row results.Row, first split.Parts) string {
	s, found := t.track.scorer, t.thresholds.inSplit(0)
	full := row.SetSize > float64(s.classes)-1e-6 && s.classes > 1
	if row.Input != results.Clean || !full && !slices.Contains(found, math.Inf(-1)) {
		return ""
	}
	if cause := s.hopeless(first.Calibration, t.alpha); cause != "" {
		return cause
	}
	outcome := "every set holds all labels"
	if !full {
		outcome = fmt.Sprintf("%q is in every set of the first split", s.run.Experiment.Classes[slices.Index(found, math.Inf(-1))])
	}
	cause := t.blameModels(first, slices.Index(found, slices.Min(found)))
	if cause == tellsNothingApart {
		return outcome + ": " + cause
	}
	return fmt.Sprintf("at radius %g %s: %s", s.Radius, outcome, cause)
}

const tellsNothingApart = "the model does not tell the classes apart, and no other setting would help"

// blameModels explains one class's low threshold by the scores of the images that set it.
func (t *tally) blameModels(first split.Parts, class int) string {
	s, clean := t.track.scorer, t.track.clean
	images, alpha := s.byThreshold(first.Calibration)[class], s.classAlpha(class, t.alpha)
	var own []float64
	for _, index := range images {
		own = append(own, clean.own[index])
	}
	low, _ := conformal.PoisonedThreshold(own, s.Level(alpha), s.poisoned())
	weakest, units := slices.Min(clean.weakest), s.units(images)
	switch {
	case s.testsHistogram && t.thresholds.inSplit(0).of(class) <= 0, s.ScoresEveryDraw() && low < positiveEdges[0]:
		return fmt.Sprintf("too often the true label scores below %.0g, the lowest score that is told from 0; a higher temperature on the model's outputs mends that", positiveEdges[0])
	case low <= weakest*(1+closeScores):
		return tellsNothingApart
	case s.Calibration != certificate.Paper && !s.separates(low, weakest, units, alpha):
		if remedy := s.drawsNeeded(low, weakest, units, alpha); remedy != "" {
			return remedy
		}
	}
	if s.Radius == 0 || s.Guarantee() == certificate.CleanOnly {
		return "the model tells the classes apart too weakly"
	}
	return "the model tells the classes apart too weakly for this radius; take a smaller one, or a model that was trained with this noise"
}

// closeScores is the relative gap below which two scores share a histogram's bin.
const closeScores = 0.01
