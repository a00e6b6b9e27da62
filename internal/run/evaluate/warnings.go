package evaluate

import (
	"fmt"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/needs"
)

// judge gives the cell's rows their warnings, and takes away a guarantee that the
// run itself shows to be false.
func (c *cell) judge(first parts, doubts []string, found unlike) []results.Row {
	rows, clean := c.figures(first), c.rows[0]
	void := ""
	if clean.Guarantee() != certificate.NoGuarantee {
		void = found.reason(clean.Method)
	}
	for i, row := range rows {
		// Another tool may have handed in only the images on which it succeeded.
		chosen := row.Input == results.Attacked && c.rows[i].images.Attack.Given()
		if void == "" && row.Guarantee == certificate.Certified && clean.OwnAlphas(row.Alpha) == "" && !chosen && refutes(row) {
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

func (t *tally) warnings(row results.Row, first parts) []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if t.Guarantee() == certificate.NoGuarantee {
		warn("the paper's calibration carries no guarantee")
		if row.Coverage < 1-t.alpha-0.0005 { // lower as printed
			warn("at radius %g it covered %.3f of the %s images, below the nominal %g", t.Radius, row.Coverage, row.Input, 1-t.alpha)
		}
	}
	if note := t.OwnAlphas(t.alpha); note != "" {
		warn("%s", note)
	} else if row.Guarantee == certificate.Certified && row.FallsShort() {
		warn("coverage at radius %g is well below %g; are the calibration and test images exchangeable?", t.Radius, 1-t.alpha)
	}
	if t.run.TrustsRecordings(t.Method) && row.Guarantee != certificate.CleanOnly {
		warn("the guarantee trusts that the recordings used σ = %g, new noise for each image and draw, and the same noisy copies as each other", t.run.Experiment.Smoothing.Sigma)
	}
	if row.Input == results.Attacked && t.run.Replays() {
		warn("%s", results.ReplayCaveat)
	}
	if sources := t.run.NoiseSources(t.Method); sources > 1 {
		warn("its models saw %d different noisy copies on each draw, so it pays for √%d times the radius, which the leaves certificate need not", sources, sources)
	}
	if advice := t.ExplainFullSets(t.clean, first.calibration, t.alpha, t.thresholds.inSplit(0), row.SetSize); advice != "" && row.Input == results.Clean {
		warn("%s", advice)
	}
	return warnings
}

// Foresee lists the methods whose sets must be full, however good the models
// are. It needs no statistics.
func Foresee(run *needs.Run) (warnings []string) {
	calibration := imagesOf(run).Part(run.Split(0).Calibration)
	for _, m := range run.Methods {
		for _, radius := range run.Radii() {
			certifier, err := run.Certifier(m, radius)
			if err != nil {
				return append(warnings, fmt.Sprintf("%s: %v", m.Name, err))
			}
			for _, alpha := range run.Experiment.Conformal.Alpha {
				if cause := certifier.Hopeless(calibration, alpha); cause != "" && !slices.Contains(warnings, m.Name+": "+cause) {
					warnings = append(warnings, m.Name+": "+cause)
				}
			}
		}
	}
	return warnings
}
