package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"colep/internal/fixture"
	"colep/internal/results"
)

func methodsAndDraws(t *testing.T, dir string) string {
	all, err := results.Read(filepath.Join(dir, "results.json"))
	must(t, err)
	var names []string
	for _, row := range all.Results {
		names = append(names, row.Method)
	}
	return fmt.Sprint(names, all.Run.Draws)
}

func TestDefaultDrawsSuitTheMethods(t *testing.T) {
	experiment := fixture.Experiment(t)
	for setting, want := range map[string]string{
		"conformal.methods=[]": "[quorum colep-quorum cp] 64", "knowledge=null": "[quorum cp] 64", "conformal.tries=2": "[quorum colep-quorum] 64",
		"conformal.methods=[rcp1, {name: quorum, query_draws: 100}]": "[rcp1 quorum] 100", "conformal.methods=[bincp, default, cp]": "[bincp quorum colep-quorum cp] 1000",
	} {
		dir := run(t, experiment, "smoothing={sigma: 0.25}", "conformal.methods=null", "data.limit=40", "split={calibration: 20}", setting)
		if got := methodsAndDraws(t, dir); got != want {
			t.Errorf("with %s it ran %s", setting, got)
		}
	}
}

// Formats 1 and 2 store no methods for a run that took the seven of their time.
func TestAStoredRunKeepsItsDrawsAndMethods(t *testing.T) {
	experiment, small := fixture.Experiment(t), []string{"data.limit=40", "split={calibration: 20}"}
	dir := t.TempDir()
	must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Set: append(small, "conformal.methods=[comparison]", "smoothing.draws=1100")}))
	manifest := regexp.MustCompile(`"methods": \[[^\]]*\],`).ReplaceAllString(read(t, dir, "manifest.json"), "")
	must(t, os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(manifest), 0o666))
	for _, options := range []Options{{Experiment: dir}, {Experiment: experiment, Out: dir, Set: append(small, "smoothing={sigma: 0.25}", "conformal.methods=null")}} {
		if must(t, Run(t.Context(), options)); methodsAndDraws(t, dir) != "[quorum colep-quorum colep-joint colep bincp rscp+ cp] 1100" {
			t.Errorf("%+v gives %s", options, methodsAndDraws(t, dir))
		}
	}
}
