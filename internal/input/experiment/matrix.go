package experiment

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"colep/circuit"
	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

const (
	awa2Matrix = "predicate-matrix-binary.txt"
	maxCells   = 1 << 22
)

// Matrix is a file that says which classes have which attributes.
type Matrix struct {
	File       string   `json:"file" short:"true" path:"true"`
	Attributes []string `json:"attributes,omitempty"` // nil for all

	At badinput.Position `json:"-"`
}

// grid is a matrix as read: a row of cells for each class.
type grid struct {
	classes, attributes []string
	rows                []table.Row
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
	g, err := e.readGrid(matrix.File)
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

func isYes(cell string) bool { return isMark(cell, 1, "true", "yes", "y", "x") }
func isNo(cell string) bool  { return isMark(cell, 0, "false", "no", "n", "-") }

func isMark(cell string, number float64, words ...string) bool {
	value, ok := table.Number(cell)
	return ok && value == number || slices.Contains(words, strings.ToLower(cell))
}

func (e *Experiment) readGrid(path string) (*grid, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return readAwA2(filepath.Join(path, awa2Matrix))
	}
	if strings.HasPrefix(filepath.Base(path), "predicate-matrix") && filepath.Ext(path) == ".txt" {
		return readAwA2(path)
	}
	return e.readNamedGrid(path)
}

// readAwA2 takes the names from the two lists beside the matrix.
func readAwA2(path string) (*grid, error) {
	rows, err := table.Lines(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	g := &grid{}
	if g.classes, err = table.NumberedNames(filepath.Join(filepath.Dir(path), "classes.txt"), maxFileSize); err != nil {
		return nil, err
	}
	if g.attributes, err = table.NumberedNames(filepath.Join(filepath.Dir(path), "predicates.txt"), maxFileSize); err != nil {
		return nil, err
	}
	for _, row := range rows {
		row.Cells = strings.FieldsFunc(row.Cells[0], func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
		if len(row.Cells) != len(g.attributes) {
			return nil, row.Errorf("the row has %d values, and predicates.txt has %d attributes", len(row.Cells), len(g.attributes))
		}
		g.rows = append(g.rows, row)
	}
	if len(g.rows) != len(g.classes) {
		return nil, fmt.Errorf("%s has %d rows, and classes.txt has %d classes", path, len(g.rows), len(g.classes))
	}
	return g, nil
}

// readNamedGrid reads a CSV whose header names the attributes, with the classes
// in one of its columns.
func (e *Experiment) readNamedGrid(path string) (*grid, error) {
	t, err := table.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	header, err := t.Header("attribute names", func(row table.Row) bool { return len(row.Cells) > 1 })
	if err != nil {
		return nil, err
	}
	var rows []table.Row
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		if rows = append(rows, row); len(rows)*len(header.Cells) > maxCells {
			return nil, row.Errorf("the matrix is past the limit of %d cells", maxCells)
		}
	}
	if t.Err() != nil {
		return nil, t.Err()
	}
	classes, leaves := table.NewIndex(e.Classes), table.NewIndex(e.leaves)
	g := &grid{rows: make([]table.Row, len(rows))}
	for column, name := range header.Cells {
		cells := make([]string, len(rows))
		for i, row := range rows {
			cells[i] = row.Cells[column]
		}
		switch hasValues := slices.ContainsFunc(cells, isValue); {
		case g.classes == nil && classes.Find(name) < 0 && namesClasses(cells, classes):
			g.classes = cells
		case name == "" && column == 0: // row numbers, as pandas writes them
		case name == "" && hasValues:
			return nil, header.Errorf("column %d has values and no name", column+1)
		case hasValues || leaves.Find(name) >= 0 || name != "" && strings.Join(cells, "") == "": // else it holds remarks
			g.attributes = append(g.attributes, name)
			for i, row := range rows {
				g.rows[i] = table.Row{Path: path, Line: row.Line, Cells: append(g.rows[i].Cells, cells[i])}
			}
		}
	}
	if g.classes == nil {
		return nil, header.Errorf("no column names the classes: the matrix needs a row per class and a column per attribute")
	}
	return g, nil
}

// namesClasses is true of a column with a class's name in it. Where classes are
// called 0 and 1, or yes and no, an attribute's column is told by its repeats.
func namesClasses(cells []string, classes table.Index) bool {
	seen := map[int]bool{}
	for _, cell := range cells {
		if class := classes.Find(cell); class >= 0 {
			if seen[class] && isValue(cell) {
				return false
			}
			seen[class] = true
		}
	}
	return len(seen) > 0
}

func isValue(cell string) bool {
	_, isNumber := table.Number(cell)
	return isNumber || isYes(cell) || isNo(cell)
}
