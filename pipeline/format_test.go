package pipeline

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"colep/internal/output/results"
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
