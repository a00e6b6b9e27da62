package main

import (
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/experiment"
)

func TestCompletion(t *testing.T) {
	// cobra's last word says what else to offer: 0 any file, 4 nothing, 8 files of these kinds, 16 folders.
	for line, want := range map[string]string{
		"su":                         "submit :4",
		"run ":                       "yaml yml json :8",
		"run a.yaml --out x ":        ":4",
		"run a.yaml --out ":          ":16",
		"submit a.yaml --device ":    "auto cpu cuda :4",
		"submit a.yaml --partition ": ":4",
		"status ":                    ":16",
		"reason a.yaml ":             "csv :8",
		"predict run a.png ":         ":0",
		"figures --out x a ":         ":16",
		"tune a.yaml ":               ":4",
	} {
		output, _ := colep(t, 0, strings.Split("__completeNoDesc "+line, " ")...)
		if got := strings.Join(strings.Fields(output), " "); got != want {
			t.Errorf("%q completes to %q, not %q", line, got, want)
		}
	}
}

func TestCompletedSettingsExist(t *testing.T) {
	path := fixture.Experiment(t)
	keys, _ := flagCompletions["set"](nil, nil, "")
	for _, key := range keys {
		if _, err := experiment.Load(path, []string{key + "1"}); err != nil && strings.Contains(err.Error(), "unknown key") {
			t.Error(err)
		}
	}
	if _, err := experiment.Load(path, []string{"smoothing.drawz=1"}); err == nil || !strings.Contains(err.Error(), "unknown key") {
		t.Errorf("a misspelt key gave %v, so this test would miss one", err)
	}
}

func TestVersionSubmitAndStatusNeedNoCluster(t *testing.T) {
	t.Setenv("PATH", "")
	version, _ := colep(t, 0, "version")
	flag, _ := colep(t, 0, "--version")
	contains(t, version, "colep version ", "run folder format 3", flag)

	path, out := fixture.Experiment(t), filepath.Join(t.TempDir(), "run")
	scripts, _ := colep(t, 0, "submit", path, "--out", out, "--shards", "2", "--dry-run", "--account", "lab", "--sbatch-flag=--qos=long")
	contains(t, scripts, "#SBATCH --account=lab\n#SBATCH --qos=long\n")
	_, complaint := colep(t, 1, "submit", path, "--out", out, "--shards", "2")
	contains(t, complaint, "sbatch was not found")
	colep(t, 2, "submit", path, "--out", out, "--dry-run")
	colep(t, 2, "status", out)
	colep(t, 0, "sample", path, "--out", out)
	status, _ := colep(t, 0, "status", out, "--json")
	contains(t, status, `"state":"sampled"`)
}
