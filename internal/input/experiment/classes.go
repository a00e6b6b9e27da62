package experiment

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

// spellClasses replaces a count with the names 0, 1, and so on, and the path of a
// text file with the names in it. Any other single value is one class.
func spellClasses(tree, given *node) error {
	list := sequence(given.origin)
	switch count, err := strconv.Atoi(given.text); {
	case err == nil && (count < 1 || count > MaxClasses):
		return given.Errorf("a count of classes is from 1 to %d, not %d", MaxClasses, count)
	case err == nil:
		for class := range count {
			list.items = append(list.items, scalar(given.origin, strconv.Itoa(class)))
		}
	case strings.ContainsAny(given.text, "./") && !strings.Contains(given.text, ", "):
		if list.items, err = readClasses(given); err != nil {
			return err
		}
	default:
		return nil
	}
	tree.set("classes", list)
	return nil
}

func readClasses(file *node) ([]*node, error) {
	path, err := file.path()
	if err != nil {
		return nil, err
	}
	read := classLines
	if slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(path))) {
		read = classTable
	}
	rows, err := read(path)
	if err == nil {
		err = checkNumbers(rows)
	}
	if err != nil {
		return nil, file.Errorf("%w", err)
	}
	if len(rows) == 0 {
		return nil, file.Errorf("%s names no class", path)
	}
	names := make([]*node, len(rows))
	for i, row := range rows {
		names[i] = scalar(origin{Position: badinput.Position{File: path, Line: row.Line}}, row.Cells[0])
	}
	return names, nil
}

// checkNumbers asks that the numbers, which follow the names if there are any, count up from 0 or 1.
func checkNumbers(rows []table.Row) error {
	first := 0.0
	for i, row := range rows {
		if len(row.Cells) == 1 {
			continue
		}
		number, ok := table.Number(row.Cells[1])
		if i == 0 && number == 1 {
			first = 1
		}
		if !ok || number != first+float64(i) {
			return row.Errorf("the number %q is where %v should be: list the classes in the order of their labels", row.Cells[1], first+float64(i))
		}
	}
	return nil
}

var numberedLine = regexp.MustCompile(`^(\d{1,9})[\s,;:]+(.+)$`)

// classLines reads a name on each line. None is taken for a title, which would move
// every label by one. If all are numbered from 0 or 1 on, that is no part of the
// names; "20 km" and "30 km" stay whole.
func classLines(path string) ([]table.Row, error) {
	rows, err := table.Lines(path, maxFileSize)
	numbered := slices.Clone(rows)
	for i, row := range rows {
		match := numberedLine.FindStringSubmatch(row.Cells[0])
		if match == nil || i == 0 && !slices.Contains([]string{"", "1"}, strings.TrimLeft(match[1], "0")) {
			return rows, nil
		}
		numbered[i].Cells = []string{match[2], match[1]}
	}
	return numbered, err
}

// What heads the columns of a table of classes, the surest first.
var (
	nameHeaders   = []string{"name", "class name", "classname", "signname", "class"}
	numberHeaders = []string{"id", "class id", "classid", "index", "label"}
)

// classTable reads the column of names, and any of numbers, below a header.
func classTable(path string) ([]table.Row, error) {
	t, err := table.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	header, err := t.Header("the column name: add one, or give a .txt file with a name on each line", func(row table.Row) bool { return row.Column(nameHeaders...) >= 0 })
	if err != nil {
		return nil, err
	}
	names, numbers := header.Column(nameHeaders...), header.Column(numberHeaders...)
	var rows []table.Row
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		cells := []string{row.Cells[names]}
		if numbers >= 0 {
			cells = append(cells, row.Cells[numbers])
		}
		row.Cells = cells
		rows = append(rows, row)
	}
	return rows, t.Err()
}
