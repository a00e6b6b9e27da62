package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/table"
)

const (
	maxListSize = 256 << 20
	// maxTitleLines is how many lines above a list's first image may be a title.
	maxTitleLines = 4
)

// imageWords head the column that names the images, the surest first.
var imageWords = []string{"path", "filename", "file", "image", "index", "idx", "row", "name", "id"}

// readList marks the images that a file names, one a line.
func readList(file string, from *source) ([]bool, error) {
	index := indexImages(from)
	list, err := openList(file, index)
	if err != nil {
		return nil, err
	}
	defer list.Close()
	var column int
	if list.ahead, column = skipTitles(list.ahead, index); len(list.ahead) == 0 {
		return nil, cmp.Or(list.Err(), fmt.Errorf("%s names no image: names look like %q", file, from.name(0)))
	}
	first := list.ahead[0]
	markerOf := func(column int) *marker {
		return &marker{column: column, firstLine: first.Line, index: index, from: from, listed: make([]bool, len(from.labels))}
	}
	usual, beside := markerOf(column), []*marker(nil)
	if column < 0 {
		// Of two columns of numbers, one must be the labels of the images in the other.
		usual.column, usual.guessed, beside = likelyColumn(first.Cells, index), true, []*marker{markerOf(0), markerOf(1)}
	}
	for row := range list.rows {
		usual.mark(row)
		if beside = slices.DeleteFunc(beside, func(m *marker) bool { return !m.markIfLabelled(row) }); usual.err != nil && len(beside) == 0 {
			return nil, usual.err
		}
	}
	if len(beside) == 1 {
		return beside[0].listed, list.Err()
	}
	return usual.listed, cmp.Or(list.Err(), usual.err)
}

// marker gathers the images that one column of a list names, up to its first fault.
type marker struct {
	column, firstLine int
	guessed           bool // no header tells the column
	index             imageIndex
	from              *source
	listed            []bool
	err               error
}

func (m *marker) mark(row table.Row) {
	if m.err != nil {
		return
	}
	name := row.Cells[min(m.column, len(row.Cells)-1)]
	switch image := m.index.find(name); {
	case m.guessed && secondImage(row.Cells, m.column, m.index) != "":
		m.err = row.Errorf("both %q and %q could name an image: give one image a line, or a header such as index,label", name, secondImage(row.Cells, m.column, m.index))
	case m.column >= len(row.Cells) && isNumber(name):
		m.err = row.Errorf("the row has no column %d, where line %d names an image (start a title with #)", m.column+1, m.firstLine)
	case image == table.Missing:
		m.err = row.Errorf("there is no image %q: names look like %q%s", name, m.from.name(0), pick(row.Line == m.firstLine, " (start a title with #)", ""))
	case image == table.Ambiguous:
		m.err = row.Errorf("%q could be more than one image: names look like %q", name, m.from.name(0))
	default:
		m.listed[image] = true
	}
}

// markIfLabelled asks that the row is an image and, in its other cell, that image's label.
func (m *marker) markIfLabelled(row table.Row) bool {
	if len(row.Cells) != 2 {
		return false
	}
	image := m.index.find(row.Cells[m.column])
	if image < 0 || rowNumber(row.Cells[1-m.column]) != strconv.Itoa(int(m.from.labels[image])) {
		return false
	}
	m.listed[image] = true
	return true
}

// imageList streams a file about images. It drops comments, and parts lines such as "file.png 2" in two.
type imageList struct {
	*table.Table
	index imageIndex
	ahead []table.Row // the first rows, among which are any title and header
}

func openList(file string, index imageIndex) (*imageList, error) {
	t, err := table.Open(file, maxListSize)
	if err != nil {
		return nil, err
	}
	list := &imageList{Table: t, index: index}
	var first []table.Row
	for row := range list.rows {
		if first = append(first, row); len(first) > maxTitleLines+1 {
			break
		}
	}
	list.ahead = first
	return list, nil
}

// rows yields what is ahead, and then the rest of the file.
func (l *imageList) rows(yield func(table.Row) bool) {
	for _, row := range l.ahead {
		if !yield(row) {
			return
		}
	}
	for row, ok := l.Next(); ok; row, ok = l.Next() {
		if strings.HasPrefix(row.Cells[0], "#") {
			continue
		}
		if line := row.Cells[0]; len(row.Cells) == 1 && strings.Contains(line, " ") && l.index.find(line) == table.Missing {
			row.Cells = partAtSpace(line, l.index)
		}
		if !yield(row) {
			return
		}
	}
}

func partAtSpace(line string, index imageIndex) []string {
	last := strings.LastIndexByte(line, ' ')
	front, back := strings.TrimSpace(line[:last]), line[last+1:]
	_, labelled := table.Number(back)
	if isImageFile(front) || labelled && index.find(front) != table.Missing || slices.Contains(imageWords, strings.ToLower(front)) {
		return []string{front, back}
	}
	if number, name, _ := strings.Cut(line, " "); isNumber(number) && isImageFile(name) {
		return []string{number, strings.TrimSpace(name)}
	}
	return []string{line}
}

// skipTitles passes over the first lines that neither name an image nor seem to
// try. If a header tells the images' column it returns that, and else −1.
func skipTitles(rows []table.Row, index imageIndex) (rest []table.Row, column int) {
	column = -1
	for skipped := 0; skipped < maxTitleLines && len(rows) > 0; skipped++ {
		row := rows[0]
		if slices.ContainsFunc(row.Cells, func(cell string) bool { return index.find(cell) != table.Missing }) {
			break
		}
		if named := row.Column(imageWords...); named >= 0 {
			column = named
		} else if slices.ContainsFunc(row.Cells, index.resembles) {
			break
		} else {
			row.Skip("a title")
		}
		rows = rows[1:]
	}
	if len(rows) > 0 && column >= 0 && (column >= len(rows[0].Cells) || index.find(rows[0].Cells[column]) == table.Missing) {
		column = -1 // the word meant something else, such as a class's name
	}
	return rows, column
}

// likelyColumn prefers a file's name to a number, which may be a label or a count.
func likelyColumn(cells []string, index imageIndex) int {
	if column := slices.IndexFunc(cells, isImageFile); column >= 0 {
		return column
	}
	return max(0, slices.IndexFunc(cells, func(cell string) bool { return index.find(cell) != table.Missing }))
}

// secondImage finds another cell of the same kind that names an image.
func secondImage(cells []string, column int, index imageIndex) string {
	for i, cell := range cells {
		if i != column && column < len(cells) && isNumber(rowNumber(cell)) == isNumber(rowNumber(cells[column])) && index.find(cell) >= 0 {
			return cell
		}
	}
	return ""
}
