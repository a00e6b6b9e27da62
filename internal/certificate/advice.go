package certificate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"colep/conformal"
	"colep/internal/device"
)

// This file says why sets hold every label, and what would help.

// Hopeless gives a cause that lies in the settings alone, if there is one.
func (c *Certifier) Hopeless(calibration *Part, alpha float64) string {
	for i, way := range calibration.ways() {
		if cause := c.hopeless(way, alpha); cause != "" {
			return cause + [...]string{"", ", as exact copies count as one group"}[i]
		}
	}
	return ""
}

func (c *Certifier) hopeless(calibration *Part, alpha float64) string {
	strata, fewest := c.Strata(calibration), 0
	for class, stratum := range strata {
		own, perfect := c.ClassAlpha(class, alpha), conformal.Ranks(make([]float64, len(stratum.Indices)))
		if threshold, _ := stratum.threshold(perfect, []float64{0}, c.form.Level(own), c.Conformal.Poisoned); threshold < 0 {
			return c.tooFewImages(class, own, stratum)
		}
		if stratum.weight() < strata[fewest].weight() {
			fewest = class
		}
	}
	if alpha = c.ClassAlpha(fewest, alpha); c.classes == 1 || c.form.separates(1, 0, strata[fewest], alpha) {
		return ""
	}
	outcome := "every set holds all labels"
	if c.Calibration == PerClass {
		outcome = "some labels are in every set"
	}
	remedy := cmp.Or(c.drawsNeeded(1, 0, strata[fewest], alpha), "no number of draws is enough, so take more calibration images or a smaller radius")
	return fmt.Sprintf("at radius %g %s, even for a perfect model: %s", c.Radius, outcome, remedy)
}

func (c *Certifier) tooFewImages(class int, alpha float64, images Stratum) string {
	level, poisoned := c.form.Level(alpha), c.Conformal.Poisoned
	needed := level.ImagesNeeded()
	if math.IsInf(needed, 1) {
		return fmt.Sprintf("every set holds all labels: α = %g leaves nothing after the %g spent on sampling error", alpha, level.Spent)
	}
	setting, things := fmt.Sprintf("α = %g", alpha), "images"
	if level.Alpha != alpha {
		setting += fmt.Sprintf(" at radius %g", c.Radius)
	}
	if poisoned > 0 {
		setting += fmt.Sprintf(" with %d poisoned", poisoned)
		poisoned = images.paid(poisoned, level)
		if needed = (needed + 1) * float64(poisoned+1); needed < math.MaxInt32 {
			needed = float64(sort.Search(int(needed), func(n int) bool { return level.Rank(n) > poisoned }))
		}
	}
	if images.groups != nil {
		things = "groups"
	}
	if c.Calibration == PerClass {
		if images.weight() < float64(images.Units()) {
			things = "groups' worth"
		}
		return fmt.Sprintf("%q is in every set: %s needs %.0f calibration %s of each class", c.className(class), setting, needed, things)
	}
	return fmt.Sprintf("every set holds all labels: %s needs %.0f calibration %s, and there are %d", setting, needed, things, images.Units())
}

// drawsNeeded is blank if no number of draws separates the two scores.
func (c *Certifier) drawsNeeded(right, wrong float64, images Stratum, alpha float64) string {
	enough := func(draws int) bool {
		settings := c.Settings
		settings.Draws = draws
		more, err := New(c.ForDraws(draws), settings)
		return err == nil && more.form.separates(right, wrong, images, alpha)
	}
	if !enough(device.MaxDraws) {
		return ""
	}
	draws := 2 * c.Draws
	for draws < device.MaxDraws && !enough(draws) {
		draws *= 2
	}
	return fmt.Sprintf("%d draws are too few; at least about %d are needed", c.Draws, min(draws, device.MaxDraws))
}

// ExplainFullSets is blank unless the thresholds, whose sets have this mean size, keep some label always.
func (c *Certifier) ExplainFullSets(clean *Clean, calibration *Part, alpha float64, found Thresholds, setSize float64) string {
	full, lowest := setSize > float64(c.classes)-1e-6 && c.classes > 1, slices.Index(found, slices.Min(found))
	if !full && !math.IsInf(found[lowest], -1) {
		return ""
	}
	if cause := c.Hopeless(calibration, alpha); cause != "" {
		return cause
	}
	outcome := "every set holds all labels"
	if !full {
		outcome = fmt.Sprintf("%q is in every set of the first split", c.className(lowest))
	}
	cause := c.blameModels(clean, c.Strata(calibration)[lowest], c.ClassAlpha(lowest, alpha), found[lowest])
	if cause == tellsNothingApart {
		return outcome + ": " + cause
	}
	return fmt.Sprintf("at radius %g %s: %s", c.Radius, outcome, cause)
}

const (
	tellsNothingApart = "the model does not tell the classes apart, and no other setting would help"
	// closeScores is the relative gap below which two scores share a histogram's bin.
	closeScores = 0.01
)

// blameModels explains a low threshold by the scores of the images that set it.
func (c *Certifier) blameModels(clean *Clean, images Stratum, alpha, threshold float64) string {
	var own []float64
	for _, index := range images.Indices {
		own = append(own, clean.Own[index])
	}
	slices.Sort(own)
	low, _ := conformal.Ranks(own).Threshold(own, c.form.Level(alpha), c.Conformal.Poisoned)
	weakest := slices.Min(clean.weakest)
	switch {
	case c.kind().countsDraws && threshold <= 0, c.kind().samples == ScoreSums && low < c.grid.Thresholds[0]:
		return fmt.Sprintf("too often the true label scores below %.0g, the lowest score that is told from 0; a higher temperature on the model's outputs mends that", c.grid.Thresholds[0])
	case low <= weakest*(1+closeScores):
		return tellsNothingApart
	case !c.form.separates(low, weakest, images, alpha):
		if remedy := c.drawsNeeded(low, weakest, images, alpha); remedy != "" {
			return remedy
		}
	}
	if c.Radius == 0 || c.Guarantee() == CleanOnly {
		return "the model tells the classes apart too weakly"
	}
	return "the model tells the classes apart too weakly for this radius; take a smaller one, or a model that was trained with this noise"
}
