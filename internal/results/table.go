package results

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/gonum/stat"

	"colep/internal/certificate"
)

// Member is a run with its name in a sweep. A lone run's is blank.
type Member struct {
	Name, Dir string
	*Results
}

var seedSuffix = regexp.MustCompile(`(^|-)seed-\d+$`)

// WithoutSeed is the name that a sweep's members share if they differ in seed alone.
func WithoutSeed(name string) string { return seedSuffix.ReplaceAllString(name, "") }

// WriteTable writes the rows for a terminal, and says what each guarantees.
func (r *Results) WriteTable(w io.Writer) error { return WriteTable(w, []Member{{Results: r}}) }

// WriteTable writes one table for all members, averaging those that differ in seed alone.
func WriteTable(w io.Writer, members []Member) error {
	var page strings.Builder
	var rows []Row
	var headings []string
	for _, m := range members {
		rows = append(rows, m.Results.Results...)
		headings = appendNew(headings, m.heading())
	}
	fmt.Fprintf(&page, "%s\n\n", strings.Join(headings, "\n"))
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)
	averaged := writeRows(table, members)
	fmt.Fprintln(table)
	for _, guarantee := range Guarantees(rows) {
		fmt.Fprintf(table, "%s:\t%s\n", guarantee, guarantee.Meaning())
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if averaged {
		page.WriteString("\nFigures are means ± the standard deviation over the seeds.\n")
	}
	if slices.ContainsFunc(rows, func(row Row) bool { return row.WorstCaseCoverage != nil }) {
		fmt.Fprintf(&page, "\nThe last two columns are not about these sets. They say how low an attack could push an ordinary set, calibrated with\n"+
			"no adversary in mind: ignoring sampling error, and with %g%% confidence if the test images are independent.\n", 100*(1-members[0].Run.Gamma))
	}
	for _, note := range joinNotes(members) {
		fmt.Fprintf(&page, "\n%s", note)
	}
	_, err := fmt.Fprintln(w, strings.TrimRight(page.String(), "\n"))
	return err
}

// joinNotes gives a note once if all members have it, and else after the member's name.
func joinNotes(members []Member) (joined []string) {
	notes, holders := make([][]string, len(members)), map[string]int{}
	for i, m := range members {
		notes[i] = slices.Concat(m.RuleFindings(len(members) == 1), m.Notes(), m.AdviceFor(m.Dir))
		for _, note := range notes[i] {
			holders[note]++
		}
	}
	for i, m := range members {
		for _, note := range notes[i] {
			if holders[note] < len(members) {
				note = m.Name + ": " + note
			}
			joined = appendNew(joined, note)
		}
	}
	return joined
}

func (m Member) heading() string {
	parts := []string{Basis(m.Results.Results), fmt.Sprintf("%d split(s)", m.Run.Repeats)}
	if m.Run.Draws > 0 {
		parts = append(parts, fmt.Sprintf("σ = %g, %s", m.Run.Sigma, Counted(m.Run.Draws, "draw")))
	}
	parts = append(parts, m.Run.Allowances()...)
	name := m.Run.Name
	if setting := WithoutSeed(m.Name); setting != "" {
		name += ", " + setting
	}
	return fmt.Sprintf("%s: %s, engine %s", name, strings.Join(parts, ", "), m.Run.Engine)
}

// writeRows reports whether any line is an average.
func writeRows(table io.Writer, members []Member) (averaged bool) {
	named := slices.ContainsFunc(members, func(m Member) bool { return WithoutSeed(m.Name) != "" })
	if named {
		fmt.Fprint(table, "run\t")
	}
	fmt.Fprintln(table, "method\talpha\tradius\tinput\tguarantee\tcoverage\tset size\tordinary set: worst\tlower limit")
	var labels []string
	bySeed := map[string][]Row{}
	for _, m := range members {
		for _, row := range m.Results.Results {
			label := fmt.Sprintf("%s\t%g\t%g\t%s\t%s", row.Method, row.Alpha, row.Radius, row.Input, row.Guarantee)
			if named {
				label = WithoutSeed(m.Name) + "\t" + label
			}
			if bySeed[label] = append(bySeed[label], row); len(bySeed[label]) == 1 {
				labels = append(labels, label)
			}
		}
	}
	for _, label := range labels {
		var figures [4][]float64
		for _, row := range bySeed[label] {
			for i, value := range []*float64{&row.Coverage, &row.SetSize, row.WorstCaseCoverage, row.CertifiedCoverage} {
				if value != nil {
					figures[i] = append(figures[i], *value)
				}
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", label, summary(figures[0]), summary(figures[1]), summary(figures[2]), summary(figures[3]))
		averaged = averaged || len(bySeed[label]) > 1
	}
	return averaged
}

func summary(values []float64) string {
	switch len(values) {
	case 0:
		return "-"
	case 1:
		return fmt.Sprintf("%.3f", values[0])
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	return fmt.Sprintf("%.3f ± %.3f", mean, deviation)
}

// Counted writes a number with its noun: "1 draw", "2 draws".
func Counted(number int, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}

// Basis counts the images that some rows of a run rest on. The first is a clean one.
func Basis(rows []Row) string {
	first := rows[0]
	text := fmt.Sprintf("%d calibration and %d test images", first.CalibrationImages, first.TestImages)
	if first.TestGroups > 0 {
		text += fmt.Sprintf(" in %d and %d groups", first.CalibrationGroups, first.TestGroups)
	}
	var attacked []string
	for _, row := range rows {
		if row.Input == Attacked {
			attacked = appendNew(attacked, strconv.Itoa(row.TestImages))
		}
	}
	if attacked != nil {
		text += fmt.Sprintf(" (%s attacked)", strings.Join(attacked, " or "))
	}
	return text
}

// Guarantees are those that some row has, from the strongest.
func Guarantees(rows []Row) []certificate.Guarantee {
	return slices.DeleteFunc([]certificate.Guarantee{certificate.Certified, certificate.Asymptotic, certificate.CleanOnly, certificate.NoGuarantee}, func(g certificate.Guarantee) bool {
		return !slices.ContainsFunc(rows, func(row Row) bool { return row.Guarantee == g })
	})
}

// Notes are the warnings and the skipped methods, each once.
func (r *Results) Notes() []string {
	var notes []string
	for _, warning := range r.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	for _, warning := range RowWarnings(r.Results, r.Warnings) {
		notes = append(notes, "warning: "+warning)
	}
	for _, skipped := range r.Skipped {
		notes = append(notes, fmt.Sprintf("skipped: %s: %s", skipped.Method, skipped.Reason))
	}
	return notes
}

// RowWarnings gives each warning once, after the methods that have it. It leaves
// out those that have been given already.
func RowWarnings(rows []Row, given []string) []string {
	var warnings []string
	methods := map[string][]string{}
	for _, row := range rows {
		for _, warning := range row.Warnings {
			if !slices.Contains(given, warning) {
				warnings, methods[warning] = appendNew(warnings, warning), appendNew(methods[warning], row.Method)
			}
		}
	}
	for i, warning := range warnings {
		warnings[i] = strings.Join(methods[warning], ", ") + ": " + warning
	}
	return warnings
}

func appendNew(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}
