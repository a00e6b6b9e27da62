package device

import (
	"errors"
	"fmt"
	"slices"

	"colep/circuit"
)

// Validate makes sure of every index that a device's kernels follow unchecked.
func (j *Job) Validate() error {
	if len(j.Models) == 0 || j.Classes < 1 || j.Leaves < j.Classes {
		return fmt.Errorf("a job cannot have %d models, %d classes and %d leaves", len(j.Models), j.Classes, j.Leaves)
	}
	for i, model := range j.Models {
		if err := j.checkModel(model); err != nil {
			return fmt.Errorf("model %d: %w", i, err)
		}
	}
	fills, width := make([]int, j.Leaves), j.Width()
	for i, head := range j.Heads {
		if len(head.Columns) != len(head.Leaves) || !within(head.Columns, 0, width) || !within(head.Leaves, -1, j.Leaves) {
			return fmt.Errorf("head %d does not map the job's columns to its leaves", i)
		}
		if head.Activation != Probability && !(head.Temperature > 0) {
			return fmt.Errorf("head %d has a temperature of %v, which is not positive", i, head.Temperature)
		}
		for _, leaf := range head.Leaves {
			if leaf >= 0 {
				fills[leaf]++
			}
		}
	}
	if !within(fills, 1, 2) {
		return errors.New("the heads do not fill each leaf exactly once")
	}
	for i, score := range j.Scores {
		if score.Circuit != nil && !j.circuitFits(score.Circuit) {
			return fmt.Errorf("the circuit of score %d does not fit the job's leaves and classes", i)
		}
	}
	return nil
}

func (j *Job) checkModel(model Model) error {
	p := model.Plan
	if model.Width < 1 {
		return errors.New("it has no outputs")
	}
	if p == nil {
		return nil
	}
	if err := p.Validate(); err != nil {
		return err
	}
	if len(p.Inputs) != 1 || p.InputShape() != j.Image || p.OutputSize() != model.Width {
		return fmt.Errorf("it maps %v to %d outputs, not %v to %d", p.InputShape(), p.OutputSize(), j.Image, model.Width)
	}
	return nil
}

func (j *Job) circuitFits(program *circuit.Program) bool {
	for _, instruction := range program.Instructions {
		if int(instruction.Out) < 2*j.Leaves || int(instruction.Out) >= program.Registers ||
			instruction.Op != circuit.Linear && len(instruction.Terms) == 0 {
			return false
		}
		for _, term := range instruction.Terms {
			if term.Register < 0 || int(term.Register) >= program.Registers {
				return false
			}
		}
	}
	return program.Leaves == j.Leaves && len(program.Outputs) == j.Classes && within(program.Outputs, 0, program.Registers)
}

// within reports whether all values are in [from, to).
func within[T int | int32](values []T, from, to int) bool {
	return !slices.ContainsFunc(values, func(value T) bool { return int(value) < from || int(value) >= to })
}
