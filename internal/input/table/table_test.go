package table

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const clean = "name,share\n\"café, noir\",0.25\nstop,1e-3\n"

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var savedForms = map[string]string{
	"clean":         clean,
	"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":            strings.ReplaceAll(clean, "\n", "\r"),
	"UTF-16, tabs":  utf16("name\tshare\r\ncafé, noir\t0,25\r\nstop\t0,001\r\n"),
	"semicolons":    "sep=;\nname;share\ncafé, noir;0,25\nstop;1,00E-03",
	"title, blanks": "Shares, by name,\n,\nNAME,Share,,\n\n\"café, noir\",\"0,25\",,\n,,,\nstop,.001,,\n",
	"spaces":        "name , share\n \"café, noir\", 25%\nstop , 0.1 %\n",
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func shares(path string) (map[string]float64, error) {
	t, err := Open(path, 1<<20)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	header, err := t.Header("share", func(row Row) bool { return row.Has("share") })
	if err != nil {
		return nil, err
	}
	found, columns := map[string]float64{}, NewIndex(header.Cells)
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		found[row.Cells[columns.Find("name")]], _ = Number(row.Cells[columns.Find("share")])
	}
	return found, t.Err()
}

func TestSavedFormsAgree(t *testing.T) {
	for name, content := range savedForms {
		got, err := shares(write(t, content))
		if err != nil || !reflect.DeepEqual(got, map[string]float64{"café, noir": 0.25, "stop": 0.001}) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"name,share\nstop,0,25\n":    "t.csv:2: the row has 3 cells",
		"name,share\n\ncaf\xe9,1\n":  "t.csv:3: this is not UTF-8",
		"name,share\n\"stop,1\n":     "line 2",
		"a,b\n1,2\n":                 "no header row with share",
		strings.Repeat("a", 1<<20+1): "past the limit of 1 MiB",
	} {
		if _, err := shares(write(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", content, err, want)
		}
	}
}

func TestLineEndsMayStraddleReads(t *testing.T) {
	const rows = openingBytes * 2 / 5
	content := strings.Repeat("a,b\r\nc\rd\n", rows/3) + "\"last\r\nrow\""
	table := newTable(newText("t.csv", io.NopCloser(iotest.HalfReader(strings.NewReader(content))), 1<<20))
	all, err := table.Rest(1 << 20)
	if want := (Row{"t.csv", rows/3*3 + 1, []string{"last\nrow"}}); err != nil || !reflect.DeepEqual(all[len(all)-1], want) {
		t.Errorf("got %v, %v; want %v", all[max(0, len(all)-1):], err, want)
	}
}

func TestNumberRefusesWhatIsNotOne(t *testing.T) {
	for _, cell := range []string{"", "NaN", "inf", "1e999", "0x1p-2", "1,000.5", "1_0", "1 2", "%"} {
		if value, ok := Number(cell); ok {
			t.Errorf("%q read as %v", cell, value)
		}
	}
}

func TestIndexPrefersTheExactSpelling(t *testing.T) {
	index := NewIndex([]string{"a", "A", "grizzly+bear", "café", "x y", "x_y"})
	for name, want := range map[string]int{"a": 0, "A": 1, "Grizzly Bear": 2, "CAFE\u0301": 3, "X+Y": Ambiguous, "b": Missing} {
		if got := index.Find(name); got != want {
			t.Errorf("%q is at %d, want %d", name, got, want)
		}
	}
}

func TestNumberedNames(t *testing.T) {
	for _, content := range []string{"     1\tantelope\n     2\tblue whale\n", "Classes\r\n\r\n1;antelope;\r\n2;\"blue whale\"", "blue whale,2\nantelope,1"} {
		if got, err := NumberedNames(write(t, content), 1<<20, 10); err != nil || !slices.Equal(got, []string{"antelope", "blue whale"}) {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
	if _, err := NumberedNames(write(t, "1 a\n3 c\n"), 1<<20, 10); err == nil || !strings.Contains(err.Error(), "t.csv:2: the number \"3\"") {
		t.Errorf("a skipped line gave %v", err)
	}
}

// FuzzTable checks that every row is as wide as its header.
func FuzzTable(f *testing.F) {
	for _, content := range savedForms {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		rows := newTable(newText("t.csv", io.NopCloser(bytes.NewReader(raw)), 1<<20))
		header, _ := rows.Header("anything", func(Row) bool { return true })
		for row, ok := rows.Next(); ok; row, ok = rows.Next() {
			if len(row.Cells) != len(header.Cells) {
				t.Fatalf("%q under %q", row.Cells, header.Cells)
			}
		}
	})
}
