package dataset

import (
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"

	"colep/internal/input/table"
)

// imageIndex finds an image by any end of its path, with or without the extension, or by its row.
type imageIndex struct {
	files map[string]int
	rows  int // of an array, whose names need no map
}

func indexImages(from *source) imageIndex {
	if isNumber(from.name(0)) {
		return imageIndex{rows: len(from.labels)}
	}
	files := map[string]int{}
	for image := range from.labels {
		name := foldPath(from.name(image))
		for _, form := range []string{name, strings.TrimSuffix(name, path.Ext(name))} {
			for more := true; more; _, form, more = strings.Cut(form, "/") {
				if other, taken := files[form]; taken && other != image {
					files[form] = table.Ambiguous
				} else {
					files[form] = image
				}
			}
		}
	}
	return imageIndex{files: files}
}

func foldPath(name string) string {
	return norm.NFC.String(strings.ToLower(strings.ReplaceAll(name, `\`, "/")))
}

// find also takes a path that starts above the data set, such as an absolute one.
func (x imageIndex) find(name string) int {
	if x.files == nil {
		name = rowNumber(name)
		if row, err := strconv.Atoi(name); err == nil && row >= 0 && row < x.rows && name == strconv.Itoa(row) {
			return row
		}
		return table.Missing
	}
	name = foldPath(name)
	if _, asItIs := x.files[name]; !asItIs {
		name = rowNumber(name)
	}
	for {
		if image, ok := x.files[name]; ok {
			return image
		}
		// The folder must match too: dog/1.png is not cat/1.png.
		if _, name, _ = strings.Cut(name, "/"); !strings.Contains(name, "/") {
			return table.Missing
		}
	}
}

// resembles tells a misspelt image, which is an error, from a title.
func (x imageIndex) resembles(cell string) bool {
	if isImageFile(cell) || !strings.Contains(cell, " ") && strings.ContainsAny(cell, `0123456789/\`) {
		return true
	}
	cell = foldPath(cell)
	slips := min(2, len(cell)/3)
	for name := range x.files {
		if max(len(name)-len(cell), len(cell)-len(name)) <= slips && levenshtein.ComputeDistance(name, cell) <= slips {
			return true
		}
	}
	return x.files == nil && isNumber(strings.ReplaceAll(cell, " ", ""))
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// floatForm leaves out 1.000, which may be a thousand.
var floatForm = regexp.MustCompile(`^\d+[.,](0{1,2}|0{4,}|\d+[eE]\+?\d+)$`)

// rowNumber spells 3.0 and 3.0e+00, as pandas and NumPy write them, as 3.
func rowNumber(text string) string {
	if !strings.ContainsAny(text, ".,") {
		return text
	}
	if value, ok := table.Number(text); ok && floatForm.MatchString(text) && value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return text
}
