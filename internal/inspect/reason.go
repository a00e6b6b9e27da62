package inspect

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"

	"colep/internal/certificate"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
)

// reasonedValues is about how many probabilities are held at a time.
var reasonedValues = 1 << 18

// Reason writes the corrected probabilities for the leaves in a CSV file or,
// given a second file of upper ends, bounds on them. It streams long files.
func Reason(exp *experiment.Experiment, path, upperPath, reasoning, bounds string, w io.Writer) error {
	if err := exp.Require(experiment.NeedKnowledge); err != nil {
		return err
	}
	paths := []string{path}
	if upperPath != "" {
		paths = append(paths, upperPath)
	}
	var files []*experiment.Probabilities
	for _, path := range paths {
		file, err := exp.OpenProbabilities(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	names, correct, err := correction(exp, upperPath != "", reasoning, bounds)
	if err != nil {
		return exp.At("knowledge").Errorf("%w", err)
	}
	out, rows := csv.NewWriter(w), max(1, reasonedValues/len(exp.Leaves()))
	for first := 0; out.Error() == nil; first += rows {
		var ends [2][]float64
		for i, file := range files {
			if ends[i], err = file.Next(rows); err != nil {
				return err
			}
		}
		if ends[0] == nil && ends[1] == nil {
			break
		}
		values, err := correct(ends[0], ends[1])
		if err != nil && first > 0 {
			err = fmt.Errorf("after the first %d rows: %w", first, err)
		}
		if err != nil {
			return badinput.Position{File: paths[len(paths)-1]}.Errorf("%w", err)
		}
		if first == 0 { // so that a fault in a short file leaves no output
			_ = out.Write(names)
		}
		for row := range slices.Chunk(values, len(names)) {
			_ = out.Write(numbers(row))
		}
		out.Flush()
	}
	return out.Error()
}

// correction gives the columns that Reason writes, and what makes their values.
func correction(exp *experiment.Experiment, bounded bool, reasoning, bounds string) (names []string, correct func(lower, upper []float64) ([]float64, error), err error) {
	circuits := certificate.NewCircuits(exp)
	if !bounded {
		reasoner, err := circuits.Circuit(reasoning)
		return header(exp.Classes, ""), func(leaves, _ []float64) ([]float64, error) { return reasoner.Marginals(leaves) }, err
	}
	intervals, err := circuits.Intervals(reasoning, bounds)
	return interleave(header(exp.Classes, "_lower"), header(exp.Classes, "_upper")), func(lower, upper []float64) ([]float64, error) {
		low, high, err := intervals.Bounds(lower, upper)
		return interleave(low, high), err
	}, err
}
