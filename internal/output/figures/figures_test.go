package figures

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/results"
)

// newRun has colep and colep-paper at the paper's α and radius.
func newRun(seed uint64, attackedCoverage float64, changes ...func(*results.Results)) Run {
	found := &results.Results{
		Run: results.Run{Name: "signs", Classes: make([]string, 12), Images: 100, Sigma: 0.5, Draws: 1000, Seed: seed},
		Diagnostics: &results.Diagnostics{Gains: []results.Gains{
			{Alpha: 0.1, Radius: 0.25, None: 0.5, All: 0.75, Circuits: []results.CircuitGain{{Circuit: "shape", WorstCaseCoverage: 0.375}}},
		}},
	}
	for _, row := range []results.Row{
		{Method: "colep", Guarantee: certificate.Certified, Definition: results.Definition{Calibration: "marginal"}, WorstCaseCoverage: new(0.75), CertifiedCoverage: new(0.6)},
		{Method: "colep-paper", Guarantee: certificate.NoGuarantee, Definition: results.Definition{Calibration: "paper"}, WorstCaseCoverage: new(0.88)},
	} {
		row.Alpha, row.Radius, row.Input, row.Coverage, row.SetSize, row.Certificate = 0.1, 0.25, results.Clean, 0.99, 2, "leaves"
		found.Results = append(found.Results, row)
		row.Input, row.Coverage, row.WorstCaseCoverage, row.CertifiedCoverage = results.Attacked, attackedCoverage, nil, nil
		found.Results = append(found.Results, row)
	}
	for _, change := range changes {
		change(found)
	}
	return Run{Source: fmt.Sprint("run", seed), Results: found}
}

func figureOf(t *testing.T, name string, runs ...Run) *figure {
	t.Helper()
	panels, err := join(runs)
	if err != nil {
		t.Fatal(err)
	}
	f, _ := recipes[slices.IndexFunc(recipes, func(r recipe) bool { return r.name == name })].make(panels)
	return f
}

func render(t *testing.T, f *figure, extension string) string {
	t.Helper()
	var out bytes.Buffer
	if err := formats[extension](f, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// columnsOf joins some columns of each line of the figure's CSV.
func columnsOf(t *testing.T, f *figure, names ...string) []string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(render(t, f, ".csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, record := range records[1:] {
		var cells []string
		for _, name := range names {
			cells = append(cells, record[slices.Index(records[0], name)])
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return lines
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestSeedsAreAveragedOnceEach(t *testing.T) {
	retrained := func(r *results.Results) { r.Diagnostics.Setting.Models = "other" }
	f := figureOf(t, "table1", newRun(1, 0.90), newRun(2, 0.92), newRun(3, 0.97, retrained), newRun(1, 0.90))
	expect(t, columnsOf(t, f, "series", "seeds"), "colep|3", "colep-paper|3")
	for name, want := range map[string]float64{"value": 0.93, "sd": math.Sqrt(0.0013)} {
		if got, _ := strconv.ParseFloat(columnsOf(t, f, name)[0], 64); !(math.Abs(got-want) < 1e-12) {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	if text := render(t, f, ".tex"); !strings.Contains(text, `colep-paper (no guarantee) & 0.9300$\pm$0.0361 \\`) {
		t.Errorf("the LaTeX is %s", text)
	}
}

func TestOtherSettingsAreKeptApart(t *testing.T) {
	for name, change := range map[string]func(*results.Results){
		"name":      func(r *results.Results) { r.Run.Name = "animals" },
		"draws":     func(r *results.Results) { r.Run.Draws = 10 },
		"sigma":     func(r *results.Results) { r.Run.Sigma = 1 },
		"eta":       func(r *results.Results) { r.Run.Eta = 0.02 },
		"tries":     func(r *results.Results) { r.Run.Tries = 10 },
		"split":     func(r *results.Results) { r.Results[0].CalibrationImages = 7 },
		"data":      func(r *results.Results) { r.Diagnostics.Setting.Data = "other" },
		"knowledge": func(r *results.Results) { r.Diagnostics.Setting.Knowledge = "other" },
		"attack":    func(r *results.Results) { r.Diagnostics.Setting.Attack = "other" },
		"models":    func(r *results.Results) { r.Diagnostics.Setting.Models, r.Run.Seed = "other", 1 },
	} {
		for _, figureName := range []string{"table1", "table3"} {
			f := figureOf(t, figureName, newRun(1, 0.5), newRun(2, 0.75, change))
			if got := columnsOf(t, f, "series", "value"); !slices.Contains(got, "colep|0.5") || !slices.Contains(got, "colep|0.75") {
				t.Errorf("%s with another %s: %q", figureName, name, got)
			}
			if labels := columnsOf(t, f, "data_set", "sigma", "models"); len(slices.Compact(labels)) != 2 {
				t.Errorf("%s with another %s does not say which is which: %q", figureName, name, labels)
			}
		}
	}
}

func TestCaptionsNameOnlyTheNoiseThatWasDrawn(t *testing.T) {
	for draws, want := range map[int][]bool{0: {false, false}, 1: {true, true}} {
		picture := render(t, figureOf(t, "figure2", newRun(1, 0.9, func(r *results.Results) { r.Run.Draws = draws })), ".svg")
		if got := []bool{strings.Contains(picture, "σ = 0.5"), strings.Contains(picture, "1 draw; ")}; !slices.Equal(got, want) {
			t.Errorf("with %d draws, whether σ and the draws are named is %v", draws, got)
		}
	}
}

func TestUnjoinableRunsAreRefused(t *testing.T) {
	for want, other := range map[string]Run{
		"both have seed 1":  newRun(1, 0.75),
		"different methods": newRun(2, 0.75, func(r *results.Results) { r.Results[0].Score, r.Results[1].Score = "aps", "aps" }),
		"has no results":    newRun(2, 0.75, func(r *results.Results) { r.Results = nil }),
	} {
		if _, err := Write(t.Context(), t.TempDir(), []Run{newRun(1, 0.5), other}, 1); !errors.Is(err, ErrUnjoinable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFigures2And5(t *testing.T) {
	expect(t, columnsOf(t, figureOf(t, "figure2", newRun(1, 0.5)), "series", "quantity", "value"),
		"colep|worst_case_coverage|0.75", "colep|certified_coverage|0.6", "colep-paper|theorem3_as_printed|0.88")
	expect(t, columnsOf(t, figureOf(t, "figure5", newRun(1, 0.5)), "series", "value"), "shape alone|-0.125", "all circuits|0.25")
}

func TestPublishedValuesNeedThePapersSetting(t *testing.T) {
	published := func(name string, changes ...func(*results.Results)) []string {
		lines := columnsOf(t, figureOf(t, name, newRun(1, 0.5, changes...)), "source", "series", "value")
		return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "measured") })
	}
	gtsrb := func(r *results.Results) { r.Diagnostics.Setting.DataFormat = "gtsrb" }
	cifar := func(r *results.Results) { r.Run.Name, r.Run.Classes = "CIFAR-10 small", make([]string, 10) }
	const attack, auto = "published, under attack|", "published, under AutoAttack|"
	expect(t, published("table1", gtsrb), attack+"Standard CP|0.0484", attack+"Smoothing CP|0.7504", attack+"COLEP|0.9324")
	expect(t, published("figure3", cifar), auto+"RSCP|0.91", auto+"COLEP|0.923", auto+"RSCP|3.56", auto+"COLEP|2.55")
	expect(t, published("table1", cifar))
	expect(t, published("table1"))
	expect(t, published("table3", gtsrb, func(r *results.Results) { r.Run.Classes = make([]string, 43) }))
	expect(t, published("table3", gtsrb, func(r *results.Results) { r.Results[1].Alpha, r.Results[3].Radius = 0.2, 0.5 }))
}

func TestWhatCannotBeDrawnIsSkippedAndRemoved(t *testing.T) {
	dir := t.TempDir()
	if summary, err := Write(t.Context(), dir, []Run{newRun(1, 0.5)}, 2); err != nil || len(summary.Drawn) != 6 {
		t.Fatal(summary, err)
	}
	summary, err := Write(t.Context(), dir, []Run{newRun(1, 0.5, func(r *results.Results) { r.Results, r.Diagnostics = r.Results[:1], nil })}, 2)
	if err != nil || len(summary.Skipped) != 7 || !slices.Contains(summary.Skipped, "table1 for signs: the experiment has no attack") {
		t.Fatal(summary, err)
	}
	all, _ := os.ReadDir(dir)
	if kept, _ := filepath.Glob(filepath.Join(dir, "figure2.*")); len(kept) != len(formats) || len(all) != 2*len(kept)+1 { // the main table, and the receipts
		t.Errorf("the folder holds %v", all)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const name, method = "=cmd|<script>é", "[a_b & 50%] \\input{x}$#^~\x01\n猫🐈"
	run := newRun(1, 0.5, func(r *results.Results) { r.Run.Name, r.Results[1].Method = name, method })
	for _, figureName := range []string{"table1", "figure3"} {
		f := figureOf(t, figureName, run)
		expect(t, columnsOf(t, f, "data_set", "series")[:1], "'"+name+"|"+method)

		latex := render(t, f, ".tex")
		for _, want := range []string{
			`=cmd\textbar{}\textless{}script\textgreater{}é`,
			`{[}a\_b \& 50\%{]} \textbackslash{}input\{x\}\$\#\textasciicircum{}\textasciitilde{}  猫🐈`,
		} {
			if !strings.Contains(latex, want) {
				t.Errorf("%s lacks %s", latex, want)
			}
		}

		var texts []string
		for decoder := xml.NewDecoder(strings.NewReader(render(t, f, ".svg"))); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			if text, ok := token.(xml.CharData); ok {
				texts = append(texts, string(text))
			}
		}
		if !slices.Contains(texts, name) || !slices.Contains(texts, oneLine(method)+" (certified)") {
			t.Errorf("the SVG's texts are %q", texts)
		}

		if _, err := png.Decode(strings.NewReader(render(t, f, ".png"))); err != nil || !strings.HasPrefix(render(t, f, ".pdf"), "%PDF-") {
			t.Errorf("the PNG or the PDF is damaged: %v", err)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	for dir := b.TempDir(); b.Loop(); {
		if _, err := Write(b.Context(), dir, []Run{newRun(1, 0.5)}, 1); err != nil {
			b.Fatal(err)
		}
	}
}
