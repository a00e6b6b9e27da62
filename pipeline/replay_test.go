package pipeline

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/internal/results"
)

func TestKeptDrawsReplayTheAttack(t *testing.T) {
	experiment := fixture.Experiment(t)
	common := []string{smallAttack, "smoothing.draws=40", "conformal.radii=[0.05, 0.1]", "conformal.methods=[quorum, rcp1, colep-paper, colep-quorum]"}
	original := run(t, experiment, append(common, "smoothing.keep_draws=40")...)
	draws := filepath.Join(original, "draws")
	replaying := func(more ...string) []string {
		return slices.Concat(common, []string{
			"models.0={recorded: " + filepath.Join(draws, "model-0.npy") + ", outputs: classes}",
			"models.1={recorded: " + filepath.Join(draws, "model-1.npy") + ", outputs: [warm, cold]}",
		}, more)
	}
	replayed := run(t, experiment, replaying()...)
	got := rows(t, replayed)
	for i, row := range got {
		if slices.Contains(row.Warnings, results.ReplayCaveat) != (row.Input == results.Attacked) {
			t.Errorf("the %s row of %s has the warnings %q", row.Input, row.Method, row.Warnings)
		}
		got[i].Warnings = slices.DeleteFunc(row.Warnings, func(warning string) bool { return warning == results.ReplayCaveat })
	}
	if !reflect.DeepEqual(got, rows(t, original)) {
		t.Error("the replay gave other results than the run that it replays")
	}

	again := func(out string, more ...string) error {
		return Run(t.Context(), Options{Experiment: experiment, Out: out, Set: replaying(more...)})
	}
	for setting, cause := range map[string]string{
		"attack.limit=41":       "lacks image",
		"attack.steps=50":       "but the experiment has σ = 0.25 and 50 steps",
		"attack.draws=50":       "steps of 50 draws",
		"conformal.radii=[0.2]": "model-0.attack-none-draws-0.2.npz is missing",
		"models.1={file: " + filepath.Join(filepath.Dir(experiment), "concepts.onnx") + ", outputs: [warm, cold]}": "unless every model is a recording",
	} {
		refused(t, again(t.TempDir(), setting), cause)
	}

	attack := filepath.Join(draws, "model-0.attack-none-draws-0.1.npz")
	weaker := read(t, draws, "model-0.attack-none-draws-0.05.npz")
	must(t, os.WriteFile(attack, []byte(weaker), 0o666))
	refused(t, again(replayed), "changed: recorded attack")
	for cause, entries := range map[string][]npz.Entry{
		"floats of shape 1 × draws × 3": {npz.NewEntry("outputs", make([]float32, 80), 1, 40, 2), npz.NewEntry("index", []int64{7})},
		"holds 7 twice":                 {npz.NewEntry("outputs", make([]float32, 240), 2, 40, 3), npz.NewEntry("index", []int64{7, 7})},
		"records 39 draws":              {npz.NewEntry("outputs", make([]float32, 117), 1, 39, 3), npz.NewEntry("index", []int64{7})},
	} {
		var file bytes.Buffer
		must(t, npz.Write(&file, entries...))
		must(t, os.WriteFile(attack, file.Bytes(), 0o666))
		refused(t, again(t.TempDir()), cause)
	}
}

func TestKeptAttacksFollowTheExperiment(t *testing.T) {
	experiment, dir := fixture.Experiment(t), t.TempDir()
	for _, step := range []struct{ setting, want string }{
		{"smoothing.keep_draws=0", ""},
		{"conformal.radii=[0.1]", "model-0.attack-none-draws-0.1.npz"},
		{"conformal.radii=[0.2]", "model-0.attack-none-draws-0.2.npz"},
	} {
		set := []string{smallAttack, "smoothing={sigma: 0.25, draws: 8, keep_draws: 8}", "conformal.methods=[quorum, cp]", step.setting}
		must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: set}))
		files, _ := filepath.Glob(filepath.Join(dir, "draws", "model-0.*.npz"))
		if len(files) != min(1, len(step.want)) || len(files) > 0 && filepath.Base(files[0]) != step.want {
			t.Errorf("after %s the folder holds %q", step.setting, files)
		}
	}
}

func TestAReplayRefusesOtherAttackedImages(t *testing.T) {
	experiment := fixture.Experiment(t)
	give := func(change float32) {
		pixels, _ := fixture.Data(1)
		pixels[0] += change
		indices := make([]int64, fixture.Images)
		for i := range indices {
			indices[i] = int64(i)
		}
		var file bytes.Buffer
		must(t, npz.Write(&file, npz.NewEntry("x", pixels, fixture.Images, fixture.Shape.H, fixture.Shape.W, fixture.Shape.C), npz.NewEntry("index", indices)))
		must(t, os.WriteFile(filepath.Join(filepath.Dir(experiment), "moved.npz"), file.Bytes(), 0o666))
	}
	common := []string{"attack.images=moved.npz", "smoothing.draws=8", "conformal.radii=[0.1]", "conformal.methods=[rscp]"}
	give(0)
	draws := filepath.Join(run(t, experiment, append(common, "smoothing.keep_draws=8")...), "draws")
	replaying := append(common, "knowledge=null", "models=[{recorded: "+filepath.Join(draws, "model-0.npy")+", outputs: classes}]")
	run(t, experiment, replaying...)
	give(0.05)
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: replaying}), "was made with σ = 0.25 and the attack.images")
}
