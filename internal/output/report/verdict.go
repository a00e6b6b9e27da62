package report

import (
	"fmt"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/results"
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
		best, certified := recommend(s.Rows, all.Run.Recommended)
		switch {
		case s.Input == results.Attacked:
			v.describeAttack(s)
		case !certified:
		case best.SetSize >= classes && classes > 1:
			v.find("At radius %g every set of %s holds all %g labels, which says nothing. The warnings under its table give the cause.", s.Radius, best.Method, classes)
			v.describeSmaller(s, best)
		default:
			usefulRadii = append(usefulRadii, fmt.Sprintf("%.2f at radius %g (%s)", best.SetSize, s.Radius, best.Method))
			v.describeRecommended(s, best)
		}
	}

	alpha := settings[0].Alpha
	_, certified := recommend(all.Results, "")
	// The first warning of a row that lost its guarantee says why.
	var voided []results.Row
	for _, row := range all.Results {
		if row.Guarantee == certificate.NoGuarantee && row.Definition.Guarantee() != certificate.NoGuarantee && len(row.Warnings) > 0 {
			row.Warnings = row.Warnings[:1]
			voided = append(voided, row)
		}
	}
	ownAlphas := len(all.Diagnostics.Setting.ClassAlpha) > 0
	short := slices.IndexFunc(all.Results, func(row results.Row) bool {
		return row.Guarantee == certificate.Certified && row.FallsShort() && (!ownAlphas || !row.ByClass())
	})
	switch {
	case voided != nil && !certified:
		v.Headline = "Nothing is certified: this run's own figures show that an assumption of the guarantee is false."
	case voided != nil:
		v.Headline = "Check this run before relying on it: its own figures take away the guarantee of some methods."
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
	v.Findings = slices.Concat(results.RowWarnings(voided, nil), v.Findings, all.RuleFindings(false), all.AdviceFor("RUN_FOLDER"))
	if all.Diagnostics.Setting.Replayed {
		v.find("Note that %s.", results.ReplayCaveat)
	}
	if poisoned := all.Run.Poisoned; poisoned > 0 && certified {
		v.find("The certified methods pay for up to %d calibration images or labels that were tampered with.", poisoned)
	}
	if tries := all.Run.Tries; tries > 1 && certified {
		v.find("The certificates hold against an attacker who asks %d times about one input. Coverage and set size are those of one answer.", tries)
	}
	return v
}

func (v *verdict) find(format string, args ...any) {
	v.Findings = append(v.Findings, fmt.Sprintf(format, args...))
}

func (v *verdict) extend(format string, args ...any) {
	v.Findings[len(v.Findings)-1] += " " + fmt.Sprintf(format, args...)
}

// recommend is the row of the method that predicting takes or, if that has no guarantee, the first that has.
func recommend(rows []results.Row, method string) (best results.Row, found bool) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row results.Row) bool { return row.Guarantee != certificate.Certified })
	if len(rows) == 0 {
		return best, false
	}
	return rows[max(0, slices.IndexFunc(rows, func(row results.Row) bool { return row.Method == method }))], true
}

func (v *verdict) describeRecommended(s setting, best results.Row) {
	v.find("At radius %g the recommended method is %s: %.2f labels on average, covering %.1f%% of clean test images (95%% interval %.1f to %.1f).",
		s.Radius, best.Method, best.SetSize, 100*best.Coverage, 100*best.CoverageLow, 100*best.CoverageHigh)
	if best.QueryDraws > 0 {
		v.extend("A query takes %s.", results.Counted(best.QueryDraws, "draw"))
	}
	v.describeSmaller(s, best)
}

func (v *verdict) describeSmaller(s setting, best results.Row) {
	smallest := best
	for _, row := range s.Rows {
		if row.Guarantee == certificate.Certified && row.SetSize < min(smallest.SetSize, best.SetSize-0.01) {
			smallest = row
		}
	}
	if smallest.Method != best.Method {
		v.extend("On these images %s kept fewer, %.2f.", smallest.Method, smallest.SetSize)
	}
}

func (v *verdict) describeAttack(s setting) {
	var lowest *results.Row
	var broken []string
	for _, row := range s.Rows {
		if row.Guarantee == certificate.Certified && (lowest == nil || row.Coverage < lowest.Coverage) {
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
	v.find("%d images were attacked at radius %g. %s", s.Rows[0].TestImages, s.Radius, strings.Join(sentences, " "))
}
