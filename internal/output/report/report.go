// Package report writes report.html: one page, with no script and no outside
// file, that says what a run shows and what it does not.
package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/output/figures"
	"colep/internal/results"
	"colep/smoothing"
)

//go:embed *.html style.css
var files embed.FS

// Write renders results that have diagnostics.
func Write(w io.Writer, found *results.Results, samples []Sample) error {
	templates, err := template.New("").Funcs(template.FuncMap{
		"fixed": fixed, "percent": percent, "nominal": nominal, "join": strings.Join, "classInterval": classInterval, "countClasses": countClasses, "basis": results.Basis,
		"minus":    func(a, b float64) float64 { return a - b },
		"signed":   func(value float64) string { return strings.Replace(fmt.Sprintf("%+.4f", value), "-", "−", 1) },
		"along":    func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
		"svg":      func(svg []byte) template.URL { return dataURL("image/svg+xml", svg) },
		"warnings": func(rows []results.Row) []string { return results.RowWarnings(rows, found.Warnings) },
		"margin":   func(standardError float64) float64 { return 1.96 * standardError },
	}).ParseFS(files, "*")
	if err != nil {
		return err
	}
	p := newPage(found, samples)
	if p.Pictures, err = figures.Overview(found); err != nil {
		return err
	}
	return templates.ExecuteTemplate(w, "page.html", p)
}

// page is what the templates read.
type page struct {
	*results.Results
	Rows       []results.Row
	Alpha      float64 // of the parts that show only one
	Verdict    verdict
	Settings   []setting
	ByClass    []setting
	Guarantees []certificate.Guarantee
	Samples    []Sample
	Pictures   []figures.Picture
	// HasOrdinary is whether any row has the figures of Theorem 3.
	HasOrdinary bool
}

// setting is the rows of one α and radius on one kind of input.
type setting struct {
	Alpha, Radius float64
	Input         string
	Rows          []results.Row
}

func newPage(found *results.Results, samples []Sample) page {
	p := page{Results: found, Rows: found.Results, Alpha: results.MainAlpha(found.Results), Samples: samples}
	for _, row := range p.Rows {
		at := slices.IndexFunc(p.Settings, func(s setting) bool { return s.Alpha == row.Alpha && s.Radius == row.Radius && s.Input == row.Input })
		if at < 0 {
			at, p.Settings = len(p.Settings), append(p.Settings, setting{Alpha: row.Alpha, Radius: row.Radius, Input: row.Input})
		}
		p.Settings[at].Rows = append(p.Settings[at].Rows, row)
		p.HasOrdinary = p.HasOrdinary || row.WorstCaseCoverage != nil
	}
	p.ByClass = slices.DeleteFunc(slices.Clone(p.Settings), func(s setting) bool { return s.Alpha != p.Alpha })
	p.Settings = slices.Concat(p.ByClass, slices.DeleteFunc(p.Settings, func(s setting) bool { return s.Alpha == p.Alpha }))
	p.Guarantees = results.Guarantees(p.Rows)
	p.Verdict = judge(p.ByClass, found)
	return p
}

// OtherNorms says which radii in other norms an ℓ2 radius covers.
func (p page) OtherNorms(radius float64) string {
	text := fmt.Sprintf("An ℓ2 radius of %g covers an ℓ1 radius of %g", radius, radius)
	if values := p.Diagnostics.Setting.InputValues; values > 0 {
		// Rounding up would promise too much.
		exact := radius / math.Sqrt(float64(values))
		unit := math.Pow10(int(math.Floor(math.Log10(cmp.Or(exact, 1)))) - 2)
		text += fmt.Sprintf(" and, on these inputs of %d values, an ℓ∞ radius of %.3g", values, math.Floor(exact/unit+1e-9)*unit)
	}
	return text + "."
}

// Owed is the α that a row aims at for a class.
func (p page) Owed(row results.Row, class string) float64 {
	if own, set := p.Diagnostics.Setting.ClassAlpha[class]; set && row.ByClass() {
		return own
	}
	return row.Alpha
}

// fixed prints a float64 or a *float64, and a dash for nil.
func fixed(digits int, value any) string {
	number, known := value.(float64)
	if pointer, _ := value.(*float64); pointer != nil {
		number, known = *pointer, true
	}
	switch {
	case !known:
		return "–"
	case number != 0 && math.Abs(number) < 0.5*math.Pow10(-digits) && digits > 3:
		return strings.ReplaceAll(fmt.Sprintf("%.0e", number), "-", "−")
	}
	return strings.Replace(fmt.Sprintf("%.*f", digits, number), "-", "−", 1)
}

func percent(share *float64) string {
	if share == nil {
		return "–"
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

// nominal is 1 − α as a percentage.
func nominal(alpha float64) string { return fmt.Sprintf("%.6g%%", 100*(1-alpha)) }

// interval is a 95% Clopper–Pearson interval.
type interval struct {
	Low, High float64
	Short     bool // it lies wholly below 1 − α
}

// classInterval is for as many images of the class as an average split tests.
// Counts are rounded outwards.
func classInterval(class results.ClassFigures, alpha float64) interval {
	const tail, slack = 0.025, 1e-9
	images := max(1, int(class.Images))
	covered := *class.Coverage * float64(images)
	low := smoothing.BinomialLower(int(math.Floor(covered+slack)), images, tail)
	high := smoothing.BinomialUpper(int(math.Ceil(covered-slack)), images, tail)
	return interval{low, high, high < 1-alpha}
}
