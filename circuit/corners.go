package circuit

import (
	"math"
	"slices"
)

// cornerBudget is the most operands, per class and row, spent on trying corners.
const cornerBudget = 1 << 16

func affordable(undecidedLeaves int, program *Program, classes int) bool {
	return undecidedLeaves <= 1 || math.Ldexp(float64(program.size()), undecidedLeaves) <= cornerBudget*float64(classes)
}

func countUndecided(directions []direction) int {
	count := 0
	for _, d := range directions {
		count += bit(d == undecided)
	}
	return count
}

// cornerSearch finds exact extremes. One circuit's marginal is a ratio of
// multilinear functions, so they lie at corners: a leaf of known direction takes
// its end, and the undecided ones take both in turn.
type cornerSearch struct {
	reading
	program   *Program // from the reading's leaves to its classes
	exclusive int
	share     float64
}

func (m *model) planCorners(g *graph, part mixedPart) ([]boundStep, []reading, error) {
	marginals, err := m.marginals(g, part)
	if err != nil {
		return nil, nil, err
	}
	var steps []boundStep
	all := readings(part)
	for _, r := range all {
		outputs := make([]value, len(r.classes))
		for i, class := range r.classes {
			outputs[i] = marginals[class]
		}
		search := cornerSearch{r, g.emit(outputs, r.leaves).reuseRegisters(), 0, m.shares[part.circuit]}
		if affordable(countUndecided(r.directions), search.program, len(r.classes)) {
			steps = append(steps, search)
		} else {
			steps = append(steps, newIntervalStep(search, part.clauses))
		}
	}
	return steps, all, nil
}

func (s cornerSearch) apply(leaves, out box) {
	m := newMachine(s.program, s.exclusive, leaves.rows())
	least, most := make([]float64, len(s.classes)*m.capacity), make([]float64, len(s.classes)*m.capacity)
	corners := 1 << countUndecided(s.directions)
	for first := range m.blocks(leaves.rows()) {
		fill(least, 1)
		fill(most, 0)
		for corner := range corners {
			s.visit(m, leaves, first, corner, false)
			for i := range s.classes {
				for row, p := range m.output(i) {
					least[i*m.capacity+row] = min(least[i*m.capacity+row], p)
				}
			}
			s.visit(m, leaves, first, corner, true)
			for i := range s.classes {
				for row, p := range m.output(i) {
					most[i*m.capacity+row] = max(most[i*m.capacity+row], p)
				}
			}
		}
		for i, class := range s.classes {
			for row := range m.rows {
				out.add(first+row, class, s.share, least[i*m.capacity+row], most[i*m.capacity+row])
			}
		}
	}
}

// visit runs the machine at a corner, whose bits choose the undecided leaves'
// ends. The other leaves favour the classes if raise is set, and else oppose them.
func (r reading) visit(m *machine, leaves box, first, corner int, raise bool) {
	for i, d := range r.directions {
		upper := raise == (d == rising)
		if d == undecided {
			upper, corner = corner&1 == 1, corner>>1
		}
		m.load(i, leaves.column(upper, first, r.leaves[i]), leaves.width)
	}
	m.run()
}

// allUndecided reads both ends of every leaf.
func allUndecided(classes, leaves []int) reading {
	return reading{classes, leaves, slices.Repeat([]direction{undecided}, len(leaves))}
}
