// Package npz reads NumPy's .npy and .npz files without holding them in memory,
// and writes them so that equal arrays give equal bytes.
package npz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
)

const (
	// MaxBytes is the size of the largest array.
	MaxBytes  = 1 << 42
	maxHeader = 4096
)

// Number is a type that elements can be read into or written from.
type Number interface {
	uint8 | uint16 | uint32 | uint64 | int64 | float32 | float64
}

// Header describes an array.
type Header struct {
	Shape []int
	Kind  byte // NumPy's letter: 'u', 'i', 'f' or 'b'
	Size  int  // bytes per element

	order binary.ByteOrder
	start int64 // where the elements begin
	// fortran is set while the first axis varies fastest in the file.
	fortran bool
}

// Len is the number of elements.
func (h *Header) Len() int {
	count := 1
	for _, extent := range h.Shape {
		count *= extent
	}
	return count
}

// Type is NumPy's name for the element type, such as "uint8".
func (h *Header) Type() string {
	if h.Kind == 'b' {
		return "bool"
	}
	return map[byte]string{'u': "uint", 'i': "int", 'f': "float"}[h.Kind] + strconv.Itoa(8*h.Size)
}

// Array is an open array. Its elements stay on disk, and may be read from many
// goroutines at once.
type Array struct {
	Header
	data  io.ReaderAt
	owned io.Closer
}

// Open opens an .npy file.
func Open(path string) (*Array, error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	header, err := readHeader(file, size)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	array := &Array{Header: header, data: file, owned: file}
	if err := array.intoCOrder(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return array, nil
}

func openFile(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

// Close releases the array's file.
func (a *Array) Close() error {
	if a.owned == nil {
		return nil
	}
	return a.owned.Close()
}

// readHeader parses the start of a stream of size bytes, and checks that the
// rest is exactly the elements.
func readHeader(stream io.Reader, size int64) (Header, error) {
	prefix := make([]byte, max(0, min(size, maxHeader)))
	if _, err := io.ReadFull(stream, prefix); err != nil {
		return Header{}, err
	}
	parsed, start, err := parseHeader(prefix)
	if err != nil {
		return Header{}, err
	}
	header := Header{Shape: parsed.Descr.Shape, order: binary.LittleEndian, start: start}
	descr := strings.Trim(parsed.Descr.Type, `'"`)
	supported := []string{"b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"}
	if descr == "" || !slices.Contains(supported, descr[1:]) {
		return Header{}, fmt.Errorf("its elements are of type %q, not plain numbers", descr)
	}
	header.Kind, header.Size = descr[1], int(descr[2]-'0')
	if descr[0] == '>' {
		header.order = binary.BigEndian
	}
	need, longAxes := int64(header.Size), 0
	for _, extent := range header.Shape {
		if extent < 0 || extent > MaxBytes || need > MaxBytes/int64(max(extent, 1)) {
			return Header{}, fmt.Errorf("its shape %v is past the limit of %d GiB", header.Shape, MaxBytes>>30)
		}
		need *= int64(extent)
		if extent > 1 {
			longAxes++
		}
	}
	header.fortran = parsed.Descr.Fortran && longAxes > 1 && need > 0
	if size-start != need {
		return Header{}, fmt.Errorf("it is cut short or damaged: shape %v needs %d bytes, and it has %d", header.Shape, need, size-start)
	}
	return header, nil
}

// parseHeader shields npyio, which trusts a header's length and layout.
func parseHeader(prefix []byte) (header npy.Header, start int64, err error) {
	invalid := errors.New("it is not a NumPy array of plain numbers")
	if len(prefix) < 12 || prefix[6] != 1 && binary.LittleEndian.Uint32(prefix[8:]) > maxHeader {
		return header, 0, invalid
	}
	defer func() {
		if recover() != nil {
			err = invalid
		}
	}()
	rest := bytes.NewReader(prefix)
	reader, err := npy.NewReader(rest)
	if err != nil {
		return header, 0, invalid
	}
	return reader.Header, int64(len(prefix) - rest.Len()), nil
}

// Read fills into with the elements from the given one on, counted in C order.
// Any element converts to a float; an integer type takes only values it can hold.
func Read[T Number](a *Array, first int, into []T) error {
	if first < 0 || first > a.Len()-len(into) {
		return fmt.Errorf("elements %d to %d are outside an array of shape %v", first, first+len(into), a.Shape)
	}
	if len(into) == 0 {
		return nil
	}
	offset := a.start + int64(first)*int64(a.Size)
	if storedAs[T](&a.Header) {
		_, err := a.data.ReadAt(bytesOf(into), offset)
		return err
	}
	raw := make([]byte, len(into)*a.Size)
	if _, err := a.data.ReadAt(raw, offset); err != nil {
		return err
	}
	return convert(&a.Header, raw, into)
}

// storedAs reports whether the elements need no conversion.
func storedAs[T Number](h *Header) bool {
	kind, size := typeOf[T]()
	return kind == h.Kind && size == h.Size && h.order == binary.LittleEndian
}

func convert[T Number](h *Header, raw []byte, into []T) error {
	kind, _ := typeOf[T]()
	for i := range into {
		bits := h.bits(raw[i*h.Size:])
		var exact bool
		switch h.Kind {
		case 'f':
			value := floatFromBits(bits, h.Size)
			into[i] = T(value)
			exact = float64(into[i]) == value
		case 'i':
			unused := 64 - 8*h.Size
			value := int64(bits<<unused) >> unused
			into[i] = T(value)
			exact = int64(into[i]) == value && (into[i] < 0) == (value < 0)
		default:
			into[i] = T(bits)
			exact = uint64(into[i]) == bits && into[i] >= 0
		}
		if !exact && kind != 'f' {
			return fmt.Errorf("it holds a %s value that is not a whole number in the range of %T", h.Type(), into[i])
		}
	}
	return nil
}

func (h *Header) bits(raw []byte) uint64 {
	switch h.Size {
	case 1:
		return uint64(raw[0])
	case 2:
		return uint64(h.order.Uint16(raw))
	case 4:
		return uint64(h.order.Uint32(raw))
	}
	return h.order.Uint64(raw)
}

func floatFromBits(bits uint64, size int) float64 {
	switch size {
	case 2:
		return halfToFloat(uint16(bits))
	case 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func halfToFloat(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	value := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		value = math.Inf(1)
	case exponent == 31:
		value = math.NaN()
	}
	if bits>>15 == 1 {
		return -value
	}
	return value
}
