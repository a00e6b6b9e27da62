package certificate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"colep/conformal"
)

// Thresholds has a value for each class, or one for all. −∞ keeps a label always.
type Thresholds []float64

// Of is one class's.
func (t Thresholds) Of(class int) float64 { return t[min(class, len(t)-1)] }

// Calibrated is what a predictor keeps of one method at one α and radius.
type Calibrated struct {
	Method    Method    `json:"method"`
	Alpha     float64   `json:"alpha"`
	Radius    float64   `json:"radius"`
	Guarantee Guarantee `json:"guarantee"`
	// Classes has each class's threshold. Null keeps the class always.
	Classes []*float64 `json:"classes"`
	// Warnings are those of the method's rows, which every answer repeats.
	Warnings []string `json:"warnings,omitempty"`
}

// Thresholds are the Classes, with −∞ for null.
func (c Calibrated) Thresholds() Thresholds {
	values := make(Thresholds, len(c.Classes))
	for class, value := range c.Classes {
		values[class] = *cmp.Or(value, new(math.Inf(-1)))
	}
	return values
}

// Calibrate finds the thresholds for coverage 1 − alpha from some of the clean images.
func (c *Certifier) Calibrate(clean *Clean, images *Part, alpha float64) (Thresholds, error) {
	return c.thresholds(clean, calibrated, images, alpha)
}

func (c *Certifier) thresholds(clean *Clean, of view, images *Part, alpha float64) (Thresholds, error) {
	found := slices.Repeat(Thresholds{math.Inf(1)}, len(c.Strata(images)))
	for _, way := range images.ways() {
		for class, stratum := range c.Strata(way) {
			credits, candidates, err := c.form.credits(clean, of, stratum.Indices, class)
			if err != nil {
				return nil, err
			}
			level, poisoned := c.form.Level(c.ClassAlpha(class, alpha)), c.Conformal.Poisoned
			if of == smoothed { // which pays for nothing
				level, poisoned = conformal.Level{Alpha: c.ClassAlpha(class, alpha)}, 0
			}
			threshold, err := stratum.threshold(credits, candidates, level, poisoned)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
			found[class] = min(found[class], threshold)
		}
	}
	return found, nil
}

// ClassAlpha is the α that the method owes to one class.
func (c *Certifier) ClassAlpha(class int, alpha float64) float64 {
	if own, ok := c.Conformal.ClassAlpha[c.className(class)]; ok && c.ByClass() {
		return own
	}
	return alpha
}

func (c *Certifier) className(class int) string { return c.Circuits.Knowledge.Classes[class] }

// OwnAlphas says which classes are covered less often than 1 − alpha, at the
// user's wish. It is blank if none is.
func (c *Certifier) OwnAlphas(alpha float64) string {
	var laxer []string
	for class := range c.classes {
		if own := c.ClassAlpha(class, alpha); own > alpha {
			laxer = append(laxer, fmt.Sprintf("%g for %s", own, c.className(class)))
		}
	}
	if laxer == nil {
		return ""
	}
	return fmt.Sprintf("α is not %g for every class: class_alpha makes it %s", alpha, strings.Join(laxer, ", "))
}
