package predict

import (
	"path/filepath"
	"slices"
	"testing"
)

// On any other grid, a query's draws would be rounded to below the threshold that they reach.
func TestQueriesAreRoundedOnTheGridOfTheirThresholds(t *testing.T) {
	for _, format := range []string{"format-2", "format-3"} {
		run, saved, options := filepath.Join("../../pipeline/testdata", format, "run"), t.TempDir(), LoadOptions{Method: "per-class", AllowOtherEngine: true}
		if err := Save(run, saved, options); err != nil {
			t.Fatal(err)
		}
		for _, dir := range []string{run, saved} {
			p, err := Load(dir, options)
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			for _, threshold := range p.calibrated.Thresholds() {
				if grid := p.job.Grid(p.job.Scores[0]); grid != p.setup.Grid || !slices.Contains(grid.Thresholds, threshold) {
					t.Errorf("%s: the threshold %g is no edge of the query's grid", dir, threshold)
				}
			}
		}
	}
}
