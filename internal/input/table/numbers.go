package table

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Numbering is the order that a column of numbers puts its rows in.
type Numbering struct {
	First int   // 0 or 1
	Rows  []int // the position of the row that has each number, from First on
}

// Whole reads a whole number that is not negative.
func Whole(cell string) (int, bool) {
	value, ok := Number(cell)
	return int(value), ok && value >= 0 && value <= math.MaxInt32 && value == math.Trunc(value)
}

// NumberingOf asks that a column holds each number from 0 or 1 on once, in any order.
func NumberingOf(rows []Row, column int) (Numbering, error) {
	n := Numbering{First: 1, Rows: slices.Repeat([]int{Missing}, len(rows))}
	for _, row := range rows {
		if number, ok := Whole(row.Cells[column]); ok && number == 0 {
			n.First = 0
		}
	}
	for i, row := range rows {
		number, ok := Whole(row.Cells[column])
		place := number - n.First
		if !ok || place >= len(rows) || n.Rows[place] != Missing {
			return n, row.Errorf("the number %q is repeated, or is not one of %d to %d", row.Cells[column], n.First, n.First+len(rows)-1)
		}
		n.Rows[place] = i
	}
	return n, nil
}

// NumberedNames reads a list such as AwA2's classes.txt, whose lines are "1 antelope",
// "2 grizzly+bear" and so on, and gives at most so many names in the order of their numbers.
func NumberedNames(path string, limit int64, most int) ([]string, error) {
	t, err := Open(path, limit)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	rows, err := t.Rest(4 * most)
	if err != nil {
		return nil, err
	}
	var pairs []Row
	for _, row := range rows {
		cells := slices.DeleteFunc(row.Cells, func(cell string) bool { return cell == "" })
		if len(cells) == 1 {
			cells = strings.SplitN(strings.Join(strings.Fields(cells[0]), " "), " ", 2)
		}
		number := slices.IndexFunc(cells, func(cell string) bool {
			value, ok := Whole(cell)
			return ok && (pairs != nil || value <= len(rows))
		})
		switch row.Cells = cells; {
		case len(cells) >= 2 && (number == 0 || number == 1):
			row.Cells = []string{cells[number], cells[1-number]}
			pairs = append(pairs, row)
		case pairs != nil:
			return nil, row.Errorf("expected a number and a name, not %.60q", strings.Join(cells, " "))
		default:
			row.Skip("a title")
		}
	}
	if pairs == nil {
		return nil, fmt.Errorf("%s has no line with a number and a name", path)
	}
	numbering, err := NumberingOf(pairs, 0)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, i := range numbering.Rows {
		names = append(names, norm.NFC.String(pairs[i].Cells[1]))
	}
	return names, nil
}
