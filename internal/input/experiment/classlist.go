package experiment

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"colep/internal/input/table"
)

// readClasses gives a row for each class of a file, in class order, with its name in the first cell.
func readClasses(file *node) (names []table.Row, err error) {
	path, err := file.path()
	if err != nil {
		return nil, err
	}
	ending := strings.ToLower(filepath.Ext(path))
	var lines []table.Row
	structured := slices.Contains([]string{".json", ".yaml", ".yml"}, ending)
	if !structured {
		if lines, err = table.Lines(path, maxFileSize, MaxClasses+table.MaxTitleRows); err != nil {
			return nil, err
		}
		if len(lines) == 0 {
			return nil, fmt.Errorf("%s names no class", path)
		}
		first, last := lines[0].Cells[0], lines[len(lines)-1].Cells[0]
		structured = slices.Contains([]string{"{}", "[]"}, first[:1]+last[len(last)-1:]) // as Python prints them
	}
	switch {
	case structured:
		tree, err := readTree(path, origin{})
		if err != nil {
			return nil, err
		}
		return classesOfTree(tree)
	case ending == ".csv" || ending == ".tsv":
		return classesOfTable(path, lines)
	}
	if names, err = numberedLines(lines); names == nil && err == nil {
		return byJoinedNumbers(lines), nil // none is taken for a title, which would move every label by one
	}
	return names, err
}

var joinedNumber = regexp.MustCompile(`^[\[(]?(\d{1,9})[-._)\]]|[\[(](\d{1,9})[)\]]$`)

// byJoinedNumbers orders names such as 2_dog, which stay whole as folders may have them. A list in
// the order of its text is left so: that is how PyTorch and Keras number such folders.
func byJoinedNumbers(lines []table.Row) []table.Row {
	var pairs []table.Row
	asFolders := slices.IsSortedFunc(lines, func(a, b table.Row) int { return strings.Compare(a.Cells[0], b.Cells[0]) })
	for _, line := range lines {
		match := joinedNumber.FindStringSubmatch(line.Cells[0])
		if match == nil || match[1] != "" && asFolders {
			return lines
		}
		pairs = append(pairs, table.Row{Path: line.Path, Line: line.Line, Cells: []string{line.Cells[0], match[1] + match[2]}})
	}
	if r, err := readingOf(pairs, 0, 1); err == nil {
		return r.names
	}
	return lines
}

// reading is one way to take a list: which cells are the names, and which their numbers.
type reading struct {
	names []table.Row
	table.Numbering
}

func readingOf(rows []table.Row, nameColumn, numberColumn int) (reading, error) {
	numbering, err := table.NumberingOf(rows, numberColumn)
	if err != nil {
		return reading{}, fmt.Errorf("%w: number the classes as the model's columns, and list any other labels in data.keep", err)
	}
	r := reading{Numbering: numbering}
	for _, i := range numbering.Rows {
		r.names = append(r.names, table.Row{Path: rows[i].Path, Line: rows[i].Line, Cells: rows[i].Cells[nameColumn:][:1]})
	}
	return r, nil
}

// agreed gives the names of readings that all put them in one order.
func agreed(readings []reading) ([]table.Row, error) {
	for _, r := range readings {
		if !slices.Equal(r.Rows, readings[0].Rows) {
			return nil, r.names[0].Errorf("the classes are numbered in two ways that disagree: keep only the labels' numbers")
		}
	}
	return readings[0].names, nil
}

// fromZero keeps the readings that count from 0, if there are any. The other numbers are then part of the names.
func fromZero(readings []reading) []reading {
	if kept := slices.DeleteFunc(slices.Clone(readings), func(r reading) bool { return r.First > 0 }); len(kept) > 0 {
		return kept
	}
	return readings
}

// classKeys are where other programs' settings keep their classes.
var classKeys = []string{"id2label", "label2id", "names", "classes", "categories"}

// classesOfTree reads a list of names or of records, or pairs or a mapping of names and numbers either way round.
func classesOfTree(tree *node) ([]table.Row, error) {
	for _, key := range classKeys {
		if inner := tree.get(key); inner != nil && inner.kind != yaml.ScalarNode {
			return classesOfTree(inner)
		}
	}
	var names, pairs, records []table.Row
	for _, item := range tree.list() {
		switch {
		case item.kind == yaml.ScalarNode:
			names = append(names, rowAt(item, cellOf(item)))
		case item.kind == yaml.SequenceNode && len(item.items) == 2:
			pairs = append(pairs, rowAt(item, cellOf(item.items[0]), cellOf(item.items[1])))
		case item == tree || len(item.keys) == 1:
			for i, value := range item.items {
				if value.kind == yaml.SequenceNode && len(value.items) > 0 { // as in ["n01440764", "tench"]
					value = value.items[len(value.items)-1]
				}
				pairs = append(pairs, rowAt(value, item.keys[i], cellOf(value)))
			}
		default:
			record := rowAt(item)
			for _, key := range tree.items[0].keys {
				record.Cells = append(record.Cells, cellOf(item.get(key)))
			}
			records = append(records, record)
		}
	}
	switch count := len(names) + len(pairs) + len(records); {
	case count == len(names):
		return names, nil
	case count == len(records):
		return classesOfColumns(rowAt(tree, tree.items[0].keys...), records)
	case count != len(pairs):
		return nil, tree.Errorf("only some of the classes have a number (put a name with a colon in quotes)")
	}
	byKey, keyErr := readingOf(pairs, 1, 0)
	byValue, valueErr := readingOf(pairs, 0, 1)
	_, keysAreNumbers := table.Whole(pairs[0].Cells[0])
	switch {
	case keyErr == nil && valueErr == nil:
		return agreed(fromZero([]reading{byKey, byValue}))
	case keyErr == nil || valueErr != nil && keysAreNumbers:
		return byKey.names, keyErr
	}
	return byValue.names, valueErr
}

func cellOf(n *node) string {
	if n.null() {
		return ""
	}
	return n.text
}

const (
	lineNumber = `"?(?P<number>\d{1,9}(?:\.0+)?)"?`
	lineGap    = `[\s,;:=|]`
)

// numberedLine has the places of a number in a line. Beside a mere space it may be part
// of the name, as in "20 km", unless the least of the list is at most start.
var numberedLine = []struct {
	*regexp.Regexp
	start int
}{
	{regexp.MustCompile(`^` + lineNumber + `(?P<gap>[.)]?` + lineGap + `+(?:- )?)(?P<name>.+)$`), 1},
	{regexp.MustCompile(`^(?P<name>.+?)(?P<gap>` + lineGap + `+)` + lineNumber + `[\s,;]*$`), 0},
	{regexp.MustCompile(`^[^\s,;]+` + lineGap + `+` + lineNumber + `(?P<gap>` + lineGap + `+)(?P<name>.+)$`), 0},
}

// numberedLines gives nil if the lines have no numbers. Above numbers from 0, or
// if it says what the columns are, a first line is no class.
func numberedLines(lines []table.Row) ([]table.Row, error) {
	readings, err := lineReadings(lines)
	if readings == nil && err == nil && len(lines) > 2 {
		words := strings.FieldsFunc(lines[0].Cells[0], func(r rune) bool { return strings.ContainsRune(" \t,;", r) })
		if below, belowErr := lineReadings(lines[1:]); len(words) > 1 && isClassHeader(table.Row{Cells: words}) || below != nil && below[0].First == 0 {
			if readings, err = below, belowErr; below != nil {
				lines[0].Skip("a title")
			}
		}
	}
	if readings == nil {
		return nil, err
	}
	return agreed(fromZero(readings))
}

// lineReadings also gives the fault of numbers that are plainly meant for the classes'.
func lineReadings(lines []table.Row) (readings []reading, fault error) {
	for _, place := range numberedLine {
		var pairs []table.Row
		uses, commonest, starts, spaced := map[string]int{}, 0, false, true
		for _, line := range lines {
			match := place.FindStringSubmatch(line.Cells[0])
			if match == nil {
				break
			}
			name, number := unquoted(match[place.SubexpIndex("name")]), match[place.SubexpIndex("number")]
			value, _ := table.Whole(number)
			uses[name]++
			commonest, starts = max(commonest, uses[name]), starts || value <= place.start
			spaced = spaced && match[place.SubexpIndex("gap")] == " "
			pairs = append(pairs, table.Row{Path: line.Path, Line: line.Line, Cells: []string{name, number}})
		}
		if len(pairs) < len(lines) || spaced && 2*commonest > len(lines) { // as in "grade 1", "grade 2"
			continue
		}
		if r, err := readingOf(pairs, 0, 1); err == nil {
			readings = append(readings, r)
		} else if starts || !spaced {
			fault = cmp.Or(fault, err)
		}
	}
	return readings, fault
}

func unquoted(name string) string {
	name = strings.Trim(name, " \t,;")
	if last := len(name) - 1; last > 0 && name[0] == name[last] && (name[0] == '"' || name[0] == '\'') {
		return name[1:last]
	}
	return name
}

// What heads the columns of a table of classes, the surest first.
var (
	nameHeaders = []string{"name", "class name", "classname", "label name", "category name", "signname", "class", "label", "category"}
	labelHeader = regexp.MustCompile(`(?i)^(class|label|category|target|y)[ _.-]*(` + numberWords + `)?\.?$`)
	countHeader = regexp.MustCompile(`(?i)^(` + numberWords + `)\.?$`)
)

const numberWords = `id|index|idx|number|num|no|nr|code|#`

func headsNumbers(cell string) bool {
	return labelHeader.MatchString(cell) || countHeader.MatchString(cell)
}

func isClassHeader(row table.Row) bool {
	return (row.Column(nameHeaders...) >= 0 || slices.ContainsFunc(row.Cells, headsNumbers)) && !slices.ContainsFunc(row.Cells, isWhole)
}

func isWhole(cell string) bool {
	_, ok := table.Whole(cell)
	return ok
}

// classesOfTable reads a CSV, which needs a header unless its lines are numbered.
func classesOfTable(path string, lines []table.Row) ([]table.Row, error) {
	t, err := table.Open(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	header, err := t.Header("the column name: add one, or give a .txt file with a name on each line", isClassHeader)
	if err != nil {
		if names, lineErr := numberedLines(lines); names != nil || lineErr != nil {
			return names, lineErr
		}
		return nil, err
	}
	rows, err := t.Rest(maxCells)
	if err != nil {
		return nil, err
	}
	return classesOfColumns(header, rows)
}

// classesOfColumns takes the numbers from any column that counts the rows. One whose
// header names the labels goes before the others, and one with no header after them.
func classesOfColumns(header table.Row, rows []table.Row) ([]table.Row, error) {
	nameColumn, err := findNames(header, rows)
	if err != nil {
		return nil, err
	}
	var labels, counts, unnamed []reading
	var fault, doubt error
	for column, name := range header.Cells {
		switch r, err := readingOf(rows, nameColumn, column); {
		case column == nameColumn:
		case err != nil && headsNumbers(name) && slices.ContainsFunc(rows, func(row table.Row) bool { return isWhole(row.Cells[column]) }):
			if fault = cmp.Or(fault, err); labelHeader.MatchString(name) {
				doubt = cmp.Or(doubt, err)
			}
		case err != nil:
		case labelHeader.MatchString(name):
			labels = append(labels, r)
		case name == "":
			unnamed = append(unnamed, r)
		case countHeader.MatchString(name) || r.First == 0 || slices.IsSorted(r.Rows):
			counts = append(counts, r)
		default:
			fault = cmp.Or(fault, header.Errorf("%q may number the classes: head it id if it does, and else remove it", name))
		}
	}
	switch {
	case labels != nil:
		return agreed(labels)
	case counts != nil && doubt == nil:
		return agreed(counts)
	case fault != nil:
		return nil, cmp.Or(doubt, fault)
	case unnamed != nil:
		return agreed(unnamed)
	}
	for i := range rows {
		rows[i].Cells = rows[i].Cells[nameColumn:]
	}
	return rows, nil
}

// findNames prefers a column of text with a known header, and then the only column of text.
func findNames(header table.Row, rows []table.Row) (int, error) {
	ofText, columns := table.Row{Cells: make([]string, len(header.Cells))}, []int(nil)
	for column, name := range header.Cells {
		if slices.ContainsFunc(rows, func(row table.Row) bool { return row.Cells[column] != "" && !isWhole(row.Cells[column]) }) {
			ofText.Cells[column], columns = name, append(columns, column)
		}
	}
	switch known := ofText.Column(nameHeaders...); {
	case known >= 0:
		return known, nil
	case len(columns) == 1:
		return columns[0], nil
	case columns == nil && header.Column(nameHeaders...) >= 0:
		return header.Column(nameHeaders...), nil
	}
	return 0, header.Errorf("no column is plainly the classes' names: head it name")
}
