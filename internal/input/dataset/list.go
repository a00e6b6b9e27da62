package dataset

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"colep/internal/input/table"
)

const (
	maxListSize = 256 << 20
	// maxTitleLines is how many lines above a list's first image may be a title.
	maxTitleLines = 4
)

// readList marks the images that a file names, one a line.
func readList(file string, from *source) ([]bool, error) {
	t, err := table.Read(file, maxListSize)
	if err != nil {
		return nil, err
	}
	index, listed := indexImages(from), make([]bool, len(from.labels))
	column, titles := -1, 0
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		if strings.HasPrefix(row.Cells[0], "#") {
			continue
		}
		if column < 0 {
			column = imageColumn(row.Cells, index)
			if titles++; column < 0 && titles <= maxTitleLines && !slices.ContainsFunc(row.Cells, looksLikeImage) {
				continue
			}
			column = max(column, 0)
		}
		name := row.Cells[min(column, len(row.Cells)-1)]
		switch image := index.find(name); image {
		case table.Missing:
			return nil, row.Errorf("there is no image %q: names look like %q", name, from.name(0))
		case table.Ambiguous:
			return nil, row.Errorf("%q could be more than one image: names look like %q", name, from.name(0))
		default:
			listed[image] = true
		}
		if other := secondImage(row.Cells, column, index); other != "" {
			return nil, row.Errorf("both %q and %q could name an image: give one image a line", name, other)
		}
	}
	if t.Err() == nil && column < 0 {
		return nil, fmt.Errorf("%s names no image: names look like %q", file, from.name(0))
	}
	return listed, t.Err()
}

// imageColumn prefers a file's name to a number, which may be a label or a count.
func imageColumn(cells []string, index imageIndex) int {
	if column := slices.IndexFunc(cells, isImageFile); column >= 0 {
		return column
	}
	return slices.IndexFunc(cells, func(cell string) bool { return index.find(cell) != table.Missing })
}

// secondImage finds another cell of the same kind that names an image.
func secondImage(cells []string, column int, index imageIndex) string {
	for i, cell := range cells {
		if i != column && column < len(cells) && isNumber(cell) == isNumber(cells[column]) && index.find(cell) >= 0 {
			return cell
		}
	}
	return ""
}

// looksLikeImage tells a misspelt first image, which is an error, from a title.
func looksLikeImage(cell string) bool {
	return isImageFile(cell) || !strings.Contains(cell, " ") && strings.ContainsAny(cell, "0123456789")
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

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
