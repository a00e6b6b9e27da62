package diagnosis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"colep/circuit"
)

func TestRuleCountsMatchImageByImage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	knowledge := circuit.Knowledge{Classes: []string{"a", "b"}, Concepts: []string{"c", "d", "e"}}
	names := slices.Concat(knowledge.Classes, knowledge.Concepts)
	var leaves images
	for range 150 {
		leaves.rows = append(leaves.rows, []float64{random.Float64(), random.Float64(), random.Float64(), random.Float64(), random.Float64()})
		leaves.labels = append(leaves.labels, random.IntN(2))
	}
	table := newTruthTable(knowledge, leaves)
	for range 200 {
		var literals []circuit.Literal
		for _, leaf := range random.Perm(len(names))[:2+random.IntN(3)] {
			literals = append(literals, circuit.Literal{Name: names[leaf], Negated: random.IntN(2) == 0})
		}
		cut := 1 + random.IntN(len(literals)-1)
		rule := circuit.Rule{If: literals[:cut], Then: literals[cut:]}
		wantApplies, wantFails := 0, 0
		for i, row := range leaves.rows {
			holds := func(l circuit.Literal) bool {
				leaf := slices.Index(names, l.Name)
				return (leaf == leaves.labels[i] || leaf >= 2 && row[leaf] > 0.5) != l.Negated
			}
			if !slices.ContainsFunc(rule.If, func(l circuit.Literal) bool { return !holds(l) }) {
				wantApplies++
				wantFails += count(!slices.ContainsFunc(rule.Then, holds))
			}
		}
		if applies, fails := table.count(rule); applies != wantApplies || fails != wantFails {
			t.Fatalf("%s applies to %d and fails on %d, want %d and %d", rule, applies, fails, wantApplies, wantFails)
		}
	}
}

func TestOnlyClearlyBrokenRulesAreListed(t *testing.T) {
	const concepts = 2 * mostListedRules
	knowledge := circuit.Knowledge{Classes: []string{"common", "rare", "absent"}, Circuits: []circuit.Circuit{{Name: "all"}}}
	for i := range concepts {
		concept := fmt.Sprint("never", i)
		knowledge.Concepts = append(knowledge.Concepts, concept)
		for _, class := range knowledge.Classes {
			for _, weight := range []float64{1, -1} {
				rule := circuit.Rule{If: []circuit.Literal{{Name: class}}, Then: []circuit.Literal{{Name: concept}}, Weight: weight}
				knowledge.Circuits[0].Rules = append(knowledge.Circuits[0].Rules, rule)
			}
		}
	}
	// Two failures in two prove nothing; ten in ten do.
	labels := append(make([]int, 10), 1, 1)
	found := checkRules(knowledge, images{slices.Repeat([][]float64{make([]float64, 3+concepts)}, len(labels)), labels})
	if found.Checked != 3*concepts || found.Unused != concepts || found.Contradicted != concepts || len(found.Worst) != mostListedRules {
		t.Errorf("got %+v", found)
	}
}
