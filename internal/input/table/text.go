// Package table reads the text files that people type or save from a
// spreadsheet, so that the way a file was saved does not change what it means.
package table

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText returns a file of at most limit bytes as UTF-8 with \n line ends.
// The file is UTF-8, or UTF-16 with a byte order mark.
func ReadText(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	tooLarge := fmt.Errorf("%s is past the limit of %d MiB", path, limit>>20)
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return "", tooLarge
	}
	raw, err := io.ReadAll(io.LimitReader(file, limit+1)) // a pipe has no size
	if err != nil {
		return "", err
	}
	if int64(len(raw)) > limit {
		return "", tooLarge
	}
	return decodeText(path, raw)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func decodeText(path string, raw []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text := lineEnds.Replace(string(decoded))
	if bad := strings.IndexAny(text, "\x00"+string(utf8.RuneError)); bad >= 0 {
		return "", fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", path, 1+strings.Count(text[:bad], "\n"))
	}
	return text, nil
}
