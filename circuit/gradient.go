package circuit

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

// gradientFloor stands in for a probability of 0, at which the slope of the
// logarithm is infinite although the circuit's is not.
const gradientFloor = 1e-200

// Gradient is the vector-Jacobian product of Marginals. Given the leaves, as
// [row][leaf], and a loss's slopes in the corrected probabilities, as
// [row][class], it returns the loss's slopes in the leaves, as [row][leaf].
func (r *Reasoner) Gradient(leaves, slopes []float64) ([]float64, error) {
	rows, err := r.model.countRows(leaves)
	if err != nil {
		return nil, err
	}
	classes, width := r.model.classes, len(r.model.names)
	if len(slopes) != rows*classes {
		return nil, fmt.Errorf("there are %d slopes for %d rows of %d classes", len(slopes), rows, classes)
	}
	tape, err := r.tape()
	if err != nil {
		return nil, err
	}
	gradient := make([]float64, len(leaves))
	m, adjoint := newMachine(tape, r.model.exclusive(), rows), newMachine(tape, 0, rows)
	for first := range m.blocks(rows) {
		m.loadAll(leaves, first)
		m.differentiate(adjoint, func(row, class int) float64 { return slopes[(first+row)*classes+class] })
		for leaf := range width {
			complement := adjoint.at(int32(width + leaf))
			for row, slope := range adjoint.at(int32(leaf)) {
				gradient[(first+row)*width+leaf] = slope - complement[row]
			}
		}
	}
	return gradient, nil
}

// differentiate runs a loaded program that writes no register twice, then fills
// adjoint with each register's effect on Σ slope·output.
func (m *machine) differentiate(adjoint *machine, slope func(row, class int) float64) {
	m.levelImpossibleRows()
	for i, p := range m.registers[:2*m.program.Leaves*m.capacity] {
		m.registers[i] = max(p, gradientFloor)
	}
	m.run()

	adjoint.rows = m.rows
	clear(adjoint.registers)
	for class := range m.program.Outputs {
		for row := range m.rows {
			adjoint.output(class)[row] += slope(row, class)
		}
	}
	for at := len(m.program.Instructions) - 1; at >= 0; at-- {
		instruction := m.program.Instructions[at]
		result, above := m.at(instruction.Out), adjoint.at(instruction.Out)
		for _, term := range instruction.Terms {
			operand, under := m.at(term.Register), adjoint.at(term.Register)
			if instruction.Op == Linear {
				floats.AddScaled(under, term.Coefficient, above)
				continue
			}
			for row, a := range above {
				switch {
				case a == 0: // also where the operand has underflowed
				case instruction.Op == LogSumExp:
					under[row] += a * math.Exp(operand[row]+term.Coefficient-result[row])
				case instruction.Op == Log:
					under[row] += a / operand[row]
				default:
					under[row] += a * result[row]
				}
			}
		}
	}
}
