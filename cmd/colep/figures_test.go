package main

import (
	"os"
	"path/filepath"
	"testing"

	"colep/internal/fixture"
)

func TestFiguresJoinASweep(t *testing.T) {
	sweep, out := t.TempDir(), t.TempDir()
	colep(t, 0, "run", fixture.Experiment(t), "--out", sweep, "--device", "cpu", "--set", "conformal.methods=[rscp, colep]",
		"--set", "sweep={seeds: [1, 2], settings: [{name: low, smoothing.sigma: 0.25}, {name: high, smoothing.sigma: 0.5}]}")
	stdout, _ := colep(t, 0, "figures", sweep, "--out", out)
	contains(t, stdout, "skipped table1 for lights: the experiment has no attack", "wrote main_table, certified_accuracy, figure2, figure5 to")
	contains(t, readFile(t, out, "figure5.svg"), "2 seeds", "δ = 0.1, σ = 0.25", "δ = 0.1, σ = 0.5", "warmth alone")

	finished, _ := filepath.Glob(filepath.Join(sweep, "*", "results.json"))
	if err := os.Remove(finished[0]); err != nil {
		t.Fatal(err)
	}
	_, stderr := colep(t, exitBadInput, "figures", sweep, "--out", out)
	contains(t, stderr, filepath.Dir(finished[0])+": this is not a finished run: it has no results.json", "colep certify")
	_, stderr = colep(t, exitBadInput, "figures", finished[1], "--out", out)
	contains(t, stderr, "is not a folder")
}
