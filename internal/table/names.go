package table

import (
	"regexp"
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

var numbered = regexp.MustCompile(`^"?(\d+)"?[\s,;]+"?(.*?)"?[\s,;]*$`)

// NumberedNames reads a list such as AwA2's classes.txt, whose lines are
// "1 antelope", "2 grizzly+bear" and so on. The numbers must count up from 1.
func NumberedNames(path string, limit int64) ([]string, error) {
	rows, err := Lines(path, limit)
	if err != nil {
		return nil, err
	}
	var names []string
	for i, row := range rows {
		match := numbered.FindStringSubmatch(row.Cells[0])
		if match == nil && len(names) == 0 && i < min(maxTitleRows, len(rows)-1) {
			continue
		}
		if match == nil || strings.TrimLeft(match[1], "0") != strconv.Itoa(len(names)+1) {
			return nil, row.Errorf("expected the number %d and a name, not %.60q", len(names)+1, row.Cells[0])
		}
		names = append(names, norm.NFC.String(match[2]))
	}
	return names, nil
}
