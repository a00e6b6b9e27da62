package pipeline

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/npz"
)

// markStatistics adds a key to what each statistic depends on. The mark lasts
// as long as the statistic is kept or extended. It returns SERIES/STATISTIC names.
func markStatistics(t *testing.T, dir string) (names []string) {
	for _, path := range blockFiles(t, dir, "*") {
		header, statistics := blockHeader(t, path)
		for name, statistic := range statistics {
			statistic["depends"].(map[string]any)["mark"] = "kept"
			names = append(names, filepath.Base(filepath.Dir(path))+"/"+name)
		}
		replaceArray(t, path, npz.NewEntry("header", encoded(t, header)))
	}
	return names
}

func markedStatistics(t *testing.T, dir string) (names []string) {
	for _, path := range blockFiles(t, dir, "*") {
		_, statistics := blockHeader(t, path)
		for name, statistic := range statistics {
			if statistic["depends"].(map[string]any)["mark"] != nil {
				names = append(names, filepath.Base(filepath.Dir(path))+"/"+name)
			}
		}
	}
	return names
}

func TestAChangeCostsWhatTheTableSaysAndNoMore(t *testing.T) {
	experiment := fixture.Experiment(t)
	base := []string{
		"data.limit=4", "split={calibration: 2}", "smoothing.draws=40", "attack={steps: 1, draws: 1}", "knowledge.circuits.0.share=1", "knowledge.circuits.1.share=1",
		"conformal.methods=[colep, colep-joint, colep-crown, {name: raps, certificate: cas, score: raps}, {name: mixed, reasoning: mixture, certificate: rscp}]",
	}
	original := sampled(t, experiment, base...)
	all := markStatistics(t, original)

	relabelled := filepath.Join(filepath.Dir(experiment), "relabelled.npz")
	pixels, labels := fixture.Data(1)
	for i := range labels {
		labels[i] = (labels[i] + 1) % fixtureClasses
	}
	fixture.WriteData(t, relabelled, fixture.Shape, pixels, labels)

	const (
		nothing   = `^$`
		sums      = `/(leaves|votes|selection|score-)`
		attacks   = `^attack-`
		noisy     = `^attack-\w+-(draws|leaves)-`
		reasoning = `/score-(joint|mixture)-|^attack-(joint|mixture)-`
	)
	for setting, spoiled := range map[string]string{
		"conformal.alpha=0.2":                    nothing,
		"conformal.eta=0.02":                     nothing,
		"conformal.gamma=0.2":                    nothing,
		"conformal.radii=[0.1, 0.2]":             nothing,
		"smoothing.draws=41":                     nothing,
		"smoothing.keep_draws=5":                 nothing,
		"conformal.methods.5=rcp1":               nothing,
		"conformal.methods.3.score=aps":          nothing,
		"knowledge.weight=2":                     reasoning,
		"knowledge.circuits.0.share=3":           reasoning,
		"conformal.raps.free_ranks=2":            `/score-none-raps`,
		"models.0.temperature=2":                 sums + `|/intervals-|` + attacks,
		"smoothing.sigma=0.3":                    sums + `|/draws|` + noisy,
		"smoothing.draws=39":                     `/(leaves|votes|score-)`,
		"attack.steps=2":                         attacks,
		"attack.draws=2":                         noisy,
		"split.calibration=1":                    attacks,
		"data.path=" + relabelled:                `/intervals-|` + attacks,
		"models.0.normalize={mean: 0.5, std: 1}": sums + `|/(draws|noiseless|intervals-)|` + attacks,
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(original)))
		must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Set: append(slices.Clone(base), setting), Device: "cpu", Resample: spoiled != nothing}))
		kept, pattern := markedStatistics(t, dir), regexp.MustCompile(spoiled)
		for _, name := range all {
			if isKept := slices.Contains(kept, name); isKept == pattern.MatchString(name) {
				t.Errorf("after %s, %s is kept: %t", setting, name, isKept)
			}
		}
	}
}

func TestKeptDrawsSpareTheModelsAnotherPass(t *testing.T) {
	const draws = 6
	dir := sampled(t, fixture.Experiment(t), "data.limit=4", "split.calibration=2", "smoothing={sigma: 0.25, draws: 6, keep_draws: 6}", "conformal.methods=[cp]")
	// The models would never give these logits.
	replaceArray(t, blockFiles(t, dir, "clean")[0], npz.NewEntry("draws.values", make([]float32, 4*draws*fixtureLeaves), 4, draws, fixtureLeaves))
	warned := false
	listenToLog(t, func(message string) { warned = warned || strings.Contains(message, "from the kept draws") })
	must(t, Sample(t.Context(), Options{Experiment: dir, Set: []string{"models.0.temperature=2"}, Device: "cpu"}))
	const total = draws * 0x1p40
	for _, sums := range storedRows(t, dir, "clean", "leaves.sums") {
		wantClose(t, "the leaves of zero logits", 1e-6*total, sums, total/3, total/3, total/3, total/2, total/2)
	}
	if !warned {
		t.Error("the sums were rebuilt without a warning")
	}
}
