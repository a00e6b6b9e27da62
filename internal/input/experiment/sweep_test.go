package experiment

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const sweep = `sweep:
  seeds: [1, 2]
  settings:
    - {smoothing.sigma: 0.5, models_dir: half}
    - {name: low, smoothing: {sigma: 0.1}, conformal.radii: [0.3], models.0.temperature: 2}
`

func TestSweepCrossesSettingsWithSeeds(t *testing.T) {
	path := files(t, "e.yaml", signs+sweep)
	e := load(t, path, "smoothing.draws=7")
	var got []string
	for _, member := range e.Members {
		m := member.Experiment
		file, _ := filepath.Rel(filepath.Dir(path), m.Models[1].File)
		got = append(got, fmt.Sprintf("%s %v %v %d %s %v", member.Name, m.Smoothing, m.Conformal.Radii, m.Seed, file, m.Models[0].Heads[0].Temperature))
	}
	equal(t, got, []string{
		"sigma-0.5-seed-1 {0.5 7 0 false} [0.25] 1 half/traits.onnx 1", "sigma-0.5-seed-2 {0.5 7 0 false} [0.25] 2 half/traits.onnx 1",
		"low-seed-1 {0.1 7 0 false} [0.3] 1 traits.onnx 2", "low-seed-2 {0.1 7 0 false} [0.3] 2 traits.onnx 2",
	})
	equal(t, e.Smoothing.Sigma, 0.25)
	equal(t, len(load(t, path, "sweep=null", "seed=3").Members), 0)
	equal(t, load(t, path, "sweep={seeds: 4}").Members[0].Name, "seed-4")
	equal(t, load(t, path, "sweep=[{seed: 5}]").Members[0].Experiment.Seed, uint64(5))
}

func TestSweepMistakes(t *testing.T) {
	for override, want := range map[string]string{
		"seed=3":                     "the sweep sets seed too",
		"sweep.seeds=[1, 1]":         "two runs of the sweep are named",
		"sweep.settings.0.name=../x": "cannot name a run's folder",
		"sweep.seed=[1]":             `did you mean "seeds"`,
		"models.1.file=b/main.onnx":  "two different models",
	} {
		_, err := Load(files(t, "e.yaml", signs+sweep), []string{override})
		wantError(t, err, want)
	}
	_, err := Load(files(t, "e.yaml", signs+strings.Replace(sweep, "g.sigma", "g.sigam", 1)), nil)
	wantError(t, err, `e.yaml:23: unknown key "sigam"`)
}

func TestDescribeSpellsOutRulesAndActivations(t *testing.T) {
	path := files(t, "e.yaml", signs+sweep)
	e := load(t, path, "knowledge.circuits.0.rules.0=stop => not round")
	description, err := e.Describe()
	equal(t, err, nil)
	text, _ := json.Marshal(description.Members[3])
	for _, want := range []string{`"name":"low-seed-2"`, `"conclusions":[{"leaf":"round","negated":true}]`, `"outputs":["red"],"activation":"sigmoid"`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
	equal(t, e.Members[3].Experiment.Models[0].Heads[0].GivenActivation, "")
	_, err = load(t, path, "sweep=[{data.size: 16}]").Describe()
	wantError(t, err, "one export cannot serve it")
}
