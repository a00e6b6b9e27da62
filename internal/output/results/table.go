package results

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"colep/internal/run/method"
)

// WriteTable writes the rows for a terminal, and says what each guarantees.
func (r *Results) WriteTable(w io.Writer) error {
	var page strings.Builder
	fmt.Fprintf(&page, "%s: %d images, σ = %g, %d draws, %d split(s), engine %s\n\n",
		r.Run.Name, r.Run.Images, r.Run.Sigma, r.Run.Draws, r.Run.Repeats, r.Run.Engine)
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "method\talpha\tradius\tinput\tguarantee\tcoverage\tset size\tworst case\tcertified")
	for _, row := range r.Results {
		fmt.Fprintf(table, "%s\t%g\t%g\t%s\t%s\t%.3f\t%.3f\t%s\t%s\n", row.Method, row.Alpha, row.Radius, row.Input,
			row.Guarantee, row.Coverage, row.SetSize, rounded(row.WorstCaseCoverage), rounded(row.CertifiedCoverage))
	}
	fmt.Fprintln(table)
	for _, guarantee := range []method.Guarantee{method.Certified, method.Asymptotic, method.CleanOnly, method.NoGuarantee} {
		if slices.ContainsFunc(r.Results, func(row Row) bool { return row.Guarantee == guarantee }) {
			fmt.Fprintf(table, "%s:\t%s\n", guarantee, guarantee.Meaning())
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if slices.ContainsFunc(r.Results, func(row Row) bool { return row.WorstCaseCoverage != nil }) {
		fmt.Fprintf(&page, "\nThe last two columns are about a set calibrated with no adversary in mind: how low an attack can push\n"+
			"its coverage, ignoring sampling error, and with %g%% confidence if the test images are independent\n"+
			"(frames of one object, as in GTSRB, are not).\n", 100*(1-r.Run.Gamma))
	}
	for _, note := range r.Notes() {
		fmt.Fprintf(&page, "\n%s", note)
	}
	_, err := fmt.Fprintln(w, strings.TrimRight(page.String(), "\n"))
	return err
}

// Notes are the rows' warnings and the skipped methods, each once.
func (r *Results) Notes() []string {
	var notes []string
	for _, row := range r.Results {
		for _, warning := range row.Warnings {
			if note := fmt.Sprintf("warning: %s: %s", row.Method, warning); !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	for _, skipped := range r.Skipped {
		notes = append(notes, fmt.Sprintf("skipped: %s: %s", skipped.Method, skipped.Reason))
	}
	return notes
}

func rounded(value *float64) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf("%.3f", *value)
}
