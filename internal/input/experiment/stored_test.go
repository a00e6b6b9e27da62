package experiment

import (
	"encoding/json"
	"strings"
	"testing"
)

// It stands for an experiment that an earlier, laxer release stored.
const storedAgainstTodaysRules = `{"name": "old", "classes": ["_", "b"], "split": {"repeats": 20000},
	"models": [{"file": "/m.onnx", "heads": [{"outputs": ["c"], "temperature": 1}]}],
	"knowledge": {"circuits": [{"name": "k", "rules": [{"rule": "b => c"}]}]},
	"smoothing": {"sigma": 0.25, "draws": 8}, "conformal": {"alpha": [0.1], "radii": [0.5, 0.5]}}`

func TestAStoredExperimentIsNotHeldToTodaysRules(t *testing.T) {
	var stored Experiment
	if err := json.Unmarshal([]byte(storedAgainstTodaysRules), &stored); err != nil {
		t.Fatal(err)
	}
	changed, err := stored.With([]string{"conformal.alpha=0.2"})
	if err != nil || changed.Conformal.Alpha[0] != 0.2 || changed.Split.Repeats != 20000 || len(changed.Rules().Circuits[0].Rules) != 1 {
		t.Fatalf("got %+v, %v", changed, err)
	}
	for override, want := range map[string]string{"split.repeats=20001": "must be in", "smoothing.keep_draws=9": "more than the 8 draws"} {
		if _, err := stored.With([]string{override}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", override, err)
		}
	}
}

func TestOnlyOldExperimentsIgnoreChains(t *testing.T) {
	var old Experiment
	equal(t, json.Unmarshal([]byte(storedAgainstTodaysRules), &old), nil)
	for e, want := range map[*Experiment]bool{&old: true, load(t, files(t, "e.yaml", signs)): false} {
		for _, overrides := range [][]string{nil, {"conformal.alpha=0.2"}, {"knowledge.weight=2"}} {
			equal(t, restored(t, with(t, e, overrides...)).Rules().IgnoreChains, want)
		}
	}
	equal(t, with(t, &old, "knowledge={circuits: [{rules: b => c}]}").Rules().IgnoreChains, false)
}

func with(t *testing.T, e *Experiment, overrides ...string) *Experiment {
	t.Helper()
	changed, err := e.With(overrides)
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

func restored(t *testing.T, e *Experiment) (back *Experiment) {
	t.Helper()
	equal(t, json.Unmarshal([]byte(stored(t, e)), &back), nil)
	return back
}
