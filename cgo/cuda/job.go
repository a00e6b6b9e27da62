//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"slices"

	"colep/circuit"
	"colep/internal/device"
)

// checkJob makes sure of every index that the kernels follow unchecked.
func checkJob(job *device.Job) error {
	if len(job.Models) == 0 || job.Classes < 1 || job.Leaves < job.Classes {
		return fmt.Errorf("a job cannot have %d models, %d classes and %d leaves", len(job.Models), job.Classes, job.Leaves)
	}
	for i, model := range job.Models {
		if err := checkModel(job, model); err != nil {
			return fmt.Errorf("model %d: %w", i, err)
		}
	}
	fills, width := make([]int, job.Leaves), job.Width()
	for i, head := range job.Heads {
		if len(head.Columns) != len(head.Leaves) || !within(head.Columns, 0, width) || !within(head.Leaves, -1, job.Leaves) {
			return fmt.Errorf("head %d does not map the job's columns to its leaves", i)
		}
		if head.Activation != device.Probability && !(head.Temperature > 0) {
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
	for i, score := range job.Scores {
		if score.Circuit != nil && !circuitFits(job, score.Circuit) {
			return fmt.Errorf("the circuit of score %d does not fit the job's leaves and classes", i)
		}
	}
	return nil
}

func checkModel(job *device.Job, model device.Model) error {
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
	if len(p.Inputs) != 1 || p.InputShape() != job.Image || p.OutputSize() != model.Width {
		return fmt.Errorf("it maps %v to %d outputs, not %v to %d", p.InputShape(), p.OutputSize(), job.Image, model.Width)
	}
	return nil
}

func circuitFits(job *device.Job, program *circuit.Program) bool {
	for _, instruction := range program.Instructions {
		if int(instruction.Out) < 2*job.Leaves || int(instruction.Out) >= program.Registers ||
			instruction.Op != circuit.Linear && len(instruction.Terms) == 0 {
			return false
		}
		for _, term := range instruction.Terms {
			if term.Register < 0 || int(term.Register) >= program.Registers {
				return false
			}
		}
	}
	return program.Leaves == job.Leaves && len(program.Outputs) == job.Classes && within(program.Outputs, 0, program.Registers)
}

// within reports whether all values are in [from, to).
func within[T int | int32](values []T, from, to int) bool {
	return !slices.ContainsFunc(values, func(value T) bool { return int(value) < from || int(value) >= to })
}
