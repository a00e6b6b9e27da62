package experiment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

const maxTableSize = 1 << 30

// Probabilities is an open CSV with a column per leaf. Other columns are ignored. A
// concept that no rule names cannot change a result, and is 0 if it has no column.
type Probabilities struct {
	table   *table.Table
	header  table.Row
	leaves  []string
	columns []int // of each leaf
	begun   bool
}

// OpenProbabilities reads a file up to its header.
func (e *Experiment) OpenProbabilities(path string) (*Probabilities, error) {
	t, err := table.Open(path, maxTableSize)
	if err != nil {
		return nil, &badinput.Error{Err: err}
	}
	p := &Probabilities{table: t, leaves: e.leaves}
	if p.header, err = e.leafHeader(t); err == nil {
		p.columns, err = e.leafColumns(p.header)
	}
	if err != nil {
		t.Close()
		return nil, &badinput.Error{Err: err}
	}
	return p, nil
}

// Close releases the file.
func (p *Probabilities) Close() { p.table.Close() }

// Next gives up to so many further rows as [row][leaf], in the order of Leaves, and none at the end.
func (p *Probabilities) Next(rows int) (values []float64, err error) {
	for range rows {
		row, ok := p.table.Next()
		if !ok {
			break
		}
		for leaf, column := range p.columns {
			value, ok := 0.0, true
			if column != table.Missing {
				value, ok = table.Number(row.Cells[column])
			}
			if !ok || value < 0 || value > 1 {
				return nil, row.Errorf("%q under %q is not a probability from 0 to 1", row.Cells[column], p.leaves[leaf])
			}
			values = append(values, value)
		}
	}
	if err := p.table.Err(); err != nil {
		return nil, &badinput.Error{Err: err}
	}
	if p.begun = p.begun || values != nil; !p.begun {
		return nil, p.header.Errorf("there are no rows below the header")
	}
	return values, nil
}

func (e *Experiment) leafHeader(t *table.Table) (table.Row, error) {
	leaves := table.NewIndex(e.leaves)
	return t.Header(fmt.Sprintf("the names of the classes and concepts, such as %q", e.leaves[0]), func(row table.Row) bool {
		named := 0
		for i, cell := range row.Cells {
			if leaves.Find(cell) < 0 { // infer guards a name such as +1 from spreadsheets
				row.Cells[i] = strings.TrimPrefix(cell, "'")
			}
			if leaves.Find(row.Cells[i]) >= 0 {
				named++
			}
		}
		return named >= min(2, len(e.leaves))
	})
}

// leafColumns matches columns to leaves, not the reverse, so that two leaves
// that differ only in letter case never share one.
func (e *Experiment) leafColumns(header table.Row) ([]int, error) {
	leaves, columns := table.NewIndex(e.leaves), slices.Repeat([]int{table.Missing}, len(e.leaves))
	var others []string
	for column, name := range header.Cells {
		leaf := leaves.Find(name)
		switch {
		case leaf < 0:
			others = append(others, name)
		case columns[leaf] != table.Missing && name != "index" && name != "label":
			return nil, header.Errorf("there are two columns for %q", e.leaves[leaf])
		default: // a leaf named index or label comes after the columns that infer adds
			columns[leaf] = column
		}
	}
	needed := indexOf(e.Classes)
	for _, rules := range e.rules {
		for _, rule := range rules {
			for _, name := range rule.names() {
				needed[name] = 0
			}
		}
	}
	for leaf, name := range e.leaves {
		if _, ok := needed[name]; ok && columns[leaf] == table.Missing {
			return nil, header.Errorf("there is no column for %q%s", name, Suggest(name, others))
		}
	}
	if others = slices.DeleteFunc(others, func(name string) bool { return name == "" || name == "index" || name == "label" }); len(others) > 0 {
		logrus.Infof("%s: skipping the columns that are neither classes nor concepts: %s", header.Path, table.Some(others))
	}
	return columns, nil
}
