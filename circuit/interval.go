package circuit

import "math"

// intervalMachine interprets a program on intervals: each register has a lower
// end in one machine and an upper end in the other.
type intervalMachine struct{ low, high *machine }

func newIntervalMachine(program *Program, rows int) intervalMachine {
	return intervalMachine{newMachine(program, 0, rows), newMachine(program, 0, rows)}
}

// visit runs on low's current block, with the undecided leaves as intervals and
// the others at the end that reading.visit gives them.
func (m intervalMachine) visit(r reading, leaves box, first int, raise bool) {
	m.high.rows = m.low.rows
	for i, d := range r.directions {
		upper := raise == (d == rising)
		m.low.load(i, leaves.column(upper && d != undecided, first, r.leaves[i]), leaves.width)
		m.high.load(i, leaves.column(upper || d == undecided, first, r.leaves[i]), leaves.width)
		complement := int32(len(r.leaves) + i)
		sortEnds(m.low.at(complement), m.high.at(complement))
	}
	for _, instruction := range m.low.program.Instructions {
		m.execute(instruction)
	}
}

func sortEnds(low, high []float64) {
	for row := range low {
		low[row], high[row] = min(low[row], high[row]), max(low[row], high[row])
	}
}

func (m intervalMachine) execute(instruction Instruction) {
	low, high := m.low.at(instruction.Out), m.high.at(instruction.Out)
	terms, leaves := instruction.Terms, int32(m.low.program.Leaves)
	switch {
	case instruction.Op != Linear: // these rise with every operand
		m.low.execute(instruction)
		m.high.execute(instruction)
	case len(terms) == 2 && terms[0].Register < leaves && terms[1].Register == terms[0].Register+leaves:
		// A leaf and its complement move as one.
		p, q := terms[0], terms[1]
		for row := range low {
			low[row] = instruction.Bias + p.Coefficient*m.low.at(p.Register)[row] + q.Coefficient*m.high.at(q.Register)[row]
			high[row] = instruction.Bias + p.Coefficient*m.high.at(p.Register)[row] + q.Coefficient*m.low.at(q.Register)[row]
		}
		sortEnds(low, high)
	default:
		fill(low, instruction.Bias)
		fill(high, instruction.Bias)
		for _, term := range terms {
			least, most := m.low.at(term.Register), m.high.at(term.Register)
			if term.Coefficient < 0 {
				least, most = most, least
			}
			for row := range low {
				low[row] += term.Coefficient * least[row]
				high[row] += term.Coefficient * most[row]
			}
		}
	}
	for row := range low {
		if math.IsNaN(low[row]) { // ∞ − ∞ says nothing
			low[row] = math.Inf(-1)
		}
		if math.IsNaN(high[row]) {
			high[row] = math.Inf(1)
		}
		if instruction.Op == Exp { // which only ever yields a probability
			low[row], high[row] = min(low[row], 1), min(high[row], 1)
		}
	}
}

// intervalStep stands in for a cornerSearch with too many corners. It is sound
// but not exact, and never wider than what the class's own rules could do.
type intervalStep struct {
	cornerSearch
	fall, rise []float64 // the most that each class's rules can change its log odds
}

func newIntervalStep(search cornerSearch, clauses []clause) intervalStep {
	s := intervalStep{search, make([]float64, len(search.classes)), make([]float64, len(search.classes))}
	place := make(map[int]int)
	for i, class := range search.classes {
		place[class] = i
	}
	for _, c := range clauses {
		for _, broken := range c.broken {
			if i, ok := place[broken.leaf]; ok {
				change := c.weight * float64(1-2*broken.state)
				s.fall[i] += min(change, 0)
				s.rise[i] += max(change, 0)
			}
		}
	}
	return s
}

func (s intervalStep) apply(leaves, out box) {
	m := newIntervalMachine(s.program, leaves.rows())
	for first := range m.low.blocks(leaves.rows()) {
		m.visit(s.reading, leaves, first, false)
		for i, class := range s.classes {
			for row, p := range m.low.output(i) {
				local := sigmoid(logit(leaves.column(false, first+row, class)[0]) + s.fall[i])
				out.add(first+row, class, s.share, max(p, local), 0)
			}
		}
		m.visit(s.reading, leaves, first, true)
		for i, class := range s.classes {
			for row, p := range m.high.output(i) {
				local := sigmoid(logit(leaves.column(true, first+row, class)[0]) + s.rise[i])
				out.add(first+row, class, s.share, 0, min(p, local))
			}
		}
	}
}

func logit(p float64) float64   { return math.Log(p) - math.Log1p(-p) }
func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
