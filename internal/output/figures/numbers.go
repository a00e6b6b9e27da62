package figures

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"colep/internal/results"
)

// writeCSV writes a line per number, at full precision.
func (f *figure) writeCSV(w io.Writer) error {
	records := [][]string{{"data_set", "series", "source", "guarantee", "alpha", "radius", "sigma", "models", "draws", "quantity", "value", "sd", "seeds", "query_draws"}}
	for _, entries := range byPanel(f.entries) {
		for _, e := range entries {
			mean, spread := e.estimate()
			source, sigma, draws, sd, seeds := "measured", results.Number(e.sigma), strconv.Itoa(e.panel.runs[0].Run.Draws), "", strconv.Itoa(len(e.bySeed))
			if len(e.bySeed) > 1 {
				sd = results.Number(spread)
			}
			if e.lender.isBaseline {
				sigma, draws = "0", "0"
			}
			if e.published != "" {
				source, sigma, draws, seeds = "published, under "+e.published, "", "", ""
			}
			queryDraws := ""
			if f.along.isDraws {
				queryDraws = results.Number(e.x)
			}
			alpha := results.Number(e.alpha)
			if e.alpha == 0 {
				alpha = ""
			}
			records = append(records, []string{
				results.Text(e.panel.title), results.Text(e.series), source, results.Text(string(e.guarantee)),
				alpha, results.Number(e.radius), sigma, results.Text(cmp.Or(e.lender.name, e.models)), draws, e.key, results.Number(mean), sd, seeds, queryDraws,
			})
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}

// writeLaTeX writes a table per panel, which needs no package.
func (f *figure) writeLaTeX(w io.Writer) error {
	var out strings.Builder
	for _, entries := range f.shown() {
		title, settings := caption(entries)
		fmt.Fprintf(&out, "\\begin{table}\n\\centering\\scriptsize\\setlength{\\tabcolsep}{3pt}\n\\caption{%s}\n",
			escapeLaTeX(fmt.Sprintf("%s: %s (%s). %s", f.title, title, settings, strings.Join(f.notes, " "))))
		for _, rows := range f.grids(entries) {
			writeTabular(&out, rows)
		}
		out.WriteString("\\end{table}\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// narrowed lets three columns of means and deviations fit an article's width.
var narrowed = strings.NewReplacer(" = ", "=", " ± ", "±")

func writeTabular(out *strings.Builder, rows [][]string) {
	fmt.Fprintf(out, "\\medskip\n\\begin{tabular}{l%s}\n\\hline\n", strings.Repeat("c", len(rows[0])-1))
	for i, row := range rows {
		if len(row) == 1 {
			fmt.Fprintf(out, "\\multicolumn{%d}{l}{\\textbf{%s}} \\\\\n", len(rows[0]), escapeLaTeX(row[0]))
			continue
		}
		var cells []string
		for _, s := range spans(row, i < headerRows) {
			if cell := escapeLaTeX(narrowed.Replace(s.text)); s.count > 1 {
				cells = append(cells, fmt.Sprintf(`\multicolumn{%d}{c}{%s}`, s.count, cell))
			} else {
				cells = append(cells, cell)
			}
		}
		out.WriteString(strings.Join(cells, " & ") + " \\\\\n")
		if i == headerRows-1 || i == len(rows)-1 {
			out.WriteString("\\hline\n")
		}
	}
	out.WriteString("\\end{tabular}\\par\n")
}

// span is a cell that covers count columns.
type span struct {
	text         string
	first, count int
}

// spans lists a row's cells, joining equal neighbours if asked to.
func spans(row []string, joined bool) []span {
	var all []span
	for i, text := range row {
		if joined && i > 1 && text == row[i-1] {
			all[len(all)-1].count++
		} else {
			all = append(all, span{text, i, 1})
		}
	}
	return all
}

// Brackets and stars are braced because \\ would read them as its options.
var latexEscapes = strings.NewReplacer(
	`\`, `\textbackslash{}`, `{`, `\{`, `}`, `\}`, `$`, `\$`, `&`, `\&`, `#`, `\#`, `%`, `\%`, `_`, `\_`,
	`~`, `\textasciitilde{}`, `^`, `\textasciicircum{}`, `<`, `\textless{}`, `>`, `\textgreater{}`, `|`, `\textbar{}`,
	`[`, `{[}`, `]`, `{]}`, `*`, `{*}`, `--`, `-{}-{}`, "`", `\textasciigrave{}`,
	"ℓ", `$\ell$`, "α", `$\alpha$`, "γ", `$\gamma$`, "δ", `$\delta$`, "η", `$\eta$`, "σ", `$\sigma$`, "±", `$\pm$`, "−", `$-$`, "–", `--`,
)

func escapeLaTeX(text string) string { return latexEscapes.Replace(oneLine(text)) }

// oneLine replaces line breaks and whatever else XML and LaTeX cannot hold.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}
