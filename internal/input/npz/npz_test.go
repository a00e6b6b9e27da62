package npz

import (
	"archive/zip"
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"codeberg.org/sbinet/npyio/npy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func inMemory(raw []byte) (*Archive, error) {
	return NewArchive("test.npz", bytes.NewReader(raw), int64(len(raw)))
}

func TestEveryNumPyTypeIsRead(t *testing.T) {
	archive := must(OpenArchive("testdata/types.npz"))
	defer archive.Close()
	if len(archive.Names()) != 14 {
		t.Fatalf("names: %q", archive.Names())
	}
	for _, name := range archive.Names() {
		values, shape, err := Load[int64](archive, name)
		if err != nil || !slices.Equal(values, []int64{0, 1, 2, 3, 100, 127}) || !slices.Equal(shape, []int{2, 3}) {
			t.Errorf("%s: %v of shape %v, %v", name, values, shape, err)
		}
		array, row := must(archive.Open(name)), make([]float32, 2)
		if err := Read(array, 4, row); err != nil || !slices.Equal(row, []float32{100, 127}) {
			t.Errorf("%s from 4: %v, %v", name, row, err)
		}
		wantError(t, Read(array, 5, row), "outside")
		array.Close()
	}
}

func TestOddArrays(t *testing.T) {
	archive := must(OpenArchive("testdata/odd.npz"))
	defer archive.Close()
	half, _, err := Load[float64](archive, "half")
	if err != nil || !slices.Equal(half[:4], []float64{-1.5, 0x1p-24, 65504, math.Inf(1)}) || !math.IsNaN(half[4]) {
		t.Errorf("half: %v, %v", half, err)
	}
	if negative, _, err := Load[int64](archive, "negative"); err != nil || !slices.Equal(negative, []int64{-1, -128}) {
		t.Errorf("negative: %v, %v", negative, err)
	}
	for name, want := range map[string]string{
		"negative": "whole number", "half": "whole number", "absent": `it holds ["negative"`,
		"text": "plain numbers", "objects": "plain numbers", "records": "plain numbers",
	} {
		_, _, err := Load[uint64](archive, name)
		wantError(t, err, want)
	}
}

func TestFortranOrder(t *testing.T) {
	archive := must(OpenArchive("testdata/odd.npz"))
	defer archive.Close()
	if got, _, err := Load[int64](archive, "fortran"); !slices.Equal(got, []int64{0, 1, 2, 3, 100, 127}) {
		t.Errorf("got %v, %v", got, err)
	}
	stored, want := make([]float32, 5*3*4), make([]float32, 5*3*4)
	for i := range want {
		want[i], stored[i/12+5*(i/4%3)+15*(i%4)] = float32(i), float32(i)
	}
	var content bytes.Buffer
	must(0, errors.Join(WriteHeader[float32](&content, 5, 3, 4), WriteValues(&content, stored)))
	path := filepath.Join(t.TempDir(), "f.npy")
	must(0, os.WriteFile(path, []byte(strings.Replace(strings.Replace(content.String(), "False", "True", 1), "}", "} ", 1)), 0o600))
	defer func(usual int) { slabBytes = usual }(slabBytes)
	for _, slabBytes = range []int{1, 100, 1000} {
		array, got := must(Open(path)), make([]float32, len(want))
		if err := errors.Join(Read(array, 0, got), array.Close()); err != nil || !slices.Equal(got, want) {
			t.Errorf("in slabs of %d bytes: %v, %v", slabBytes, got, err)
		}
	}
}

func TestWrittenArchivesAreRepeatableAndReadable(t *testing.T) {
	sums := []uint64{1, 2, 3, 4, 5, math.MaxUint64}
	var first, second bytes.Buffer
	for _, out := range []*bytes.Buffer{&first, &second} {
		if err := Write(out, NewEntry("sums", sums, 3, 1, 2), NewEntry[float32]("none", nil, 0, 4)); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("equal arrays gave different bytes")
	}
	member := must(zip.NewReader(bytes.NewReader(first.Bytes()), int64(first.Len()))).File[0]
	var independent []uint64
	if err := npy.Read(must(member.Open()), &independent); err != nil || !slices.Equal(independent, sums) || member.Modified.Year() > 1980 {
		t.Errorf("npyio read %v, dated %v: %v", independent, member.Modified, err)
	}
	if values, shape, err := Load[float32](must(inMemory(first.Bytes())), "none"); err != nil || len(values) != 0 || !slices.Equal(shape, []int{0, 4}) {
		t.Errorf("empty array: %v of shape %v, %v", values, shape, err)
	}
	wantError(t, Write(&first, NewEntry("sums", sums, 4)), "do not fill")
}

func TestFlippedBitIsCaught(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		var file bytes.Buffer
		writer := zip.NewWriter(&file)
		member := must(writer.CreateHeader(&zip.FileHeader{Name: "x.npy", Method: method}))
		values := make([]float64, 4*maxHeader)
		for i := range values {
			values[i] = math.Sqrt(float64(i))
		}
		if WriteHeader[float64](member, len(values)) != nil || WriteValues(member, values) != nil || writer.Close() != nil {
			t.Fatal("writing failed")
		}
		must(must(inMemory(file.Bytes())).Open("x")).Close()
		file.Bytes()[file.Len()/2] ^= 1
		archive := must(inMemory(file.Bytes()))
		_, errOpen := archive.Open("x")
		_, _, errLoad := Load[float64](archive, "x")
		if errOpen == nil || errLoad == nil {
			t.Errorf("method %d: Open gave %v and Load %v", method, errOpen, errLoad)
		}
	}
}

func TestNPYFiles(t *testing.T) {
	array, row := must(Open("testdata/rows.npy")), make([]float32, 3)
	defer array.Close()
	if err := Read(array, 3, row); err != nil || !slices.Equal(row, []float32{3, 100, 127}) {
		t.Errorf("%v, %v", row, err)
	}
	whole := must(os.ReadFile("testdata/rows.npy"))
	for want, content := range map[string][]byte{
		"cut short":      whole[:len(whole)-1],
		"past the limit": encodeHeader[float32]([]int{1 << 40, 1 << 40}),
		"not a NumPy":    []byte("\x93NUMPY\x02\x00\xff\xff\xff\xff{"),
	} {
		path := filepath.Join(t.TempDir(), "bad.npy")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(path)
		wantError(t, err, want)
	}
}

func TestSpoolKeepsItsLimitAndLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	file, size, err := Spool(strings.NewReader("abc"), 3)
	if left := must(os.ReadDir(folder)); err != nil || size != 3 || len(left) > 0 {
		t.Fatalf("size %d, left %v, %v", size, left, err)
	}
	file.Close()
	_, _, err = Spool(strings.NewReader("abcd"), 3)
	wantError(t, err, "longer")
	_, _, err = Spool(strings.NewReader(""), MaxExpansion+1)
	wantError(t, err, "past the limit")
}

// FuzzHeader checks that every element of an accepted array can be read.
func FuzzHeader(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/rows.npy")))
	f.Add(encodeHeader[uint8]([]int{0, 7}))
	f.Add([]byte("\x93NUMPY\x01\x00\x04\x00{}  "))
	f.Fuzz(func(t *testing.T, raw []byte) {
		header, err := readHeader(bytes.NewReader(raw), int64(len(raw)))
		if err != nil {
			return
		}
		if err := Read(&Array{Header: header, data: bytes.NewReader(raw)}, 0, make([]float64, header.Len())); err != nil {
			t.Fatal(err)
		}
	})
}
