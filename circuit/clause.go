package circuit

import (
	"fmt"
	"math"
	"slices"
)

// setting is a leaf in one of its states, 0 or 1.
type setting struct{ leaf, state int }

// clause is a rule over numbered leaves. An implication is broken by exactly one
// assignment to its leaves, and dividing every assignment's weight by e^weight
// leaves that one with the factor e^−weight and the others with 1.
type clause struct {
	broken    []setting // premises, then conclusions
	weight    float64
	parameter int // the input that holds the weight, or fixedWeight
}

const fixedWeight = -1

// statement is a rule in force, with the place that it came from.
type statement struct {
	Rule
	circuit int
	index   int // in its circuit's rules, or closedWorld
}

const closedWorld = -1

// model is checked knowledge with its rules in force under one reasoning.
type model struct {
	reasoning  Reasoning
	names      []string // of the leaves
	numbers    map[string]int
	classes    int
	circuits   []string
	shares     []float64
	statements []statement
}

func newModel(k *Knowledge, reasoning Reasoning) (*model, error) {
	if reasoning != None && reasoning != Mixture && reasoning != Joint {
		return nil, fmt.Errorf("unknown reasoning %q; it is %q, %q or %q", reasoning, None, Mixture, Joint)
	}
	numbers, err := k.leafNumbers()
	if err != nil {
		return nil, err
	}
	m := &model{reasoning: reasoning, names: slices.Concat(k.Classes, k.Concepts), numbers: numbers, classes: len(k.Classes)}
	if reasoning == None || len(k.Circuits) == 0 {
		m.circuits, m.shares = []string{""}, []float64{1}
		return m, nil
	}
	m.shares = k.shares()
	for c, circuit := range k.Circuits {
		m.circuits = append(m.circuits, circuit.Name)
		for i, rule := range circuit.Rules {
			m.statements = append(m.statements, statement{rule.clone(), c, i})
		}
	}
	if reasoning == Joint && k.ClosedWorld {
		return m, m.closeWorld(k)
	}
	return m, nil
}

func (r Rule) clone() Rule { return Rule{slices.Clone(r.If), slices.Clone(r.Then), r.Weight} }

func (k *Knowledge) shares() []float64 {
	largest, total := 0.0, 0.0
	for _, circuit := range k.Circuits {
		largest = max(largest, circuit.Share)
	}
	shares := make([]float64, len(k.Circuits))
	for c, circuit := range k.Circuits {
		shares[c] = 1
		if largest > 0 {
			shares[c] = circuit.Share / largest
		}
		total += shares[c]
	}
	for c := range shares {
		shares[c] /= total
	}
	return shares
}

// clauses returns each circuit's clauses, less those that can change nothing.
// parameters holds the input of each statement's weight; nil fixes them all.
func (m *model) clauses(parameters []int) [][]clause {
	clauses := make([][]clause, len(m.circuits))
	for i, s := range m.statements {
		c := clause{weight: s.Weight, parameter: fixedWeight}
		if parameters != nil {
			c.parameter = parameters[i]
		}
		if c.parameter == fixedWeight && c.weight == 0 || m.reasoning == Mixture && m.shares[s.circuit] == 0 {
			continue
		}
		for _, premise := range s.If {
			c.broken = append(c.broken, setting{m.numbers[premise.Name], bit(!premise.Negated)})
		}
		for _, conclusion := range s.Then {
			c.broken = append(c.broken, setting{m.numbers[conclusion.Name], bit(conclusion.Negated)})
		}
		clauses[s.circuit] = append(clauses[s.circuit], c)
	}
	return clauses
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (m *model) totalWeight() float64 {
	total := 0.0
	for _, s := range m.statements {
		total += math.Abs(s.Weight)
	}
	return total
}

// component is a set of leaves that clauses connect.
type component struct {
	leaves  []int // ascending, so the classes come first
	clauses []clause
}

// components splits clauses by the leaves that connect them, ignoring leaves
// below from. Clauses with no other leaves form a component without leaves.
func components(clauses []clause, from int) []component {
	sets := disjointSets{}
	anchors := make([]int, len(clauses))
	for i, c := range clauses {
		anchors[i] = -1
		for _, s := range c.broken {
			if s.leaf >= from {
				if anchors[i] < 0 {
					anchors[i] = s.leaf
				}
				sets.join(s.leaf, anchors[i])
			}
		}
	}
	var all []component
	place := make(map[int]int)
	for i, c := range clauses {
		root := sets.find(anchors[i])
		if _, ok := place[root]; !ok {
			place[root] = len(all)
			all = append(all, component{})
		}
		part := &all[place[root]]
		part.clauses = append(part.clauses, c)
		for _, s := range c.broken {
			if s.leaf >= from {
				part.leaves = append(part.leaves, s.leaf)
			}
		}
	}
	for i := range all {
		slices.Sort(all[i].leaves)
		all[i].leaves = slices.Compact(all[i].leaves)
	}
	return all
}

// below returns the leading part of an ascending list that is less than limit.
func below(ascending []int, limit int) []int {
	count, _ := slices.BinarySearch(ascending, limit)
	return ascending[:count]
}

func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// disjointSets maps each member to its parent. A root is absent.
type disjointSets map[int]int

func (d disjointSets) find(x int) int {
	root := x
	for parent, ok := d[root]; ok; parent, ok = d[root] {
		root = parent
	}
	for x != root {
		next := d[x]
		d[x], x = root, next
	}
	return root
}

func (d disjointSets) join(a, b int) {
	if a, b = d.find(a), d.find(b); a != b {
		d[a] = b
	}
}
