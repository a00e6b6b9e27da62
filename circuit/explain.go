package circuit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
)

// Effect is how far one rule moved a class's probability.
type Effect struct {
	Rule        Rule
	Circuit     string
	ClosedWorld bool // the closed world added the rule
	Change      float64
}

// Explain divides among the rules the change that they made to one class's
// probability, for one row of leaves. The largest effects come first, and those
// under 10⁻¹² are left out.
//
// All weights are raised together from 0, and each rule is credited with the
// change due to its own (integrated gradients). So the effects add up to the
// whole change, and rules that say the same thing split it.
func (r *Reasoner) Explain(leaves []float64, class int) ([]Effect, error) {
	m := r.model
	rows, err := m.countRows(leaves)
	if err != nil {
		return nil, err
	}
	if rows != 1 || class < 0 || class >= m.classes {
		return nil, fmt.Errorf("an explanation takes one row and one of the %d classes, not %d rows and class %d", m.classes, rows, class)
	}
	tape, err := r.weightTape()
	if err != nil {
		return nil, err
	}
	path := weightPath{m, newMachine(tape, m.exclusive(), pathNodes+2), newMachine(tape, 0, pathNodes+2), leaves, class}
	changes := make([]float64, len(m.statements))
	path.integrate(changes, 0, 1, pathDepth)

	var effects []Effect
	for i, s := range m.statements {
		if math.Abs(changes[i]) >= 1e-12 {
			effects = append(effects, Effect{s.clone(), m.circuits[s.circuit], s.index == closedWorld, changes[i]})
		}
	}
	slices.SortStableFunc(effects, func(a, b Effect) int { return cmp.Compare(math.Abs(b.Change), math.Abs(a.Change)) })
	return effects, nil
}

const (
	pathNodes     = 14 // of Gauss–Legendre quadrature, on each stretch of the path
	pathDepth     = 16 // the most times that a stretch is halved
	pathTolerance = 1e-8
)

// weightPath is a class's probability as all weights are scaled from 0 to 1.
type weightPath struct {
	model            *model
	machine, adjoint *machine
	leaves           []float64
	class            int
}

// integrate adds each rule's effect over a stretch of the path, halving the
// stretch until the effects add up to the change between its ends.
func (p weightPath) integrate(changes []float64, from, to float64, depth int) {
	scales, spans := make([]float64, pathNodes+2), make([]float64, pathNodes+2)
	quad.Legendre{}.FixedLocations(scales[2:], spans[2:], from, to)
	scales[0], scales[1] = from, to

	m, firstWeight := p.machine, int32(2*len(p.leaves))
	effects, probabilities := make([]float64, len(changes)), make([]float64, len(scales))
	for first := range m.blocks(len(scales)) {
		for leaf := range p.leaves {
			m.load(leaf, p.leaves[leaf:], 0)
		}
		for i, s := range p.model.statements {
			floats.ScaleTo(m.at(firstWeight+int32(i)), s.Weight, scales[first:][:m.rows])
		}
		m.differentiate(p.adjoint, func(row, class int) float64 { return spans[first+row] * float64(bit(class == p.class)) })
		copy(probabilities[first:], m.output(p.class))
		for i, s := range p.model.statements {
			effects[i] += s.Weight * floats.Sum(p.adjoint.at(firstWeight+int32(i)))
		}
	}
	if depth > 0 && math.Abs(floats.Sum(effects)-(probabilities[1]-probabilities[0])) > pathTolerance {
		p.integrate(changes, from, (from+to)/2, depth-1)
		p.integrate(changes, (from+to)/2, to, depth-1)
		return
	}
	floats.Add(changes, effects)
}
