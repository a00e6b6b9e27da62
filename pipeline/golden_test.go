package pipeline

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/results"
)

func realData(t *testing.T, path string) string {
	root := os.Getenv("COLEP_TEST_DATA")
	if root == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	return filepath.Join(root, path)
}

// testdata/gtsrb12.json and quorum.json come from a NumPy implementation with other noise and splits.
func TestGTSRBMatchesAnIndependentRun(t *testing.T) {
	got := rows(t, run(t, realData(t, "gtsrb12/experiment.yaml"), "conformal.radii=[0, 0.125, 0.25, 0.5]",
		"conformal.methods=[cp, smoothed-cp, rscp, rscp+, colep, colep-paper, bincp, rcp1, colep-joint, quorum, colep-quorum]"))
	find := func(method string, radius float64) results.Row {
		return got[slices.IndexFunc(got, func(row results.Row) bool { return row.Method == method && row.Radius == radius })]
	}
	var golden []results.Row
	must(t, json.Unmarshal([]byte(read(t, "testdata", "gtsrb12.json")), &golden))
	for _, want := range golden {
		row, sizeTolerance := find(want.Method, want.Radius), 0.08
		if want.Method == "rcp1" {
			sizeTolerance = 0.2
		}
		near := func(what string, got, want *float64, tolerance float64) {
			if want == nil {
				return
			}
			t.Logf("%s at %g: %s %.3f (independently %.3f)", row.Method, row.Radius, what, *got, *want)
			if !(math.Abs(*got-*want) <= tolerance) {
				t.Errorf("%s at %g: %s is %.3f, want %.3f", row.Method, row.Radius, what, *got, *want)
			}
		}
		near("coverage", &row.Coverage, &want.Coverage, 0.015)
		near("set size", &row.SetSize, &want.SetSize, sizeTolerance*want.SetSize)
		near("worst-case coverage", row.WorstCaseCoverage, want.WorstCaseCoverage, 0.015)
		near("certified coverage", row.CertifiedCoverage, want.CertifiedCoverage, 0.015)
	}
	var quorums []results.Row
	must(t, json.Unmarshal([]byte(read(t, "testdata", "quorum.json")), &quorums))
	for _, want := range quorums {
		curve, sizeTolerance := find(want.Method, want.Radius).ByQueryDraws, 0.03
		if want.QueryDraws == 1 && want.Radius == 0.5 {
			sizeTolerance = 0.1
		}
		point := curve[slices.IndexFunc(curve, func(p results.QueryFigures) bool { return p.QueryDraws == want.QueryDraws })]
		t.Logf("%s at %g: %+.3v (independently %g, %g)", want.Method, want.Radius, point, want.Coverage, want.SetSize)
		if !(math.Abs(point.Coverage-want.Coverage) <= 0.01 && math.Abs(point.SetSize/want.SetSize-1) <= sizeTolerance) {
			t.Errorf("%s at %g: %+v, want %g and %g", want.Method, want.Radius, point, want.Coverage, want.SetSize)
		}
	}
	if size := find("colep-joint", 0.25).SetSize; !(size <= 1.13) {
		t.Errorf("colep-joint keeps %.3f labels", size)
	}
	paper := find("colep-paper", 0)
	if t.Logf("colep-paper at 0: coverage %.3f", paper.Coverage); !(math.Abs(paper.Coverage-0.868) <= 0.015) || !strings.Contains(strings.Join(paper.Warnings, " "), "below the nominal") {
		t.Errorf("colep-paper covers %.3f with warnings %q", paper.Coverage, paper.Warnings)
	}
}

func TestCIFARRuns(t *testing.T) {
	for _, row := range rows(t, run(t, realData(t, "cifar10/experiment.yaml"), "data.limit=400", "split.calibration=200", "smoothing.draws=16", "conformal.methods=[cp, rscp]")) {
		if !(row.Coverage > 0.87 && row.SetSize < 1.5) {
			t.Errorf("%s covers %.3f with %.2f labels", row.Method, row.Coverage, row.SetSize)
		}
	}
}
