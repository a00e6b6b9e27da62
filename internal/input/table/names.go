package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Index finds a name as it is spelt, or else regardless of letter case and of
// how words are joined: grizzly+bear, Grizzly Bear and grizzly_bear are one.
type Index struct {
	exact, folded map[string]int
}

// Results of Find that are not positions.
const (
	Missing   = -1
	Ambiguous = -2
)

// NewIndex indexes names by their position.
func NewIndex(names []string) Index {
	index := Index{exact: make(map[string]int, len(names)), folded: make(map[string]int, len(names))}
	add := func(positions map[string]int, key string, position int) {
		if _, taken := positions[key]; taken {
			position = Ambiguous
		}
		positions[key] = position
	}
	for i, name := range names {
		add(index.exact, name, i)
		add(index.folded, fold(name), i)
	}
	return index
}

// Find returns the position of a name, Missing or Ambiguous.
func (x Index) Find(name string) int {
	if position, ok := x.exact[name]; ok {
		return position
	}
	if position, ok := x.folded[fold(name)]; ok {
		return position
	}
	return Missing
}

var joiners = strings.NewReplacer("+", " ", "_", " ", "\u00a0", " ")

func fold(name string) string {
	return joiners.Replace(norm.NFC.String(strings.ToLower(name)))
}

// Lines returns the lines of a file that are neither blank nor # comments, each
// as a row of one cell.
func Lines(path string, limit int64) ([]Row, error) {
	text, err := ReadText(path, limit)
	if err != nil {
		return nil, err
	}
	var rows []Row
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); strings.Trim(line, ",; \t") != "" && line[0] != '#' {
			rows = append(rows, Row{Path: path, Line: i + 1, Cells: []string{line}})
		}
	}
	return rows, nil
}

// NumberedNames reads a list such as AwA2's classes.txt, whose lines are
// "1 antelope", "2 grizzly+bear" and so on. The numbers must count up from 1.
func NumberedNames(path string, limit int64) ([]string, error) {
	t, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	var names []string
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		cells := slices.DeleteFunc(row.Cells, func(cell string) bool { return cell == "" })
		if len(cells) == 1 {
			cells = strings.SplitN(strings.Join(strings.Fields(cells[0]), " "), " ", 2)
		}
		number := slices.Index(cells, strconv.Itoa(len(names)+1))
		switch {
		case len(cells) >= 2 && (number == 0 || number == 1):
			names = append(names, norm.NFC.String(cells[1-number]))
		case names != nil:
			return nil, row.Errorf("expected the number %d and a name, not %.60q", len(names)+1, strings.Join(cells, " "))
		default:
			row.Cells = cells
			row.Skip("a title")
		}
	}
	if t.Err() == nil && names == nil {
		return nil, fmt.Errorf("%s has no line with the number 1 and a name", path)
	}
	return names, t.Err()
}
