package circuit

import (
	"fmt"
	"slices"
)

// Implied lists, for each class, the leaves of the concepts that it implies, in
// ascending order. A class implies a concept by a rule "class => concept", or by
// a chain of plain rules of positive weight that passes through concepts alone.
func (k *Knowledge) Implied() [][]int {
	classes := len(k.Classes)
	numbers := make(map[string]int, classes+len(k.Concepts))
	for leaf, name := range slices.Concat(k.Classes, k.Concepts) {
		numbers[name] = leaf
	}
	implied, links := make([][]int, classes), make(map[int][]int)
	for _, circuit := range k.Circuits {
		for _, rule := range circuit.Rules {
			if !rule.plain() {
				continue
			}
			from, known := numbers[rule.If[0].Name]
			to := numbers[rule.Then[0].Name]
			if !known || to < classes {
				continue
			}
			if from < classes {
				implied[from] = append(implied[from], to)
			}
			if rule.Weight > 0 && !k.IgnoreChains {
				links[from] = append(links[from], to)
			}
		}
	}
	for class := range implied {
		implied[class] = slices.Compact(slices.Sorted(slices.Values(append(implied[class], reachable(links, class)...))))
	}
	return implied
}

// reachable lists the leaves to which links lead from start.
func reachable(links map[int][]int, start int) []int {
	found, seen := []int{start}, map[int]bool{start: true}
	for at := 0; at < len(found); at++ {
		for _, next := range links[found[at]] {
			if !seen[next] {
				found, seen[next] = append(found, next), true
			}
		}
	}
	return found[1:]
}

// closeWorld adds "class => not concept" wherever some other class has a rule
// that names the concept, and this one does not imply it.
func (m *model) closeWorld(k *Knowledge) error {
	stated := make(map[[2]int]bool)
	firstCircuit := make(map[int]int)
	for _, s := range m.statements {
		class, concept := m.numbers[s.If[0].Name], m.numbers[s.Then[0].Name]
		if !s.plain() || class >= m.classes || concept < m.classes {
			continue
		}
		stated[[2]int{class, concept}] = true
		if _, seen := firstCircuit[concept]; !seen {
			firstCircuit[concept] = s.circuit
		}
	}
	if total := len(m.statements) + len(firstCircuit)*m.classes - len(stated); total > MaxRules {
		return fmt.Errorf("the closed world brings the rules to %d, and the limit is %d", total, MaxRules)
	}
	implied := k.Implied()
	for concept := m.classes; concept < len(m.names); concept++ {
		circuit, ok := firstCircuit[concept]
		for class := 0; ok && class < m.classes; class++ {
			if _, implies := slices.BinarySearch(implied[class], concept); !implies {
				rule := Rule{[]Literal{{Name: m.names[class]}}, []Literal{{m.names[concept], true}}, k.Circuits[circuit].Weight}
				m.statements = append(m.statements, statement{rule, circuit, closedWorld})
			}
		}
	}
	return nil
}
