package circuit

import (
	"math"
	"reflect"
	"testing"
)

func TestClosedWorldFollowsChains(t *testing.T) {
	knowledge := Knowledge{
		Classes: []string{"road_work", "stop", "keep_right"}, Concepts: []string{"triangle", "red"}, ClosedWorld: true,
		Circuits: []Circuit{{Weight: 1.5, Rules: rulesOfWeight(t, 1.5, "road_work => triangle", "triangle => red", "stop => red")}},
	}
	for ignore, want := range map[bool]float64{false: 0.81757, true: 0.5} {
		knowledge.IgnoreChains = ignore
		reasoner, err := Compile(knowledge, Joint)
		if err != nil {
			t.Fatal(err)
		}
		got, err := reasoner.Marginals([]float64{0.5, 0, 0.5, 0.5, 1})
		if err != nil || math.Abs(got[0]-want) > 1e-5 {
			t.Errorf("with IgnoreChains %v, road_work is %v, want %v (%v)", ignore, got, want, err)
		}
	}
}

func TestChainsPassThroughConceptsAndPositiveWeights(t *testing.T) {
	knowledge := Knowledge{
		Classes: []string{"a", "b"}, Concepts: []string{"c", "d", "e", "f"},
		Circuits: []Circuit{
			{Rules: rulesOfWeight(t, 1, "a => c", "d => c", "c => b", "b => e", "c => not f")},
			{Rules: rulesOfWeight(t, 1, "c => d")},
			{Rules: rulesOfWeight(t, 0, "e => f")},
		},
	}
	if got, want := knowledge.Implied(), [][]int{{2, 3}, {4}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the classes imply %v, want %v", got, want)
	}
}

func rulesOfWeight(t *testing.T, weight float64, lines ...string) (rules []Rule) {
	t.Helper()
	for _, line := range lines {
		parsed, err := ParseRules(line, weight)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, parsed...)
	}
	return rules
}
