package evaluate

import (
	"encoding/csv"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"colep/internal/results"
)

// Sets yields each test image's index and label set in the first split, for
// one row of the results.
func (o *Outcome) Sets(row int) iter.Seq2[int, []int] {
	t := o.rows[row]
	return func(yield func(int, []int) bool) {
		for position, index := range t.images.Images {
			if t.splits.Tests(0, index) && !yield(index, t.firstSet(position)) {
				return
			}
		}
	}
}

// quoted keeps a name whole among others that are joined by |, as CSV would.
func quoted(name string) string {
	if strings.Contains(name, "|") || strings.HasPrefix(name, `"`) {
		return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	return name
}

// WriteSets writes sets.csv.
func (o *Outcome) WriteSets(w io.Writer) error {
	classes, images := o.Run.Experiment.Classes, &o.Run.Images
	out := csv.NewWriter(w)
	_ = out.Write([]string{"method", "alpha", "radius", "input", "guarantee", "index", "image", "label", "covered", "size", "set"})
	for i, row := range o.Results.Results {
		alpha, radius := results.Number(row.Alpha), results.Number(row.Radius)
		for index, set := range o.Sets(i) {
			names := make([]string, len(set))
			for j, class := range set {
				names[j] = quoted(classes[class])
			}
			label := images.Labels[index]
			err := out.Write([]string{
				results.Text(row.Method), alpha, radius, row.Input, string(row.Guarantee),
				strconv.Itoa(index), results.Text(images.Names[index]), results.Text(classes[label]),
				strconv.FormatBool(slices.Contains(set, label)), strconv.Itoa(len(set)), results.Text(strings.Join(names, "|")),
			})
			if err != nil {
				return err
			}
		}
	}
	out.Flush()
	return out.Error()
}
