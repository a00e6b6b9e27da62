package pipeline

import (
	"testing"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

func TestAChosenSigmaIsStoredWithItsImages(t *testing.T) {
	experiment, auto := fixture.Experiment(t), []string{"smoothing={sigma: auto, draws: 32}", "conformal.methods=[quorum]", "split={tuning: 40, calibration: 50}"}
	dir := run(t, experiment, auto...)
	stored, err := folder.ReadManifest(dir)
	if must(t, err); !(stored.Experiment.Smoothing.Sigma > 0.03 && stored.Experiment.Smoothing.Sigma < 1) {
		t.Errorf("σ is %g", stored.Experiment.Smoothing.Sigma)
	}
	// Choosing again, for more draws, could give another σ and so void what is stored.
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: append(auto, "smoothing.draws=64", "conformal.radii=[0.2]")}))
	refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.tuning=0"}}), "tuned on 40 of")
	for setting, cause := range map[string]string{"split.tuning=0": "set split.tuning", "conformal.radii=null": "give conformal.radii", "conformal.methods=[cp]": "nothing can choose"} {
		refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: append(auto, setting)}), cause)
	}
}
