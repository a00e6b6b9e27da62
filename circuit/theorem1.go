package circuit

import (
	"errors"
	"fmt"
)

func (m *model) admitTheorem1() error {
	if m.reasoning == Joint {
		return errors.New("they are not defined for joint reasoning")
	}
	type use struct {
		circuit int
		name    string
	}
	premises := make(map[use]bool)
	for _, s := range m.statements {
		if !s.plain() || s.Weight < 0 {
			return fmt.Errorf(`rule %q is not a plain "a => b" with a weight of at least 0`, s.Rule)
		}
		premises[use{s.circuit, s.If[0].Name}] = true
	}
	for _, s := range m.statements {
		if name := s.Then[0].Name; premises[use{s.circuit, name}] {
			return fmt.Errorf("%q is both a premise and a conclusion in circuit %q", name, m.circuits[s.circuit])
		}
	}
	return nil
}

// theorem1Step bounds the numerator and the denominator of a class's odds
// separately. Z_v, the weight of the component's assignments with the class in
// state v and its own factor left out, falls with premises and rises with
// conclusions.
type theorem1Step struct {
	reading          // the directions are those of Z_v
	program *Program // gives ln Z_0 and ln Z_1 of each class in turn
	share   float64
}

func (m *model) planTheorem1(g *graph, part mixedPart) ([]boundStep, []reading, error) {
	root, err := m.contract(g, part.component, false)
	if err != nil {
		return nil, nil, fmt.Errorf("circuit %q: %w", m.circuits[part.circuit], err)
	}
	cavities := make(map[int][]value)
	g.findCavities(root, root.table, cavities)
	var outputs []value
	for _, class := range part.classes {
		outputs = append(outputs, cavities[class]...)
	}

	roles := make(map[int]direction)
	for _, c := range part.clauses {
		roles[c.broken[0].leaf], roles[c.broken[1].leaf] = falling, rising
	}
	r := reading{classes: part.classes, leaves: part.leaves}
	for _, leaf := range part.leaves {
		r.directions = append(r.directions, roles[leaf])
	}
	step := theorem1Step{r, g.emit(outputs, part.leaves).reuseRegisters(), m.shares[part.circuit]}
	return []boundStep{step}, []reading{allUndecided(part.classes, part.leaves)}, nil
}

// findCavities builds ln Z_0 and ln Z_1 for the leaves summed out, one at a time,
// in f. total is the log weight of all assignments that agree with each of f's cells.
func (g *graph) findCavities(f *factor, total table, cavities map[int][]value) {
	for _, part := range f.parts {
		if part.hasClass {
			g.findCavities(part, total.project(part.scope, g.logSumExp), cavities)
		}
	}
	if f.inner == nil {
		return
	}
	leaf := f.summed[0]
	without, with := table{scope: f.inner.scope}, table{scope: f.inner.scope}
	for cell, outer := range projection(f.inner.scope, f.scope) {
		weight := g.sum(g.difference(total.cells[outer], f.cells[outer]), f.inner.cells[cell])
		without.cells = append(without.cells, weight)
		with.cells = append(with.cells, g.sum(weight, g.log(g.probability(leaf, f.inner.stateIn(cell, leaf)))))
	}
	cavities[leaf] = without.project(f.summed, g.logSumExp).cells
	if f.inner.hasClass {
		g.findCavities(f.inner, with, cavities)
	}
}

func (s theorem1Step) apply(leaves, out box) {
	least, most := newMachine(s.program, 0, leaves.rows()), newMachine(s.program, 0, leaves.rows())
	for first := range least.blocks(leaves.rows()) {
		most.rows = least.rows
		s.visit(least, leaves, first, 0, false)
		s.visit(most, leaves, first, 0, true)
		for i, class := range s.classes {
			for row := range least.rows {
				lo, hi := leaves.column(false, first+row, class)[0], leaves.column(true, first+row, class)[0]
				lower := sigmoid(logit(lo) + least.output(2*i + 1)[row] - most.output(2 * i)[row])
				upper := sigmoid(logit(hi) + most.output(2*i + 1)[row] - least.output(2 * i)[row])
				out.add(first+row, class, s.share, lower, upper)
			}
		}
	}
}
