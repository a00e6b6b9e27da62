package table

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
)

const (
	// MaxTitleRows is how far down the header may be.
	MaxTitleRows = 20
	maxRowCells  = 1 << 17
	maxGathered  = 1 << 17 // rows
	// openingBytes is how much of a file may be read to tell its separator.
	openingBytes = 256 << 10
)

// Table yields the rows of a file separated by commas, semicolons or tabs. It holds one at a time.
type Table struct {
	feed   feed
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

// Open opens a table of at most limit bytes.
func Open(path string, limit int64) (*Table, error) {
	source, err := openText(path, limit)
	if err != nil {
		return nil, err
	}
	return newTable(source), nil
}

func newTable(source *text) *Table {
	t := &Table{feed: feed{text: source}}
	for f := &t.feed; len(f.opening) < openingBytes && f.err == nil; {
		var line []byte
		line, f.err = source.next()
		f.opening = append(f.opening, line...)
	}
	t.feed.separator = separator(string(t.feed.opening))
	t.reader = csv.NewReader(&t.feed)
	t.reader.Comma, t.reader.FieldsPerRecord = t.feed.separator, -1
	t.reader.TrimLeadingSpace = t.reader.Comma != '\t'
	return t
}

// Close releases the file.
func (t *Table) Close() { _ = t.feed.file.Close() }

// feed gives the CSV reader a line at a time, and stops a row before it fills the memory.
type feed struct {
	*text
	separator    rune
	opening      []byte // the lines that were read to tell the separator
	pending      []byte
	err          error // of the text, due once those are used up
	bytes, cells int   // of the row so far
}

func (f *feed) Read(into []byte) (int, error) {
	if len(f.pending) == 0 {
		if len(f.opening) > 0 {
			end := cmp.Or(bytes.IndexByte(f.opening, '\n')+1, len(f.opening))
			f.pending, f.opening = f.opening[:end], f.opening[end:]
		} else if f.err == nil {
			f.pending, f.err = f.next()
		}
		if len(f.pending) == 0 {
			return 0, f.err
		}
		f.bytes += len(f.pending) - 1 // so that blank lines count for nothing
		if f.cells += bytes.Count(f.pending, []byte{byte(f.separator)}); f.bytes > maxLine || f.cells > maxRowCells {
			return 0, fmt.Errorf("%s has a row past the limit of %d cells or %d MiB", f.path, maxRowCells, maxLine>>20)
		}
	}
	count := copy(into, f.pending)
	f.pending = f.pending[count:]
	return count, nil
}

var quoted = regexp.MustCompile(`"[^"]*"`)

// separator prefers tabs and semicolons, since files that use them have decimal commas.
func separator(text string) rune {
	var lines []string
	for line := range strings.Lines(text) {
		line = line[:min(len(line), openingBytes)]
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
		t.feed.bytes, t.feed.cells = 0, 0
		cells, err := t.reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if t.err = err; err != nil {
			if _, unnamed := errors.AsType[*csv.ParseError](err); unnamed {
				t.err = fmt.Errorf("%s: %w", t.feed.path, err)
			}
			break
		}
		row := Row{Path: t.feed.path, Cells: cells}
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

// Rest gathers the rows that are left, and refuses more than so many cells.
func (t *Table) Rest(most int) (rows []Row, err error) {
	cells := 0
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		if cells += len(row.Cells); cells > most || len(rows) == maxGathered {
			return nil, row.Errorf("the table is past the limit of %d cells or %d rows", most, maxGathered)
		}
		rows = append(rows, row)
	}
	return rows, t.err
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
	return Row{}, fmt.Errorf("%s has no header row with %s", t.feed.path, wanted)
}

// Errorf returns an error that starts with the row's file and line.
func (r Row) Errorf(format string, args ...any) error {
	return badinput.Position{File: r.Path, Line: r.Line}.Errorf(format, args...)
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
