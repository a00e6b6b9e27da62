package pipeline

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

// tree is every file under dir, hidden ones too, with its contents.
func tree(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[name] = read(t, dir, name)
		}
		return err
	}))
	return found
}

func predictsAt(t *testing.T, dir string) (alpha float64) {
	t.Helper()
	prediction, err := load(t, dir, LoadOptions{AllowOtherEngine: true}).Predict(t.Context(), slices.Repeat([]float32{0, 1, 0}, 25))
	must(t, err)
	return prediction.Alpha
}

func TestARefusalChangesNothing(t *testing.T) {
	experiment, sweep := fixture.Experiment(t), "sweep=[{name: a, seed: 1}, {name: b, seed: 2}]"
	dir := run(t, experiment, quickRun(sweep)...)
	put(t, dir, "b/draws/model-1.npy", "the user's")
	before := tree(t, dir)
	for cause, change := range map[string]string{
		"seed (was 2, now 3)": "sweep=[{name: a, seed: 1}, {name: b, seed: 3}]",
		"absent.onnx":         "sweep=[{name: a, seed: 1}, {name: c, models.0.file: absent.onnx}]",
		"main.onnx gave":      "sweep=[{name: a, seed: 1}, {name: c, models.0.activation: none}]",
		"draws/model-1.npy":   "smoothing.keep_draws=1",
		"holds a sweep":       "sweep=null",
	} {
		options := Options{Experiment: experiment, Out: dir, Device: "cpu", Set: quickRun(sweep, "conformal.alpha=0.2", change)}
		refused(t, Run(t.Context(), options), cause)
		refused(t, Sample(t.Context(), options), cause)
		if !maps.Equal(tree(t, dir), before) {
			t.Fatalf("the refusal of %s changed the folder", change)
		}
	}
	for cause, change := range map[string]string{"draws/model-1.npy": "smoothing.keep_draws=1", "seed (was 2, now 1)": "seed=1"} {
		refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.alpha=0.2", change}}), cause)
		if !maps.Equal(tree(t, dir), before) {
			t.Fatalf("certify's refusal of %s changed the folder", change)
		}
	}
}

func TestCertifiedSettingsLast(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment, quickRun()...)
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.alpha=0.3"}}))
	must(t, Sample(t.Context(), Options{Experiment: dir, Set: []string{"smoothing.draws=5"}}))
	must(t, Run(t.Context(), Options{Experiment: dir}))
	must(t, Certify(t.Context(), Options{Out: dir}))
	if alpha := predictsAt(t, dir); alpha != 0.3 {
		t.Errorf("α went back to %g", alpha)
	}

	logrus.SetLevel(logrus.WarnLevel)
	defer logrus.SetLevel(logrus.ErrorLevel)
	log := test.NewGlobal()
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: quickRun("smoothing.draws=6")}))
	said := slices.ContainsFunc(log.AllEntries(), func(e *logrus.Entry) bool {
		return strings.HasSuffix(e.Message, ": conformal.alpha (was [0.3], now [0.1])")
	})
	if alpha := predictsAt(t, dir); alpha != 0.1 || !said {
		t.Errorf("the experiment file gave α = %g; the change was said: %t", alpha, said)
	}
}

// The earlier releases kept such settings in calibration.json alone.
func TestSettingsCertifiedByAnEarlierReleaseLast(t *testing.T) {
	_, dir := releasedProject(t, "format-1")
	put(t, dir, "manifest.json", strings.Replace(read(t, dir, "manifest.json"), " 0.2\n", " 0.4\n", 1))
	manifest, err := folder.ReadManifest(dir)
	if must(t, err); !slices.Equal(manifest.Experiment.Conformal.Alpha, []float64{0.2}) {
		t.Errorf("α is %v", manifest.Experiment.Conformal.Alpha)
	}
}

func TestAProjectMayBeCopiedAndMoved(t *testing.T) {
	original, shared := filepath.Dir(fixture.Experiment(t)), filepath.Join(filepath.Dir(fixture.Experiment(t)), "concepts.onnx")
	set := quickRun("models.1.file="+shared, "attack={steps: 1, limit: 2}")
	must(t, Run(t.Context(), Options{Experiment: filepath.Join(original, "experiment.yaml"), Out: filepath.Join(original, "runs/a"), Set: set}))
	wantPaths := func(dir, home string) {
		t.Helper()
		manifest, err := folder.ReadManifest(dir)
		must(t, err)
		exp, images := manifest.Experiment, filepath.Join(home, "images.npz")
		got := []string{exp.Data.Path, manifest.Images.Entry.Path, exp.Models[0].File, exp.Models[1].File}
		if want := []string{images, images, filepath.Join(home, "main.onnx"), shared}; !slices.Equal(got, want) {
			t.Errorf("the paths are %v, want %v", got, want)
		}
	}
	alone, home := t.TempDir(), filepath.Join(t.TempDir(), "deeper", "copy")
	must(t, errors.Join(os.CopyFS(alone, os.DirFS(filepath.Join(original, "runs/a"))), os.CopyFS(home, os.DirFS(original))))
	dir := filepath.Join(home, "runs/a")
	wantPaths(alone, original)
	wantPaths(dir, home)

	must(t, os.RemoveAll(original))
	must(t, Sample(t.Context(), Options{Experiment: dir}))
	must(t, Sample(t.Context(), Options{Experiment: filepath.Join(home, "experiment.yaml"), Out: dir, Set: set}))
	wantFinished(t, "after sampling nothing in a moved project", dir, true)
	must(t, Certify(t.Context(), Options{Out: dir}))
	predictsAt(t, dir)
	must(t, Run(t.Context(), Options{Experiment: dir, Set: []string{"smoothing.draws=5"}}))
	must(t, os.Rename(home, original))
	wantPaths(filepath.Join(original, "runs/a"), original)
}

func TestAnEarlierReleasesProjectIsFoundWithoutItsCalibration(t *testing.T) {
	home, dir := releasedProject(t, "format-2")
	must(t, os.Remove(filepath.Join(dir, "calibration.json")))
	manifest, err := folder.ReadManifest(dir)
	if must(t, err); manifest.Experiment.Data.Path != filepath.Join(home, "images.npz") {
		t.Errorf("the images are sought at %s", manifest.Experiment.Data.Path)
	}
}

func TestEditedOutputsAreSetAside(t *testing.T) {
	dir := run(t, fixture.Experiment(t), quickRun("smoothing.keep_draws=1")...)
	edits := []string{"figures/main_table.tex", "results.csv", "report.html", "draws/model-0.npy"}
	for _, name := range edits {
		put(t, dir, name, "my "+name)
	}
	must(t, Run(t.Context(), Options{Experiment: dir, Set: []string{"smoothing.draws=5"}}))
	wantFinished(t, "after edits", dir, true)
	aside := slices.Collect(maps.Values(tree(t, filepath.Join(dir, "set-aside"))))
	for _, name := range edits {
		if !slices.Contains(aside, "my "+name) || len(aside) != len(edits) || read(t, dir, name) == "my "+name {
			t.Errorf("%s was not written again, or is not one of those set aside: %q", name, aside)
		}
	}
}

func TestSlurmSettingsReachNoResult(t *testing.T) {
	const secret = "TOKEN=dummy"
	for name, text := range tree(t, run(t, fixture.Experiment(t), quickRun("slurm.setup=[export "+secret+"]", "smoothing.keep_draws=1")...)) {
		if strings.Contains(text, secret) && name != "manifest.json" {
			t.Errorf("%s holds the set-up lines", name)
		}
	}
}
