package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"
)

// MaxTitleRows is how far down the header may be.
const MaxTitleRows = 20

// Table yields the rows of a file separated by commas, semicolons or tabs.
type Table struct {
	path   string
	reader *csv.Reader
	width  int // of the header, once it is found
	err    error
}

// Row is a line that is not blank. Its cells are trimmed.
type Row struct {
	Path  string
	Line  int
	Cells []string
}

// Read opens a table of at most limit bytes.
func Read(path string, limit int64) (*Table, error) {
	text, err := ReadText(path, limit)
	if err != nil {
		return nil, err
	}
	return parse(path, text), nil
}

func parse(path, text string) *Table {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator(text), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	return &Table{path: path, reader: reader}
}

var quoted = regexp.MustCompile(`"[^"]*"`)

// separator prefers tabs and semicolons, since files that use them have decimal commas.
func separator(text string) rune {
	var lines []string
	for line := range strings.Lines(text) {
		if line = quoted.ReplaceAllString(strings.TrimRight(line, " \t\n"), ""); strings.ContainsAny(line, ",;\t") {
			lines = append(lines, line)
		}
		if len(lines) == 2*MaxTitleRows {
			break
		}
	}
	for _, candidate := range "\t;" {
		count := 0
		for _, line := range lines {
			if strings.ContainsRune(line, candidate) {
				count++
			}
		}
		if 2*count > len(lines) {
			return candidate
		}
	}
	return ','
}

// Next returns the next row, or false at the end or on an error. After Header,
// every row has as many cells as the header.
func (t *Table) Next() (Row, bool) {
	for t.err == nil {
		cells, err := t.reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.err = fmt.Errorf("%s: %w", t.path, err)
			break
		}
		row := Row{Path: t.path, Cells: cells}
		row.Line, _ = t.reader.FieldPos(0)
		used := 0
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				used = i + 1
			}
		}
		if row.Cells = cells[:used]; used > 0 && t.width > 0 {
			t.err = row.Widen(t.width)
		}
		if used > 0 && t.err == nil {
			return row, true
		}
	}
	return Row{}, false
}

// Err is the error that stopped Next, if any.
func (t *Table) Err() error { return t.err }

// Header skips any title and returns the first row that isHeader accepts. The
// error says that no row has what is wanted.
func (t *Table) Header(wanted string, isHeader func(Row) bool) (Row, error) {
	var titles []Row
	for range MaxTitleRows {
		row, ok := t.Next()
		if !ok {
			break
		}
		if isHeader(row) {
			for _, title := range titles {
				title.Skip("a title")
			}
			t.width = len(row.Cells)
			return row, nil
		}
		titles = append(titles, row)
	}
	if t.err != nil {
		return Row{}, t.err
	}
	return Row{}, fmt.Errorf("%s has no header row with %s", t.path, wanted)
}

// Errorf returns an error that starts with the row's file and line.
func (r Row) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.Path, r.Line, fmt.Errorf(format, args...))
}

// Widen gives the row as many cells as its header has.
func (r *Row) Widen(width int) error {
	if len(r.Cells) > width {
		return r.Errorf("the row has %d cells and the header %d (decimal commas need semicolons between cells)", len(r.Cells), width)
	}
	r.Cells = append(r.Cells, make([]string, width-len(r.Cells))...)
	return nil
}

// Skip logs that the row is passed over, and what it was taken for.
func (r Row) Skip(takenFor string) {
	logrus.Warnf("%s:%d: skipping %.80q as %s", r.Path, r.Line, strings.Join(r.Cells, ", "), takenFor)
}

// Has reports whether a cell holds the word, in any letter case.
func (r Row) Has(word string) bool { return r.Column(word) >= 0 }

// Column finds the first of the words that some cell holds, or is Missing.
func (r Row) Column(words ...string) int {
	for _, word := range words {
		if column := slices.IndexFunc(r.Cells, func(cell string) bool { return fold(cell) == fold(word) }); column >= 0 {
			return column
		}
	}
	return Missing
}

// Some lists the first few names, for a message.
func Some(names []string) string {
	const shown = 8
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// Number reads a finite number with a decimal point or comma, or a percentage.
// It suits values below 1,000, where a comma cannot be a thousands separator.
func Number(cell string) (float64, bool) {
	cell, isPercent := strings.CutSuffix(cell, "%")
	if cell = strings.TrimSpace(cell); strings.Trim(cell, "0123456789.,eE+-") != "" {
		return 0, false
	}
	if isPercent {
		cell += "e-2" // exact, as dividing by 100 is not
	}
	value, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return value, err == nil
}
