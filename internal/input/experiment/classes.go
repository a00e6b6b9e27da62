package experiment

import (
	"regexp"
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

// readClasses reads a name on each line. No line is taken for a title, which would
// move every label by one, unless the lines below it are numbered.
func readClasses(file *node) ([]*node, error) {
	path, err := file.path()
	if err != nil {
		return nil, err
	}
	rows, err := table.Lines(path, maxFileSize)
	if err != nil {
		return nil, file.Errorf("classes: %w", err)
	}
	if len(rows) == 0 {
		return nil, file.Errorf("classes: %s names no class", path)
	}
	rows, err = withoutNumbers(rows)
	if err != nil {
		return nil, file.Errorf("classes: %w", err)
	}
	names := make([]*node, len(rows))
	for i, row := range rows {
		name := strings.TrimRight(row.Cells[0], ",;\t ") // a spreadsheet's empty columns
		if quoted := quotedCell.FindStringSubmatch(name); quoted != nil {
			name = strings.ReplaceAll(quoted[1], `""`, `"`)
		}
		names[i] = scalar(origin{Position: badinput.Position{File: path, Line: row.Line}}, name)
	}
	return names, nil
}

var (
	quotedCell   = regexp.MustCompile(`^"((?:[^"]|"")*)"$`)
	numberedLine = regexp.MustCompile(`^"?(\d{1,9})"?[\s,;:]+([^\s,;:].*)$`)
)

// withoutNumbers strips the numbers of a list whose lines are all numbered, from
// the first that has a 0 or a 1 on. Names such as "20 km" and "30 km" stay whole.
func withoutNumbers(rows []table.Row) ([]table.Row, error) {
	var numbers []int
	var names []table.Row
	for _, row := range rows {
		if match := numberedLine.FindStringSubmatch(row.Cells[0]); match != nil {
			number, _ := strconv.Atoi(match[1]) // the pattern admits only digits
			row.Cells = match[2:]
			numbers, names = append(numbers, number), append(names, row)
		} else if names != nil {
			return rows, nil
		}
	}
	titles := rows[:len(rows)-len(names)]
	if len(names) < 2 || numbers[0] > 1 || len(titles) > len(names) {
		return rows, nil
	}
	for i, number := range numbers {
		if number != numbers[0]+i {
			return nil, names[i].Errorf("the number %d is where %d should be: list the classes in the order of their labels, and put a name that starts with a number in quotes", number, numbers[0]+i)
		}
	}
	for _, title := range titles {
		title.Skip("a title")
	}
	return names, nil
}
