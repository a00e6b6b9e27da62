package npz

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"codeberg.org/sbinet/npyio/npy"
)

// Entry is a named array to be written.
type Entry struct {
	name         string
	header, data []byte
	err          error
}

// NewEntry names values of the given shape, one-dimensional if none is given.
// It does not copy them.
func NewEntry[T Number](name string, values []T, shape ...int) Entry {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	entry := Entry{name: name, header: encodeHeader[T](shape), data: bytesOf(values)}
	if (&Header{Shape: shape}).Len() != len(values) {
		entry.err = fmt.Errorf("array %q: %d values do not fill shape %v", name, len(values), shape)
	}
	return entry
}

// method deflates only what is mostly zeros. On sums, logits and pixels it would
// save little, and take far longer than the disk. So it would on less than a page.
func (e Entry) method() uint16 {
	const page = 4096
	if len(e.data) > page && 3*bytes.Count(e.data, []byte{0}) >= 2*len(e.data) {
		return zip.Deflate
	}
	return zip.Store
}

// compressors are reused, as each holds a megabyte of tables.
var compressors = sync.Pool{New: func() any {
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // only a bad level fails
	return compressor
}}

// Write writes an .npz file. It records no times.
func Write(w io.Writer, entries ...Entry) error {
	compressor := compressors.Get().(*flate.Writer)
	defer compressors.Put(compressor)
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		compressor.Reset(out)
		return compressor, nil
	})
	for _, entry := range entries {
		if entry.err != nil {
			return entry.err
		}
		member, err := archive.CreateHeader(&zip.FileHeader{Name: entry.name + ".npy", Method: entry.method()})
		if err != nil {
			return err
		}
		for _, part := range [][]byte{entry.header, entry.data} {
			if _, err := member.Write(part); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

// WriteHeader starts an .npy file, whose elements WriteValues then streams.
func WriteHeader[T Number](w io.Writer, shape ...int) error {
	_, err := w.Write(encodeHeader[T](shape))
	return err
}

// WriteValues appends elements to an .npy file.
func WriteValues[T Number](w io.Writer, values []T) error {
	_, err := w.Write(bytesOf(values))
	return err
}

// encodeHeader pads to 64 bytes as NumPy does, so that the file can be mapped.
func encodeHeader[T Number](shape []int) []byte {
	var extents strings.Builder
	for _, extent := range shape {
		fmt.Fprintf(&extents, "%d,", extent)
	}
	kind, size := typeOf[T]()
	text := fmt.Sprintf("{'descr': '<%c%d', 'fortran_order': False, 'shape': (%s), }", kind, size, &extents)
	const preamble = 10
	text += strings.Repeat(" ", 63-(preamble+len(text))%64) + "\n"
	header := append(npy.Magic[:], 1, 0)
	header = binary.LittleEndian.AppendUint16(header, uint16(len(text)))
	return append(header, text...)
}

func typeOf[T Number]() (kind byte, size int) {
	var zero T
	switch any(zero).(type) {
	case float32, float64:
		kind = 'f'
	case int64:
		kind = 'i'
	default:
		kind = 'u'
	}
	return kind, int(unsafe.Sizeof(zero))
}

// bytesOf views values in memory order, which is little endian on amd64 and arm64.
func bytesOf[T Number](values []T) []byte {
	_, size := typeOf[T]()
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*size)
}
