package dataset

import (
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"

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
	rows, err := readRows(file, index)
	if err != nil {
		return nil, err
	}
	rows, column := skipTitles(rows, index)
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s names no image: names look like %q", file, from.name(0))
	}
	if column < 0 {
		if column, err = imageColumn(rows, index, from.labels); err != nil {
			return nil, err
		}
	}
	listed := make([]bool, len(from.labels))
	for _, row := range rows {
		name := row.Cells[min(column, len(row.Cells)-1)]
		switch image := index.find(name); {
		case column >= len(row.Cells) && isNumber(name):
			return nil, row.Errorf("the row has no column %d, where line %d names an image (start a title with #)", column+1, rows[0].Line)
		case image == table.Missing:
			return nil, row.Errorf("there is no image %q: names look like %q%s", name, from.name(0), pick(row.Line == rows[0].Line, " (start a title with #)", ""))
		case image == table.Ambiguous:
			return nil, row.Errorf("%q could be more than one image: names look like %q", name, from.name(0))
		default:
			listed[image] = true
		}
	}
	return listed, nil
}

// readRows drops comments, and parts lines such as "file.png 2" in two.
func readRows(file string, index imageIndex) ([]table.Row, error) {
	t, err := table.Read(file, maxListSize)
	if err != nil {
		return nil, err
	}
	var rows []table.Row
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		if strings.HasPrefix(row.Cells[0], "#") {
			continue
		}
		if line := row.Cells[0]; len(row.Cells) == 1 && strings.Contains(line, " ") && index.find(line) == table.Missing {
			row.Cells = partAtSpace(line, index)
		}
		rows = append(rows, row)
	}
	return rows, t.Err()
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

// imageColumn prefers a file's name to a number, which may be a label or a count.
// Of two columns of numbers, one must be the labels of the images in the other.
func imageColumn(rows []table.Row, index imageIndex, labels []int32) (int, error) {
	first := rows[0].Cells
	column := slices.IndexFunc(first, isImageFile)
	if column < 0 {
		column = max(0, slices.IndexFunc(first, func(cell string) bool { return index.find(cell) != table.Missing }))
	}
	labelsBeside := func(images, beside int) bool {
		return !slices.ContainsFunc(rows, func(row table.Row) bool {
			if len(row.Cells) != 2 {
				return true
			}
			image := index.find(row.Cells[images])
			return image < 0 || rowNumber(row.Cells[beside]) != strconv.Itoa(int(labels[image]))
		})
	}
	if left, right := labelsBeside(0, 1), labelsBeside(1, 0); left != right {
		return pick(left, 0, 1), nil
	}
	for _, row := range rows {
		if other := secondImage(row.Cells, column, index); other != "" {
			return 0, row.Errorf("both %q and %q could name an image: give one image a line, or a header such as index,label", row.Cells[column], other)
		}
	}
	return column, nil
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

// resembles tells a misspelt image, which is an error, from a title.
func (x imageIndex) resembles(cell string) bool {
	if isImageFile(cell) || !strings.Contains(cell, " ") && strings.ContainsAny(cell, `0123456789/\`) {
		return true
	}
	cell = foldPath(cell)
	slips := min(2, len(cell)/3)
	for name := range x {
		if max(len(name)-len(cell), len(cell)-len(name)) <= slips && levenshtein.ComputeDistance(name, cell) <= slips {
			return true
		}
	}
	return false
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// floatForm leaves out 1.000, which may be a thousand.
var floatForm = regexp.MustCompile(`^\d+[.,](0{1,2}|0{4,}|\d+[eE]\+?\d+)$`)

// rowNumber spells 3.0 and 3.0e+00, as pandas and NumPy write them, as 3.
func rowNumber(text string) string {
	if value, ok := table.Number(text); ok && floatForm.MatchString(text) && value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return text
}

// imageIndex finds an image by any end of its path, with or without the extension.
type imageIndex map[string]int

func indexImages(from *source) imageIndex {
	index := imageIndex{}
	for image := range from.labels {
		name := foldPath(from.name(image))
		for _, form := range []string{name, strings.TrimSuffix(name, path.Ext(name))} {
			for more := true; more; _, form, more = strings.Cut(form, "/") {
				if other, taken := index[form]; taken && other != image {
					index[form] = table.Ambiguous
				} else {
					index[form] = image
				}
			}
		}
	}
	return index
}

func foldPath(name string) string {
	return norm.NFC.String(strings.ToLower(strings.ReplaceAll(name, `\`, "/")))
}

// find also takes a path that starts above the data set, such as an absolute one.
func (x imageIndex) find(name string) int {
	name = foldPath(name)
	if _, asItIs := x[name]; !asItIs {
		name = rowNumber(name)
	}
	for {
		if image, ok := x[name]; ok {
			return image
		}
		// The folder must match too: dog/1.png is not cat/1.png.
		if _, name, _ = strings.Cut(name, "/"); !strings.Contains(name, "/") {
			return table.Missing
		}
	}
}
