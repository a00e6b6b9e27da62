package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

func TestExportedAttackReadsBackAsTheSameAttack(t *testing.T) {
	experiment, ours, theirs, out := fixture.Experiment(t), t.TempDir(), t.TempDir(), t.TempDir()
	run := []string{"run", experiment, "--set", "conformal.methods=[cp]", "--set", "smoothing.draws=1", "--set", "split.repeats=1", "--set", "conformal.radii=[0.5]"}
	colep(t, 0, append(run, "--out", ours, "--set", "attack={steps: 5, limit: 40}")...)
	said, _ := colep(t, 0, "export", ours, "--part", "attacked", "--out", out)
	file := filepath.Join(out, "attack-none-noiseless-0.5.npz")
	contains(t, said, "40 attacked images", file)

	colep(t, 0, append(run, "--out", theirs, "--set", "attack.images="+file)...)
	want, got := readResults(t, ours), readResults(t, theirs)
	if len(got) != 2 || got[1].Input != "attacked" || math.Abs(got[1].Coverage-want[1].Coverage) > 1e-12 || !(got[1].Coverage < got[0].Coverage-0.1) {
		t.Errorf("our attack gave %+v, and its export %+v", want, got)
	}
	_, log := colep(t, exitBadInput, "export", theirs, "--part", "attacked", "--out", out)
	contains(t, log, "attacked no images itself")

	if err := os.Remove(folder.BlockPath(ours, "attack-none-noiseless-0.5", 1)); err != nil {
		t.Fatal(err)
	}
	_, log = colep(t, exitBadInput, "export", ours, "--part", "attacked", "--out", t.TempDir())
	contains(t, log, "missing, unfinished", "colep sample")
}

func TestARefusedExportWritesNoAttack(t *testing.T) {
	dir, out := t.TempDir(), filepath.Dir(writeFile(t, "attack-none-noiseless-0.2.npz", "mine"))
	colep(t, 0, "sample", fixture.Experiment(t), "--out", dir, "--set", "conformal={methods: [cp], radii: [0.1, 0.2]}", "--set", "smoothing.draws=1", "--set", "attack={steps: 1, limit: 2}")
	_, log := colep(t, exitBadInput, "export", dir, "--part", "attacked", "--out", out)
	if contains(t, log, "did not write"); len(outputs(t, out)) != 1 {
		t.Error("the first attack was written before the second was refused")
	}
}
