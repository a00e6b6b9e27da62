package evaluate

import (
	"fmt"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/split"
)

// judge gives the cell's rows their warnings, and takes away a guarantee that the
// run itself shows to be false.
func (c *cell) judge(first split.Parts, doubts []string, found unlike) []results.Row {
	rows, clean := c.figures(first), c.rows[0]
	s := clean.track.scorer
	void := ""
	if s.Calibration != certificate.Paper {
		void = found.reason(s.Calibration)
	}
	for i, row := range rows {
		// Another tool may have handed in only the images on which it succeeded.
		chosen := row.Input == results.Attacked && c.rows[i].images.Attack.Given()
		if void == "" && row.Guarantee == certificate.Certified && s.OwnAlphas(row.Alpha) == "" && !chosen && refutes(row) {
			void = fmt.Sprintf("no guarantee: at radius %g it covered only %.3f of the %s images, so one of its assumptions is false", row.Radius, row.Coverage, row.Input)
		}
	}
	for i := range rows {
		row := &rows[i]
		row.Warnings = append(c.rows[i].warnings(*row, first), doubts...)
		if void != "" {
			row.Guarantee, row.CertifiedCoverage, row.Warnings = certificate.NoGuarantee, nil, slices.Insert(row.Warnings, 0, void)
		}
	}
	return rows
}

func (t *tally) warnings(row results.Row, first split.Parts) []string {
	s, warnings := t.track.scorer, []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if s.Calibration == certificate.Paper {
		warn("the paper's calibration carries no guarantee")
		if row.Coverage < 1-t.alpha-0.0005 { // lower as printed
			warn("at radius %g it covered %.3f of the %s images, below the nominal %g", s.Radius, row.Coverage, row.Input, 1-t.alpha)
		}
	}
	if note := s.OwnAlphas(t.alpha); note != "" {
		warn("%s", note)
	} else if row.Guarantee == certificate.Certified && row.FallsShort() {
		warn("coverage at radius %g is well below %g; are the calibration and test images exchangeable?", s.Radius, 1-t.alpha)
	}
	if s.run.TrustsRecordings(s.Method) && row.Guarantee != certificate.CleanOnly {
		warn("the guarantee trusts that the recordings used σ = %g, new noise for each image and draw, and the same noisy copies as each other", s.run.Experiment.Smoothing.Sigma)
	}
	if sources := s.run.NoiseSources(s.Method); sources > 1 {
		warn("its models saw %d different noisy copies on each draw, so it pays for √%d times the radius, which the leaves certificate need not", sources, sources)
	}
	if advice := t.adviseOnFullSets(row, first); advice != "" {
		warn("%s", advice)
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
