package figures

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"colep/internal/results"
)

// The names say nothing, since figures go by definitions.
var sweptMethods = map[string]results.Definition{
	"plain":   {Reasoning: "none", Certificate: "none"},
	"other":   {Reasoning: "none", Certificate: "bincp"},
	"mean":    {Reasoning: "none", Certificate: "smoothed"},
	"shifted": {Reasoning: "none", Certificate: "rscp"},
	"control": {Reasoning: "none", Certificate: "rscp", Calibration: "paper"},
	"ruled":   {Reasoning: "mixture", Certificate: "leaves"},
	"printed": {Reasoning: "mixture", Certificate: "leaves", Calibration: "paper"},
}

// sweepMember is one run of a GTSRB sweep. Every coverage is 1 − δ.
func sweepMember(name string, sigma float64, draws int, radii []float64, methods ...string) Run {
	found := &results.Results{
		Run:         results.Run{Name: "gtsrb", Classes: make([]string, 12), Sigma: sigma, Draws: draws, Seed: 1},
		Diagnostics: &results.Diagnostics{Setting: results.Setting{Models: name}},
	}
	for _, radius := range radii {
		for _, method := range methods {
			m := sweptMethods[method]
			m.Calibration = cmp.Or(m.Calibration, "marginal")
			row := results.Row{Method: method, Definition: m, Guarantee: m.Guarantee(), Alpha: 0.1, Radius: radius, Coverage: 1 - radius, SetSize: 2, Input: results.Attacked}
			found.Results = append(found.Results, row)
			if row.Input = results.Clean; m.Noisy() {
				row.WorstCaseCoverage = new(0.5)
			}
			found.Results = append(found.Results, row)
		}
	}
	return Run{Source: "sweep/" + name + "-seed-1", Results: found}
}

func paperSweep(draws int, more ...string) (runs []Run) {
	for _, radius := range []float64{0.125, 0.25, 0.5} {
		methods := append([]string{"other", "printed", "ruled", "control", "mean", "shifted"}, more...)
		runs = append(runs, sweepMember(fmt.Sprint("sigma-", 2*radius), 2*radius, draws, []float64{radius}, methods...))
	}
	return runs
}

func noNoise() Run { return sweepMember("no-noise", 0.25, 1, []float64{0.125, 0.25, 0.5}, "plain") }

// tableOf is the figure's tables, with a line for each row.
func tableOf(f *figure) (lines []string) {
	for _, entries := range f.shown() {
		for _, row := range grid(entries) {
			lines = append(lines, strings.Join(row, "|"))
		}
	}
	return lines
}

func TestTable1HasThePapersRows(t *testing.T) {
	const values = "|0.8750|0.7500|0.5000"
	want := func(standard string) []string {
		return []string{
			"|δ = 0.125, σ = 0.25|δ = 0.25, σ = 0.5|δ = 0.5, σ = 1", "|coverage|coverage|coverage",
			"Standard CP (" + standard + ", clean-only)" + values, "Smoothing CP (mean, clean-only)" + values,
			"COLEP (printed, no guarantee)" + values, "COLEP (ruled, certified)" + values,
			"Standard CP (published)|0.3118|0.0484|0.0028", "Smoothing CP (published)|0.8306|0.7504|0.5478", "COLEP (published)|0.9508|0.9324|0.8804",
		}
	}
	expect(t, tableOf(figureOf(t, "table1", paperSweep(64, "plain")...)), want("plain")...)
	f := figureOf(t, "table1", append([]Run{noNoise()}, paperSweep(64)...)...)
	expect(t, tableOf(f), want("plain on no-noise")...)
	for _, line := range []string{"plain|0.25|0|no-noise|0", "other|0.25|0.5||64"} {
		if lines := columnsOf(t, f, "series", "radius", "sigma", "models", "draws"); !slices.Contains(lines, line) {
			t.Errorf("the CSV lacks %s: %q", line, lines)
		}
	}
}

func TestFigures2And3HaveThePapersBars(t *testing.T) {
	for name, want := range map[string][]string{
		"figure2": {
			"label coverage: RSCP (shifted)", "label coverage: COLEP (ruled)",
			"yes/no answers, Theorem 3 as printed: No rules (control, no guarantee)", "yes/no answers, Theorem 3 as printed: COLEP (printed, no guarantee)",
		},
		"figure3": {
			"Standard CP (plain on no-noise, clean-only)", "RSCP (shifted, asymptotic)", "COLEP (printed, no guarantee)", "COLEP (ruled, certified)",
			"RSCP (published, AutoAttack)", "COLEP (published, AutoAttack)",
		},
	} {
		picture := render(t, figureOf(t, name, append(paperSweep(64), noNoise())...), ".svg")
		if strings.Contains(picture, "(other") || strings.Contains(picture, ">other") {
			t.Errorf("%s shows a method that the paper lacks", name)
		}
		for _, legend := range want {
			var found bool
			if _, picture, found = strings.Cut(picture, ">"+legend+"<"); !found {
				t.Fatalf("in %s, %q is missing or out of order", name, legend)
			}
		}
	}
}

func TestABaselineJoinsOnlyThePanelsThatItFits(t *testing.T) {
	panelsWithIt := func(change func(*results.Results)) []string {
		baseline := noNoise()
		change(baseline.Results)
		lines := columnsOf(t, figureOf(t, "figure3", slices.Concat(paperSweep(64), paperSweep(128), []Run{baseline})...), "series", "quantity", "data_set")
		return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "plain|coverage") })
	}
	const line = "plain|coverage|gtsrb; "
	expect(t, panelsWithIt(func(r *results.Results) { r.Diagnostics.Setting.Knowledge = "unread" }), line+"64 draws", line+"128 draws")
	expect(t, panelsWithIt(func(r *results.Results) { r.Diagnostics.Setting.Attack = "weaker" }), line+"1 draw; weaker")
	expect(t, panelsWithIt(func(r *results.Results) { r.Diagnostics.Setting.Data = "other" }), line+"1 draw; no-noise")
}

func TestTable1OwnsUpToFullSets(t *testing.T) {
	runs := paperSweep(64)
	for i := range runs[2].Results.Results {
		runs[2].Results.Results[i].SetSize = 12
	}
	notes := strings.Join(figureOf(t, "table1", runs...).notes, " ")
	if !strings.Contains(notes, "In gtsrb, ruled covers only by keeping every label at δ = 0.5.") || strings.Contains(notes, "other") || strings.Contains(notes, "0.25") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestAReplayStandsBesideTheRunThatItReplays(t *testing.T) {
	own := sweepMember("mine", 0.5, 64, []float64{0.25}, "other")
	own.Diagnostics.Setting.Replayed, own.Diagnostics.Setting.Knowledge = true, "none"
	f := figureOf(t, "table1", append(paperSweep(64), own)...)
	if table := tableOf(f); !slices.Contains(table, "other on mine (certified)|–|0.7500|–") || !slices.Contains(f.notes, "In mine, "+results.ReplayCaveat+".") {
		t.Errorf("the table is %q, with the notes %q", table, f.notes)
	}
	if alone := figureOf(t, "figure3", own); !slices.Contains(alone.notes, "In gtsrb, "+results.ReplayCaveat+".") {
		t.Errorf("alone, its notes are %q", alone.notes)
	}
}

func TestABaselineSweptOverSeedsAloneKeepsItsOwnRow(t *testing.T) {
	baseline := noNoise()
	baseline.Source = "runs/unsmoothed/seed-1"
	for i := range baseline.Results.Results {
		baseline.Results.Results[i].Coverage = 0.01
	}
	f := figureOf(t, "table1", append(paperSweep(64, "plain"), baseline)...)
	expect(t, tableOf(f)[2:4], "Standard CP (plain, clean-only)|0.8750|0.7500|0.5000", "Standard CP (plain on unsmoothed, clean-only)|0.0100|0.0100|0.0100")
}

func TestLentRowsDoNotDisplaceThePanelsOwn(t *testing.T) {
	strict := sweepMember("strict", 0.5, 64, []float64{0.125}, "other")
	for i := range strict.Results.Results {
		strict.Results.Results[i].Alpha = 0.05
	}
	expect(t, columnsOf(t, figureOf(t, "table1", strict, noNoise()), "series", "alpha"), "other|0.05")

	replay := sweepMember("mine", 0.5, 64, []float64{0.125, 0.25}, "other")
	replay.Diagnostics.Setting.Replayed = true
	f := figureOf(t, "table3", sweepMember("own", 0.5, 64, []float64{0.125}, "other"), replay)
	expect(t, slices.Compact(columnsOf(t, f, "models", "radius")), "|0.125", "mine|0.125")
}
