package figures

import (
	"slices"
	"strings"
	"testing"

	"colep/internal/results"
)

func TestMainTable(t *testing.T) {
	counted := func(r *results.Results) {
		r.Results = r.Results[:2]
		r.Results[0].CalibrationImages, r.Results[0].TestImages, r.Results[1].TestImages = 30, 60, 20
	}
	latex := render(t, figureOf(t, "main_table", newRun(1, 0.90, counted), newRun(2, 0.92, counted)), ".tex")
	for _, want := range []string{
		"30 calibration and 60 test images (20 attacked)", `& \multicolumn{2}{c}{clean} & \multicolumn{2}{c}{attacked} \\`,
		`\multicolumn{5}{l}{\textbf{$\delta$ = 0.25, $\sigma$ = 0.5}} \\` + "\n" +
			`colep (certified) & 0.990$\pm$0.000 & 2.000$\pm$0.000 & 0.910$\pm$0.014 & 2.000$\pm$0.000 \\`,
	} {
		if !strings.Contains(latex, want) {
			t.Errorf("%s lacks %s", latex, want)
		}
	}
}

func TestMembersKeepTheirNames(t *testing.T) {
	member := func(source string, seed uint64, models, knowledge string) Run {
		run := newRun(seed, 0.5, func(r *results.Results) {
			r.Results, r.Diagnostics.Setting.Models, r.Diagnostics.Setting.Knowledge = r.Results[:2], models, knowledge
		})
		run.Source = source
		return run
	}
	lines := func(runs ...Run) []string {
		return columnsOf(t, figureOf(t, "table1", runs...), "data_set", "models", "seeds")
	}
	expect(t, lines(member("s/big-seed-1", 1, "a", ""), member("s/big-seed-2", 2, "b", ""), member("s/small-seed-1", 1, "c", "")), "signs|big|2", "signs|small|1")
	expect(t, lines(member("big/out", 1, "a", ""), member("small/out", 1, "b", "")), "signs|models a|1", "signs|models b|1")
	expect(t, lines(member("s/light", 1, "", "a"), member("s/heavy", 1, "", "b")), "signs; light||1", "signs; heavy||1")
	expect(t, lines(member("light/out", 1, "", "a"), member("heavy/out", 1, "", "b")), "signs; knowledge a||1", "signs; knowledge b||1")
}

func TestCurves(t *testing.T) {
	run := func(seed uint64, sigma float64, accuracies ...float64) Run {
		return newRun(seed, 0.5, func(r *results.Results) {
			r.Run.Sigma, r.Diagnostics.CertifiedAccuracy = sigma, &results.CertifiedAccuracy{Step: sigma / 2, Accuracies: accuracies}
			leaves := r.Results[0]
			leaves.Radius, leaves.SetSize = sigma/2, 16*sigma
			quorum := leaves
			quorum.Method, quorum.Certificate, quorum.QueryDraws, quorum.SetSize = "quorum", "quorum", 32, 1
			quorum.ByQueryDraws = []results.QueryFigures{{QueryDraws: 1, SetSize: 1.5}, {QueryDraws: 32, SetSize: 1}}
			r.Results = []results.Row{leaves, quorum}
		})
	}
	runs := []Run{run(1, 0.5, 1, 0), run(2, 0.5, 0.5, 0.5, 0.25, 0), run(1, 1, 0.5, 0)}
	for name, want := range map[string][]string{
		"size_by_radius":     {"colep|0.25||8", "quorum|0.25||1", "colep|0.5||16", "quorum|0.5||1"},
		"size_by_draws":      {"colep|0.25|1000|8", "quorum|0.25|1|1.5", "quorum|0.25|32|1", "colep|0.5|1000|16", "quorum|0.5|1|1.5", "quorum|0.5|32|1"},
		"certified_accuracy": {"σ = 0.5|0||0.75", "σ = 1|0||0.5", "σ = 0.5|0.25||0.25", "σ = 0.5|0.5||0.125", "σ = 1|0.5||0", "σ = 0.5|0.75||0"},
	} {
		f := figureOf(t, name, runs...)
		expect(t, columnsOf(t, f, "series", "radius", "query_draws", "value"), want...)
		for extension := range formats {
			render(t, f, extension)
		}
	}
}

func TestPicturesHaveNoNumberAndNameNoOtherData(t *testing.T) {
	for _, recipe := range recipes {
		f := figureOf(t, recipe.name, newRun(1, 0.5))
		if slices.ContainsFunc([]string{"Figure ", "Table ", "GTSRB"}, func(word string) bool { return strings.Contains(f.title+strings.Join(f.notes, ""), word) }) {
			t.Errorf("%s says %q and %q", f.name, f.title, f.notes)
		}
	}
}

func TestTicksAreRound(t *testing.T) {
	for want, ends := range map[string][2]float64{"0 0.5 1 1.5 2 2.5": {0, 2.6}, "−0.04 −0.02 0 0.02": {-0.055, 0.03}, "1.1 1.2 1.3 1.4": {1.03, 1.44}} {
		var labels []string
		for _, tick := range majorTicks(ends[0], ends[1]) {
			labels = append(labels, tick.Label)
		}
		expect(t, labels, strings.Fields(want)...)
	}
}
