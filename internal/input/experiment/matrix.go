package experiment

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/circuit"
	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

// Matrix is a file that says which classes have which attributes.
type Matrix struct {
	File       string   `json:"file" short:"true" path:"true"`
	Attributes []string `json:"attributes,omitempty"` // nil for all

	At badinput.Position `json:"-"`
}

// inlineMatrix adds a rule class => attribute for each 1 of the circuit's matrix.
func (e *Experiment) inlineMatrix(c *Circuit) error {
	matrix := c.Matrix
	if matrix == nil {
		return nil
	}
	if matrix.File == "" {
		return matrix.At.Errorf("the matrix needs a file")
	}
	g, err := e.readGrid(matrix.File, matrix.Attributes)
	if err != nil {
		return matrix.At.Errorf("%w", err)
	}
	rules, err := e.matrixRules(g, matrix)
	if err != nil {
		return matrix.At.Errorf("%w", err)
	}
	c.Rules, c.Matrix = append(c.Rules, rules...), nil
	return nil
}

func (e *Experiment) matrixRules(g *grid, matrix *Matrix) ([]Rule, error) {
	wanted := matrix.Attributes
	if wanted == nil {
		wanted = g.attributes
	}
	columns, err := locate(wanted, g.attributes, matrix.File, "column for attribute")
	if err != nil {
		return nil, err
	}
	rows, err := locate(e.Classes, g.classes, matrix.File, "row for class")
	if err != nil {
		return nil, err
	}
	concepts, err := e.conceptNames(wanted)
	if err != nil {
		return nil, err
	}
	if err := g.checkCrosses(); err != nil {
		return nil, err
	}
	var others []string
	for r, class := range g.classes {
		if !slices.Contains(rows, r) {
			others = append(others, strconv.Quote(class))
		}
	}
	if others != nil {
		logrus.Infof("%s: skipping the rows that are not classes: %s", matrix.File, table.Some(others))
	}
	blankIsNo := !slices.ContainsFunc(g.rows, func(row table.Row) bool { return slices.ContainsFunc(row.Cells, isNo) })
	var rules []Rule
	for class, r := range rows {
		var held []string
		for i, column := range columns {
			switch cell := g.rows[r].Cells[column]; {
			case isYes(cell):
				held = append(held, concepts[i])
			case !isNo(cell) && (cell != "" || !blankIsNo):
				return nil, g.rows[r].Errorf("%q under %q is neither 0 nor 1", cell, g.attributes[column])
			}
		}
		if held != nil {
			text := circuit.Literal{Name: e.Classes[class]}.String() + " => " + strings.Join(held, ", ")
			rules = append(rules, Rule{Text: text, At: matrix.At})
		}
	}
	return rules, nil
}

// conceptNames spells attributes as the models' outputs do, and as a rule needs.
func (e *Experiment) conceptNames(attributes []string) ([]string, error) {
	leaves, seen := table.NewIndex(e.leaves), map[string]bool{}
	names := make([]string, len(attributes))
	for i, name := range attributes {
		leaf := leaves.Find(name)
		if leaf >= 0 {
			name = e.leaves[leaf]
		}
		if leaf >= 0 && leaf < len(e.Classes) || seen[name] {
			return nil, fmt.Errorf("attribute %q has the name of a class or of another attribute", name)
		}
		names[i], seen[name] = circuit.Literal{Name: tidy(name)}.String(), true
	}
	return names, nil
}

// locate finds each wanted name among those that a file has.
func locate(wanted, names []string, path, what string) ([]int, error) {
	index, positions := table.NewIndex(names), make([]int, len(wanted))
	for i, name := range wanted {
		switch positions[i] = index.Find(name); positions[i] {
		case table.Missing:
			return nil, fmt.Errorf("%s has no %s %q%s", path, what, name, Suggest(name, names))
		case table.Ambiguous:
			return nil, fmt.Errorf("%s has more than one %s %q", path, what, name)
		}
	}
	return positions, nil
}
