package pipeline

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/receipt"
	"colep/internal/run/folder"
)

// quickRun draws few figures, which are most of the work at this size.
func quickRun(settings ...string) []string {
	return append([]string{"smoothing.draws=4", "conformal.methods=[cp]", "knowledge=null", "split.repeats=1"}, settings...)
}

func put(t *testing.T, dir, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
}

// wantFinished asks both readers of outputs.
func wantFinished(t *testing.T, when, dir string, want bool) {
	t.Helper()
	_, resultsErr := ReadResults(dir)
	predictor, loadErr := Load(dir, LoadOptions{Device: "cpu", AllowOtherEngine: true})
	if loadErr == nil {
		must(t, predictor.Close())
	}
	for _, err := range []error{resultsErr, loadErr} {
		if want && err != nil || !want && (!errors.Is(err, folder.ErrUnfinished) || !errors.Is(err, ErrBadInput)) {
			t.Errorf("%s: want finished %t, got %v", when, want, err)
		}
	}
}

func TestARunKeepsAUsersFiles(t *testing.T) {
	experiment := fixture.Experiment(t)
	const mine = `{"format": 1, "name": "mine"}`
	for _, name := range []string{
		"manifest.json", "sweep.json", "results.csv", "results.json", "calibration.json", "sets.csv", "radii.tsv", "report.html",
		"draws/model-1.npy", "draws/model-0.npy.origin.json", "figures",
	} {
		dir := t.TempDir()
		put(t, dir, name, mine)
		err := Run(t.Context(), Options{Experiment: experiment, Out: dir, Device: "cpu", Set: quickRun("smoothing.keep_draws=2")})
		if refused(t, err, "did not write", name); read(t, dir, name) != mine {
			t.Errorf("%s was replaced", name)
		}
		if left, _ := os.ReadDir(dir); len(left) > 1 {
			t.Errorf("the refusal of %s came after the work: %v", name, left)
		}
	}

	dir := t.TempDir()
	put(t, dir, "figures/table1.tex", mine)
	put(t, dir, "figures/main_table.tex", mine)
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Device: "cpu", Set: quickRun()}))
	if wantFinished(t, "among a user's figures", dir, true); read(t, dir, "figures/table1.tex") != mine || read(t, dir, "figures/main_table.tex") != mine {
		t.Error("the user's work was lost")
	}
}

func TestKeptDrawsDoNotReplaceARecordingInUse(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment, quickRun("smoothing.keep_draws=4")...)
	path := filepath.Join(dir, "draws", "model-1.npy")
	before := read(t, path)
	swapped := "models=[{recorded: " + path + ", outputs: [warm, cold]}, {file: " + filepath.Join(filepath.Dir(experiment), "main.onnx") + ", outputs: classes}]"
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Device: "cpu", Resample: true, Set: quickRun("smoothing.keep_draws=4", swapped)}), "which this experiment reads")
	if read(t, path) != before {
		t.Error("the recording was replaced")
	}
}

func TestOutputsGoWithTheFoldersExperiment(t *testing.T) {
	experiment := fixture.Experiment(t)
	for _, withReceipts := range []bool{true, false} {
		for _, change := range []string{"conformal.alpha=0.3", "smoothing.sigma=0.5"} {
			original, dir := run(t, experiment, quickRun()...), t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(original)))
			if !withReceipts {
				must(t, os.RemoveAll(filepath.Join(dir, receipt.Folder)))
			}
			before, _ := os.Stat(filepath.Join(dir, "manifest.json"))
			must(t, Sample(t.Context(), Options{Experiment: dir, Device: "cpu"}))
			must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Device: "cpu", Set: quickRun()}))
			if after, _ := os.Stat(filepath.Join(dir, "manifest.json")); !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
				t.Error("an unchanged manifest was written again")
			}
			wantFinished(t, "in a copy", dir, true)

			must(t, Sample(t.Context(), Options{Experiment: dir, Device: "cpu", Set: []string{"smoothing.draws=5"}}))
			if _, err := ReadResults(dir); !errors.Is(err, folder.ErrUnfinished) || predictsAt(t, dir) != 0.1 {
				t.Errorf("with more draws, the predictor stays up and the results are outdated, but got %v", err)
			}

			must(t, Sample(t.Context(), Options{Experiment: dir, Device: "cpu", Resample: true, Set: []string{change}}))
			wantFinished(t, "after "+change, dir, false)
			if change != "conformal.alpha=0.3" && !withReceipts {
				must(t, os.RemoveAll(filepath.Join(dir, receipt.Folder)))
				wantFinished(t, "by the settings alone, after "+change, dir, false)
			}
			must(t, Certify(t.Context(), Options{Out: dir}))
			wantFinished(t, "after certifying", dir, true)
		}
	}
}

func TestOutputsOfTwoSettingsAreUnfinished(t *testing.T) {
	dir := run(t, fixture.Experiment(t), quickRun()...)
	earlier := map[string]string{}
	for _, name := range []string{"results.csv", "sets.csv", "report.html", "calibration.json", "results.json"} {
		earlier[name] = read(t, dir, name)
	}
	for name, text := range earlier {
		must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.alpha=0.2"}}))
		put(t, dir, name, text)
		wantFinished(t, "with an earlier "+name, dir, false)
	}
	must(t, os.Truncate(filepath.Join(dir, "calibration.json"), 100))
	must(t, Certify(t.Context(), Options{Out: dir}))
	must(t, os.Remove(filepath.Join(dir, "sets.csv")))
	wantFinished(t, "without sets.csv", dir, true)
}

func TestARunDoesNotCertifyAnothersExperiment(t *testing.T) {
	experiment, dir := fixture.Experiment(t), t.TempDir()
	must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Device: "cpu", Set: quickRun()}))
	first, err := folder.ReadManifest(dir)
	must(t, err)
	must(t, Run(t.Context(), Options{Experiment: dir, Device: "cpu", Set: []string{"conformal.alpha=0.2"}}))
	done, err := certify(t.Context(), dir, first, Options{})
	must(t, err)
	refused(t, done.publish(t.Context(), ""), "another command")
	if wantFinished(t, "after the second run", dir, true); rows(t, dir)[0].Alpha != 0.2 {
		t.Error("the first run replaced the second's results")
	}
}

func TestASweepThatWasCutShortIsUnfinished(t *testing.T) {
	experiment, set := fixture.Experiment(t), quickRun("sweep.seeds=[1, 2]")
	dir := run(t, experiment, set...)
	members, err := folder.Runs(dir)
	must(t, err)
	for alpha, command := range map[string]func(context.Context, Options) error{"0.2": Certify, "0.3": Run} {
		// As if the command were killed before it changed its second run.
		untouched := t.TempDir()
		must(t, os.CopyFS(untouched, os.DirFS(members[1])))
		options := Options{Experiment: dir, Out: dir, Device: "cpu", Set: []string{"conformal.alpha=" + alpha}}
		must(t, command(t.Context(), options))
		must(t, errors.Join(os.RemoveAll(members[1]), os.CopyFS(members[1], os.DirFS(untouched))))
		refused(t, folder.CheckSweep(dir, members), "seed-1 and seed-2 are from different commands")
		must(t, command(t.Context(), options))
		must(t, folder.CheckSweep(dir, members))
	}
	must(t, Certify(t.Context(), Options{Out: members[1], Set: []string{"conformal.alpha=0.4"}}))
	must(t, folder.CheckSweep(dir, members))

	elsewhere := t.TempDir()
	var table strings.Builder
	must(t, Run(t.Context(), Options{Experiment: dir, Out: elsewhere, Device: "cpu", Table: &table, Set: []string{"conformal.alpha=0.4"}}))
	if strings.Count(table.String(), "\ncp ") != 1 {
		t.Errorf("the seeds do not share a row:\n%s", &table)
	}
	if copies, err := folder.Runs(elsewhere); err != nil || !slices.Equal(copies, []string{filepath.Join(elsewhere, "seed-1"), filepath.Join(elsewhere, "seed-2")}) {
		t.Errorf("a sweep that was repeated elsewhere has the runs %v: %v", copies, err)
	}
}

func TestWorkThatIgnoresItsContextIsAbandoned(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	_, err := abandonable(ctx, func() (int, error) {
		stop()
		<-t.Context().Done()
		return 0, nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
