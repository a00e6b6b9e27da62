package experiment

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sirupsen/logrus"

	"colep/internal/input/table"
)

const (
	awa2Matrix = "predicate-matrix-binary.txt"
	maxCells   = 1 << 22
)

// grid is a matrix as read: a row of cells for each class.
type grid struct {
	classes, attributes []string
	rows                []table.Row
}

func (e *Experiment) readGrid(path string, attributes []string) (*grid, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return readAwA2(filepath.Join(path, awa2Matrix))
	}
	if strings.HasPrefix(filepath.Base(path), "predicate-matrix") && filepath.Ext(path) == ".txt" {
		return readAwA2(path)
	}
	return e.readNamedGrid(path, attributes)
}

// readAwA2 takes the names from the two lists beside the matrix.
func readAwA2(path string) (*grid, error) {
	rows, err := table.Lines(path, maxFileSize, MaxClasses)
	if err != nil {
		return nil, err
	}
	g := &grid{}
	if g.classes, err = table.NumberedNames(filepath.Join(filepath.Dir(path), "classes.txt"), maxFileSize, MaxClasses); err != nil {
		return nil, err
	}
	if g.attributes, err = table.NumberedNames(filepath.Join(filepath.Dir(path), "predicates.txt"), maxFileSize, MaxLeaves); err != nil {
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
// in one of its columns. Some attributes may be known to be wanted.
func (e *Experiment) readNamedGrid(path string, wanted []string) (*grid, error) {
	classes := table.NewIndex(e.Classes)
	header, rows, err := readUnderHeader(path, classes)
	if err != nil {
		return nil, err
	}
	g, concepts := &grid{rows: make([]table.Row, len(rows))}, table.NewIndex(slices.Concat(e.leaves, wanted))
	numbers := numberColumn(header, rows, concepts)
	if numbers >= 0 && namesClasses(columnOf(rows, numbers), classes) {
		g.classes = columnOf(rows, numbers)
	}
	for column, name := range header.Cells {
		cells := columnOf(rows, column)
		marked, blank := slices.ContainsFunc(cells, seemsMark), strings.Join(cells, "") == ""
		switch {
		case column == numbers:
		case g.classes == nil && classes.Find(name) < 0 && namesClasses(cells, classes):
			g.classes = cells
		case name == "" && (column == 0 || blank): // row numbers, as pandas writes them, or a gap
		case name == "" && marked:
			return nil, header.Errorf("column %d has values and no name", column+1)
		case marked || blank || concepts.Find(name) != table.Missing:
			g.attributes = append(g.attributes, name)
			for i, row := range rows {
				g.rows[i] = table.Row{Path: path, Line: row.Line, Cells: append(g.rows[i].Cells, cells[i])}
			}
		default:
			logrus.Warnf("%s: skipping column %d, %.80q, as remarks: an attribute's cells are 1 and 0", path, column+1, name)
		}
	}
	if g.classes != nil {
		return g, nil
	}
	// Under data.keep, numbers could be the source's labels as well as the classes'.
	if numbers < 0 || len(rows) != len(e.Classes) || e.Data != nil && e.Data.Keep != nil {
		return nil, header.Errorf("no column names the classes, or numbers just them: the matrix needs a row per class and a column per attribute")
	}
	numbering, err := table.NumberingOf(rows, numbers)
	if err != nil {
		return nil, err
	}
	g.classes = make([]string, len(rows))
	for class, row := range numbering.Rows {
		g.classes[row] = e.Classes[class]
	}
	return g, nil
}

// numberColumn finds a column such as class_id, with another whole number in each row, or gives −1.
func numberColumn(header table.Row, rows []table.Row, concepts table.Index) int {
	for _, heading := range []*regexp.Regexp{labelHeader, countHeader} {
		for column, name := range header.Cells {
			if !heading.MatchString(name) || concepts.Find(name) != table.Missing {
				continue
			}
			numbers := slices.DeleteFunc(columnOf(rows, column), func(cell string) bool { return !isWhole(cell) })
			if len(indexOf(numbers)) == len(rows) {
				return column
			}
		}
	}
	return -1
}

func columnOf(rows []table.Row, column int) []string {
	cells := make([]string, len(rows))
	for i, row := range rows {
		cells[i] = row.Cells[column]
	}
	return cells
}

// readUnderHeader returns the header, and the rows below it at its width.
func readUnderHeader(path string, classes table.Index) (header table.Row, rows []table.Row, err error) {
	t, err := table.Open(path, maxFileSize)
	if err != nil {
		return header, nil, err
	}
	defer t.Close()
	if rows, err = t.Rest(maxCells); err != nil {
		return header, nil, err
	}
	top := findHeader(rows, classes)
	if top < 0 {
		return header, nil, fmt.Errorf("%s has no header row with attribute names", path)
	}
	for _, title := range rows[:top] {
		title.Skip("a title")
	}
	header, rows = rows[top], rows[top+1:]
	if len(rows)*len(header.Cells) > maxCells {
		return header, nil, header.Errorf("the matrix is past the limit of %d cells", maxCells)
	}
	for i := range rows {
		if err := rows[i].Widen(len(header.Cells)); err != nil {
			return header, nil, err
		}
	}
	return header, rows, nil
}

// findHeader takes the first row of several cells, or −1. That may be a title with
// a comma, so a later row above the classes wins if it holds no value itself and
// names every column that does.
func findHeader(rows []table.Row, classes table.Index) int {
	above := rows[:min(len(rows), table.MaxTitleRows)]
	header := slices.IndexFunc(above, func(row table.Row) bool { return len(row.Cells) > 1 })
	isClass := func(cell string) bool { return classes.Find(cell) != table.Missing }
	for i := header + 1; header >= 0 && i < len(above) && !slices.ContainsFunc(above[i].Cells, isClass); i++ {
		if names := above[i].Cells; len(names) > 1 && !slices.ContainsFunc(names, isValue) && namesValues(names, rows[i+1:]) {
			header = i
		}
	}
	return header
}

func namesValues(names []string, rows []table.Row) bool {
	for _, row := range rows {
		for column, cell := range row.Cells {
			if column > 0 && (column >= len(names) || names[column] == "") && isValue(cell) {
				return false
			}
		}
	}
	return true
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

// seemsMark is also true of an unknown symbol, which must be refused and not taken for a remark.
func seemsMark(cell string) bool {
	return isValue(cell) || cell != "" && (utf8.RuneCountInString(cell) == 1 || !strings.ContainsFunc(cell, unicode.IsLetter))
}

// The words are those that people type, and that spreadsheets write in their own language.
var (
	ticks    = strings.Fields("✓ ✔ ☑ ✅ √")
	yesWords = slices.Concat(ticks, strings.Fields("x y yes true wahr vrai verdadero verdadeiro vero waar ja oui"))
	noWords  = strings.Fields("- – — ✗ ✘ ❌ ☐ n no false falsch faux falso onwaar nein non")
)

func isYes(cell string) bool { return isMark(cell, 1, yesWords) }
func isNo(cell string) bool  { return isMark(cell, 0, noWords) }

func isMark(cell string, number float64, words []string) bool {
	value, ok := table.Number(cell)
	return ok && value == number || isWord(cell, words)
}

func isWord(cell string, words []string) bool {
	const asEmoji = "\ufe0f"
	return slices.Contains(words, strings.TrimSuffix(strings.ToLower(cell), asEmoji))
}

// checkCrosses refuses an x beside ticks, where it more likely means no.
func (g *grid) checkCrosses() error {
	rowWith := func(words ...string) int {
		return slices.IndexFunc(g.rows, func(row table.Row) bool {
			return slices.ContainsFunc(row.Cells, func(cell string) bool { return isWord(cell, words) })
		})
	}
	if crossed := rowWith("x"); crossed >= 0 && rowWith(ticks...) >= 0 {
		return g.rows[crossed].Errorf("beside ticks, x may mean yes or no: write 1 or 0")
	}
	return nil
}
