package circuit

import "fmt"

// mixedPart is one connected component of one circuit of a mixture.
type mixedPart struct {
	component
	circuit int
	classes []int
}

// mixedParts lists the components that hold a class, and for each class the
// total share of the circuits that do not mention it.
func (m *model) mixedParts(parameters []int) (parts []mixedPart, untouched []float64) {
	untouched = make([]float64, m.classes)
	for circuit, clauses := range m.clauses(parameters) {
		touched := make([]bool, m.classes)
		for _, part := range components(clauses, 0) {
			classes := below(part.leaves, m.classes)
			for _, class := range classes {
				touched[class] = true
			}
			if len(classes) > 0 {
				parts = append(parts, mixedPart{part, circuit, classes})
			}
		}
		for class := range untouched {
			if !touched[class] {
				untouched[class] += m.shares[circuit]
			}
		}
	}
	return parts, untouched
}

// mixture builds Σ share·marginal for every class.
func (m *model) mixture(g *graph, parameters []int) ([]value, error) {
	parts, untouched := m.mixedParts(parameters)
	summands := make([][]value, m.classes)
	for _, part := range parts {
		marginals, err := m.marginals(g, part)
		if err != nil {
			return nil, err
		}
		for _, class := range part.classes {
			summands[class] = append(summands[class], g.scale(marginals[class], m.shares[part.circuit]))
		}
	}
	outputs := make([]value, m.classes)
	for class := range outputs {
		outputs[class] = g.probability(class, 1)
		if summands[class] != nil {
			outputs[class] = g.sum(append(summands[class], g.scale(outputs[class], untouched[class]))...)
		}
	}
	return outputs, nil
}

// marginals builds the corrected probability of each class in a component, in
// one pass up the contraction's tree and one down.
func (m *model) marginals(g *graph, part mixedPart) (map[int]value, error) {
	root, err := m.contract(g, part.component, true)
	if err != nil {
		return nil, fmt.Errorf("circuit %q: %w", m.circuits[part.circuit], err)
	}
	marginals := make(map[int]value)
	// chance is the corrected probability of each of f's cells. It only ever
	// adds and multiplies positive numbers, so small results keep their digits.
	var descend func(f *factor, chance table)
	descend = func(f *factor, chance table) {
		for _, part := range f.parts {
			if part.hasClass {
				descend(part, chance.project(part.scope, g.sum))
			}
		}
		if f.inner == nil {
			return
		}
		outer, given := projection(f.inner.scope, f.scope), g.conditionals(f)
		for _, leaf := range f.summed {
			if leaf < m.classes {
				marginals[leaf] = g.marginal(f, leaf, chance, given)
			}
		}
		if f.inner.hasClass {
			inner := table{f.inner.scope, make([]value, len(given))}
			for cell := range inner.cells {
				inner.cells[cell] = g.exp(g.sum(g.log(chance.cells[outer[cell]]), given[cell]))
			}
			descend(f.inner, inner)
		}
	}
	descend(root, table{cells: []value{constant(1)}})
	return marginals, nil
}

// conditionals gives, for each cell of f.inner, the log probability of the
// summed leaves' states given the states of the others.
func (g *graph) conditionals(f *factor) []value {
	given := make([]value, len(f.inner.cells))
	for cell, outer := range projection(f.inner.scope, f.scope) {
		given[cell] = g.difference(f.inner.cells[cell], f.cells[outer])
		if leaf := f.summed[0]; len(f.summed) == 1 {
			given[cell] = g.sum(given[cell], g.log(g.probability(leaf, f.inner.stateIn(cell, leaf))))
		}
	}
	return given
}

// marginal is Σ chance·conditional over the cells in which the leaf holds.
// Rules of equal weight make many conditionals equal; each is applied once.
func (g *graph) marginal(f *factor, leaf int, chance table, given []value) value {
	var distinct []value
	chances := make(map[value][]value)
	for cell, outer := range projection(f.inner.scope, f.scope) {
		if f.inner.stateIn(cell, leaf) == 0 {
			continue
		}
		if chances[given[cell]] == nil {
			distinct = append(distinct, given[cell])
		}
		chances[given[cell]] = append(chances[given[cell]], chance.cells[outer])
	}
	for i, conditional := range distinct {
		distinct[i] = g.exp(g.sum(g.log(g.sum(chances[conditional]...)), conditional))
	}
	return g.sum(distinct...)
}
