// Package table reads the text files that people type or save from a
// spreadsheet, so that the way a file was saved does not change what it means.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the most bytes of a line, and of a row whose cells span lines.
const maxLine = 8 << 20

// text yields a file's lines as UTF-8 with \n at their ends. The file is UTF-8,
// or UTF-16 with a byte order mark.
type text struct {
	path    string
	limit   int64
	file    io.Closer
	unread  io.LimitedReader // a pipe has no size to go by
	scanner *bufio.Scanner
	line    int
}

func openText(path string, limit int64) (*text, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := newText(path, file, limit)
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, errors.Join(t.tooLarge(), file.Close())
	}
	return t, nil
}

func newText(path string, file io.ReadCloser, limit int64) *text {
	t := &text{path: path, limit: limit, file: file, unread: io.LimitedReader{R: file, N: limit + 1}}
	t.scanner = bufio.NewScanner(bufio.NewReaderSize(transform.NewReader(&t.unread, unicode.BOMOverride(unicode.UTF8.NewDecoder())), 64<<10))
	t.scanner.Buffer(nil, maxLine+1)
	t.scanner.Split(splitLines())
	return t
}

func (t *text) tooLarge() error {
	return fmt.Errorf("%s is past the limit of %d MiB", t.path, t.limit>>20)
}

// splitLines ends a line at \n, \r\n or \r. It searches no byte twice, however long the line.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		end := len(data)
		if found := bytes.IndexAny(data[searched:], "\r\n"); found >= 0 {
			end = searched + found
		}
		if rest := string(data[end:min(end+2, len(data))]); !atEOF && (rest == "" || rest == "\r") {
			searched = end
			return 0, nil, nil
		}
		if searched = 0; end == len(data) {
			return end, data, bufio.ErrFinalToken
		}
		if advance = end + 1; bytes.HasPrefix(data[end:], []byte("\r\n")) {
			advance++
		}
		data[end] = '\n'
		return advance, data[:end+1], nil
	}
}

// next returns a line that is valid until the next call, or io.EOF.
func (t *text) next() ([]byte, error) {
	scanned := t.scanner.Scan()
	t.line++
	switch line, err := t.scanner.Bytes(), t.scanner.Err(); {
	case t.unread.N == 0:
		return nil, t.tooLarge()
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("%s:%d: the line is past the limit of %d MiB", t.path, t.line, maxLine>>20)
	case err != nil:
		return nil, err
	case !scanned:
		return nil, io.EOF
	case bytes.IndexByte(line, 0) >= 0 || bytes.ContainsRune(line, utf8.RuneError):
		return nil, fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", t.path, t.line)
	default:
		return line, nil
	}
}

// eachLine visits the lines of a file of at most limit bytes.
func eachLine(path string, limit int64, visit func(number int, line []byte) error) error {
	t, err := openText(path, limit)
	if err != nil {
		return err
	}
	defer func() { _ = t.file.Close() }()
	for {
		line, err := t.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(t.line, line); err != nil {
			return err
		}
	}
}

// ReadText returns a file of at most limit bytes as UTF-8 with \n line ends.
func ReadText(path string, limit int64) (string, error) {
	var whole strings.Builder
	err := eachLine(path, limit, func(_ int, line []byte) error {
		_, err := whole.Write(line)
		return err
	})
	return whole.String(), err
}

// Lines returns the lines of a file that are neither blank nor # comments, each
// as a row of one cell. It refuses more than most.
func Lines(path string, limit int64, most int) (rows []Row, err error) {
	err = eachLine(path, limit, func(number int, line []byte) error {
		if line = bytes.TrimSpace(line); len(bytes.Trim(line, ",; \t")) > 0 && line[0] != '#' {
			rows = append(rows, Row{Path: path, Line: number, Cells: []string{string(line)}})
		}
		if len(rows) > most {
			return fmt.Errorf("%s is past the limit of %d lines", path, most)
		}
		return nil
	})
	return rows, err
}
