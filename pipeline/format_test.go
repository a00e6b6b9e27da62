package pipeline

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"colep/internal/fixture"
	"colep/internal/results"
	"colep/internal/run/folder"
)

// Each folder was written by the first release of its format. Never make one anew.
func TestReleasedRunFoldersOpen(t *testing.T) {
	for _, format := range []string{"format-1"} {
		home := t.TempDir()
		must(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", format))))
		dir := filepath.Join(home, "run")
		prediction, err := load(t, dir, LoadOptions{AllowOtherEngine: true}).Predict(t.Context(), slices.Repeat([]float32{0, 1, 0}, 25))
		if must(t, err); !slices.Equal(prediction.Set, []string{"green"}) {
			t.Errorf("%s predicts %v", format, prediction.Set)
		}

		released := rows(t, dir)
		must(t, os.Remove(filepath.Join(dir, "results.json")))
		must(t, Certify(t.Context(), Options{Out: dir}))
		if !slices.EqualFunc(rows(t, dir), released, sameFigures) {
			t.Errorf("%s now gives:\n%s", format, read(t, dir, "results.csv"))
		}
	}
}

func sameFigures(a, b results.Row) bool {
	near := func(x, y *float64) bool { return x == y || x != nil && y != nil && math.Abs(*x-*y) < 1e-9 }
	return a.Method == b.Method && a.Input == b.Input && a.Guarantee == b.Guarantee &&
		near(&a.Coverage, &b.Coverage) && near(&a.SetSize, &b.SetSize) &&
		near(a.WorstCaseCoverage, b.WorstCaseCoverage) && near(a.CertifiedCoverage, b.CertifiedCoverage)
}

// The folder lacks only its images, which are the first of the fixture's.
func TestAReleasedRunFolderTakesMoreDraws(t *testing.T) {
	home := t.TempDir()
	must(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", "format-1"))))
	pixels, labels := fixture.Data(1)
	fixture.WriteData(t, filepath.Join(home, "images.npz"), fixture.Shape, pixels, labels)
	dir := filepath.Join(home, "run")
	options := Options{Experiment: dir, Out: t.TempDir(), Device: "cpu", Set: []string{
		"data.path=" + filepath.Join(home, "images.npz"), "smoothing.draws=230",
		"models.0.file=" + filepath.Join(home, "main.onnx"), "models.1.file=" + filepath.Join(home, "concepts.onnx"),
	}}
	must(t, Run(t.Context(), options))
	fresh := options.Out
	released, err := folder.ReadManifest(dir)
	must(t, err)
	own, err := folder.ReadManifest(fresh)
	if must(t, err); own.Engine.Instructions != released.Engine.Instructions {
		t.Skipf("the folder is of the engine %s, and this machine's is %s", released.Engine, own.Engine)
	}
	options.Out = dir
	must(t, Sample(t.Context(), options))
	wantFinished(t, "with more draws", dir, false)
	must(t, Certify(t.Context(), Options{Out: dir}))
	wantFinished(t, "after certifying", dir, true)
	sameResults(t, "starting from the released draws", dir, fresh)
}
