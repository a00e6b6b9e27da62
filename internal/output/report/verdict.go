package report

import (
	"fmt"
	"slices"
	"strings"

	"colep/internal/output/results"
	"colep/internal/run/method"
)

// verdict is the top of the page.
type verdict struct {
	Headline string
	Good     bool
	Findings []string
}

// judge sums up the settings of one α, in which each radius has its clean rows first.
func judge(settings []setting, all *results.Results) verdict {
	var v verdict
	classes := float64(len(all.Run.Classes))
	var usefulRadii []string
	for _, s := range settings {
		best, certified := smallestCertified(s.Rows, func(results.Row) bool { return true })
		switch {
		case s.Input == results.Attacked:
			v.describeAttack(s)
		case !certified:
		case best.SetSize >= classes && classes > 1:
			v.find("At radius %g every certified set holds all %g labels, which says nothing. The warnings under its table give the cause.", s.Radius, classes)
		default:
			usefulRadii = append(usefulRadii, fmt.Sprintf("%.2f at radius %g (%s)", best.SetSize, s.Radius, best.Method))
			v.find("At radius %g the smallest certified sets are those of %s: %.2f labels on average, covering %.1f%% of clean test images (95%% interval %.1f to %.1f).",
				s.Radius, best.Method, best.SetSize, 100*best.Coverage, 100*best.CoverageLow, 100*best.CoverageHigh)
			v.describeKnowledge(s)
		}
	}

	alpha := settings[0].Alpha
	_, certified := smallestCertified(all.Results, func(results.Row) bool { return true })
	ownAlphas := len(all.Diagnostics.Setting.ClassAlpha) > 0
	short := slices.IndexFunc(all.Results, func(row results.Row) bool {
		return row.Guarantee == method.Certified && row.FallsShort() && (!ownAlphas || row.Calibration == method.Marginal)
	})
	switch {
	case !certified:
		v.Headline = "Nothing is certified: no method in this run keeps its coverage under every attack."
	case short >= 0:
		row := all.Results[short]
		v.Headline = fmt.Sprintf("Check this run before relying on it: %s is certified for %s, but covered %.1f%% of the %s test images at radius %g.",
			row.Method, nominal(row.Alpha), 100*row.Coverage, row.Input, row.Radius)
		v.find("A shortfall this large is rare by chance. Are the calibration and test images exchangeable?")
	case usefulRadii == nil:
		v.Headline = fmt.Sprintf("%s coverage is certified, but only by sets that hold every label.", nominal(alpha))
	default:
		v.Good = true
		v.Headline = fmt.Sprintf("%s coverage is certified under ℓ2 attack. Of %g labels, an average set holds %s.", nominal(alpha), classes, strings.Join(usefulRadii, ", "))
	}
	if ownAlphas {
		v.Headline += " Methods calibrated by class owe some classes their own α instead (class_alpha)."
	}
	if rules := all.Diagnostics.Rules; rules != nil && rules.Contradicted > 0 {
		v.find("The data contradicts %d of %d rules. That can make sets larger, and leaves the guarantee intact.", rules.Contradicted, rules.Checked)
	}
	return v
}

func (v *verdict) find(format string, args ...any) {
	v.Findings = append(v.Findings, fmt.Sprintf(format, args...))
}

func (v *verdict) extend(format string, args ...any) {
	v.Findings[len(v.Findings)-1] += " " + fmt.Sprintf(format, args...)
}

func smallestCertified(rows []results.Row, eligible func(results.Row) bool) (best results.Row, found bool) {
	for _, row := range rows {
		if row.Guarantee == method.Certified && eligible(row) && (!found || row.SetSize < best.SetSize) {
			best, found = row, true
		}
	}
	return best, found
}

func (v *verdict) describeKnowledge(s setting) {
	with, reasons := smallestCertified(s.Rows, func(row results.Row) bool { return row.Reasoning != method.None })
	without, plain := smallestCertified(s.Rows, func(row results.Row) bool { return row.Reasoning == method.None })
	switch {
	case !reasons || !plain:
	case with.SetSize < without.SetSize:
		v.extend("Without knowledge, the best certified method (%s) needs %.2f.", without.Method, without.SetSize)
	default:
		v.extend("Knowledge does not help: the best certified method that reasons (%s) needs %.2f.", with.Method, with.SetSize)
	}
}

func (v *verdict) describeAttack(s setting) {
	var lowest *results.Row
	var broken []string
	for _, row := range s.Rows {
		if row.Guarantee == method.Certified && (lowest == nil || row.Coverage < lowest.Coverage) {
			lowest = &row
		}
		if row.FallsShort() {
			broken = append(broken, fmt.Sprintf("%s (%.1f%%)", row.Method, 100*row.Coverage))
		}
	}
	var sentences []string
	if lowest != nil {
		sentences = append(sentences, fmt.Sprintf("The lowest coverage of a certified method was %.1f%% (%s).", 100*lowest.Coverage, lowest.Method))
	}
	if broken == nil {
		sentences = append(sentences, fmt.Sprintf("No method fell clearly below %s.", nominal(s.Alpha)))
	} else {
		sentences = append(sentences, fmt.Sprintf("Clearly below %s: %s.", nominal(s.Alpha), strings.Join(broken, ", ")))
	}
	v.find("PGD attacked %d images at radius %g. %s", s.Rows[0].TestImages, s.Radius, strings.Join(sentences, " "))
}
