package certificate

import (
	"reflect"
	"testing"

	"colep/circuit"
)

// circuitsOf makes one circuit of each list of rules.
func circuitsOf(t *testing.T, lists ...[]string) *Circuits {
	t.Helper()
	knowledge := circuit.Knowledge{Classes: []string{"a", "b"}, Concepts: []string{"c", "d"}, ClosedWorld: true}
	for _, lines := range lists {
		group := circuit.Circuit{Weight: 1}
		for _, line := range lines {
			rules, err := circuit.ParseRules(line, 1)
			if err != nil {
				t.Fatal(err)
			}
			group.Rules = append(group.Rules, rules...)
		}
		knowledge.Circuits = append(knowledge.Circuits, group)
	}
	return &Circuits{Knowledge: knowledge}
}

func programOf(t *testing.T, c *Circuits, reasoning string) *circuit.Program {
	t.Helper()
	reasoner, err := c.Circuit(reasoning)
	if err != nil {
		t.Fatal(err)
	}
	return reasoner.Program()
}

func TestJointOnlyReadsOneCircuit(t *testing.T) {
	both := circuitsOf(t, []string{"a => c"}, []string{"b => d"})
	if !reflect.DeepEqual(programOf(t, both, Joint+only(1)), programOf(t, circuitsOf(t, []string{"b => d"}), Joint)) {
		t.Error("the second circuit alone compiles otherwise than knowledge with only that circuit")
	}
	if _, err := both.Circuit(Joint + only(2)); err == nil {
		t.Error("a third circuit of two was compiled")
	}
}

func TestChainsChangeScoresExactlyWhenTheProgramChanges(t *testing.T) {
	for _, c := range []struct {
		rules            []string
		scores, concepts bool
	}{
		{[]string{"a => c", "b => d"}, false, false},
		{[]string{"a => c, d", "c => d"}, false, false},
		{[]string{"a => c", "c => d"}, false, true},
		{[]string{"a => c", "c => d", "b => d"}, true, true},
	} {
		chained, direct := circuitsOf(t, c.rules), circuitsOf(t, c.rules)
		direct.Knowledge.IgnoreChains = true
		changed := !reflect.DeepEqual(programOf(t, chained, Joint), programOf(t, direct, Joint))
		if changed != c.scores || chained.ChainsChangeScores(Joint) != c.scores || chained.ChainsChangeConcepts() != c.concepts {
			t.Errorf("%q: the program changed: %v; the scores: %v; the concepts: %v", c.rules, changed, chained.ChainsChangeScores(Joint), chained.ChainsChangeConcepts())
		}
		if chained.ChainsChangeScores(Mixture) || direct.ChainsChangeScores(Joint) || direct.ChainsChangeConcepts() {
			t.Errorf("%q: chains count where they are not followed", c.rules)
		}
	}
}
