package circuit

import (
	"iter"
	"math"

	"gonum.org/v1/gonum/floats"
)

// machine interprets a program in float64 on a block of rows at a time, the
// rows being the inner axis. Unlike the float32 kernels it lets ln 0 be −∞.
type machine struct {
	program   *Program
	exclusive int // how many leading leaves are classes of which exactly one holds
	capacity  int
	rows      int // in the current block
	registers []float64
	scratch   []float64
}

func newMachine(program *Program, exclusive, rows int) *machine {
	// Long enough to hide the cost of decoding, short enough to stay in cache.
	capacity := max(1, min(rows, 128, max(8, 1<<17/max(1, program.Registers))))
	return &machine{
		program: program, exclusive: exclusive, capacity: capacity,
		registers: make([]float64, program.Registers*capacity), scratch: make([]float64, 2*capacity),
	}
}

// blocks yields the first row of each block, having sized the machine for it.
func (m *machine) blocks(rows int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for first := 0; first < rows; first += m.capacity {
			m.rows = min(m.capacity, rows-first)
			if !yield(first) {
				return
			}
		}
	}
}

func (m *machine) at(register int32) []float64 {
	return m.registers[int(register)*m.capacity:][:m.rows]
}

func (m *machine) output(i int) []float64 { return m.at(m.program.Outputs[i]) }

// load sets a leaf and its complement from every stride-th number of column.
func (m *machine) load(leaf int, column []float64, stride int) {
	p, q := m.at(int32(leaf)), m.at(int32(m.program.Leaves+leaf))
	for row := range p {
		p[row] = column[row*stride]
		q[row] = 1 - p[row]
	}
}

func (m *machine) loadAll(leaves []float64, first int) {
	width := m.program.Leaves
	for leaf := range width {
		m.load(leaf, leaves[first*width+leaf:], width)
	}
}

func (m *machine) run() {
	m.levelImpossibleRows()
	for _, instruction := range m.program.Instructions {
		m.execute(instruction)
	}
}

// levelImpossibleRows makes the classes equally likely where exactly one must
// hold and all are 0, as the floor under the float32 logarithm does.
func (m *machine) levelImpossibleRows() {
	for row := range m.rows {
		class := 0
		for class < m.exclusive && m.registers[class*m.capacity+row] == 0 {
			class++
		}
		if class == m.exclusive {
			for class := range m.exclusive {
				m.registers[class*m.capacity+row] = 1
			}
		}
	}
}

func (m *machine) execute(instruction Instruction) {
	out := m.at(instruction.Out)
	switch instruction.Op {
	case Linear:
		m.linear(out, instruction.Bias, instruction.Terms)
	case LogSumExp:
		m.logSumExp(out, instruction.Terms)
	case Log:
		for row, x := range m.at(instruction.Terms[0].Register) {
			out[row] = math.Log(x)
		}
	case Exp:
		exponentiate(out, m.at(instruction.Terms[0].Register))
	}
}

func (m *machine) linear(out []float64, bias float64, terms []Term) {
	// Most sums are this short, and take one pass.
	switch len(terms) {
	case 2:
		x, y := m.at(terms[0].Register)[:len(out)], m.at(terms[1].Register)[:len(out)]
		a, b := terms[0].Coefficient, terms[1].Coefficient
		for row := range out {
			out[row] = bias + a*x[row] + b*y[row]
		}
		return
	case 3:
		x, y, z := m.at(terms[0].Register)[:len(out)], m.at(terms[1].Register)[:len(out)], m.at(terms[2].Register)[:len(out)]
		a, b, c := terms[0].Coefficient, terms[1].Coefficient, terms[2].Coefficient
		for row := range out {
			out[row] = (bias + a*x[row]) + (b*y[row] + c*z[row])
		}
		return
	}
	fill(out, bias)
	// Four terms a pass, so that out is loaded and stored a quarter as often.
	for ; len(terms) >= 4; terms = terms[4:] {
		w, x := m.at(terms[0].Register)[:len(out)], m.at(terms[1].Register)[:len(out)]
		y, z := m.at(terms[2].Register)[:len(out)], m.at(terms[3].Register)[:len(out)]
		a, b, c, d := terms[0].Coefficient, terms[1].Coefficient, terms[2].Coefficient, terms[3].Coefficient
		for row := range out {
			out[row] += (a*w[row] + b*x[row]) + (c*y[row] + d*z[row])
		}
	}
	for _, term := range terms {
		for row, x := range m.at(term.Register)[:len(out)] {
			out[row] += term.Coefficient * x
		}
	}
}

func (m *machine) logSumExp(out []float64, terms []Term) {
	top, summand := m.scratch[:len(out)], m.scratch[m.capacity:][:len(out)]
	fill(top, -math.MaxFloat64) // finite, so that operands all −∞ give −∞
	for _, term := range terms {
		for row, x := range m.at(term.Register)[:len(out)] {
			top[row] = max(top[row], x+term.Coefficient)
		}
	}
	clear(out)
	for _, term := range terms {
		for row, x := range m.at(term.Register)[:len(out)] {
			summand[row] = x + term.Coefficient - top[row]
		}
		exponentiate(summand, summand)
		floats.Add(out, summand)
	}
	for row := range out {
		out[row] = top[row] + math.Log(out[row])
	}
}

func fill(numbers []float64, x float64) {
	for i := range numbers {
		numbers[i] = x
	}
}
