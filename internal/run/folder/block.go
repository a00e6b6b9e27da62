package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/npz"
)

// BlockSize is the number of images in every block of an image set but its last.
const BlockSize = 32

// Block holds the statistics of up to BlockSize images. On disk it is one .npz
// file: the array "header" is this struct as JSON, and each statistic's arrays
// are named NAME.FIELD. The zip format checksums every array.
type Block struct {
	Format     int                   `json:"format"`
	Seconds    float64               `json:"seconds"` // spent on a device so far
	Shards     int                   `json:"shards"`  // the N of the shard that last wrote it
	Statistics map[string]*Statistic `json:"statistics"`
}

// Statistic is one thing that is stored about each image of a block.
type Statistic struct {
	// Done counts the draws from 0 that it covers. For attacked pixels it counts
	// steps, and for what needs no noise it is 1.
	Done int `json:"done"`
	// Depends is everything that shaped it, as a value or a hash.
	Depends map[string]string `json:"depends"`
	// Shape is that of its arrays, images first. Histograms add an axis of bins,
	// and Bins one of draws.
	Shape []int `json:"shape"`
	// Arrays names those of the fields below that it has.
	Arrays []string `json:"arrays"`

	Sums, Squares []uint64  `json:"-"`
	Histograms    []uint32  `json:"-"`
	Bins          []uint16  `json:"-"` // of each draw, in place of Histograms while they are few
	Values        []float32 `json:"-"`
	Intervals     []float64 `json:"-"`
}

// BlockPath is the file of one block of the named images, in the run in dir.
func BlockPath(dir, images string, block int) string {
	return filepath.Join(dir, "statistics", images, fmt.Sprintf("block-%06d.npz", block))
}

// NewBlock returns a block without statistics.
func NewBlock() *Block { return &Block{Statistics: map[string]*Statistic{}} }

// Clone copies the block, so that one copy can be saved while the other grows.
func (b *Block) Clone() *Block {
	clone := &Block{Seconds: b.Seconds, Shards: b.Shards, Statistics: map[string]*Statistic{}}
	for name, statistic := range b.Statistics {
		s := *statistic
		s.Sums, s.Squares, s.Histograms = slices.Clone(s.Sums), slices.Clone(s.Squares), slices.Clone(s.Histograms)
		// Bins, Values and Intervals are only ever replaced whole.
		clone.Statistics[name] = &s
	}
	return clone
}

// Bytes is about the memory that the block takes.
func (b *Block) Bytes() (total int64) {
	const header = 2 << 10
	for _, s := range b.Statistics {
		total += int64(header + 8*(len(s.Sums)+len(s.Squares)+len(s.Intervals)) + 4*(len(s.Histograms)+len(s.Values)) + 2*len(s.Bins))
	}
	return total
}

// Write replaces the block's file atomically.
func (b *Block) Write(path string) error { return atomicfile.Write(path, b.Encode) }

// Encode writes what the block's file holds.
func (b *Block) Encode(w io.Writer) error {
	var entries []npz.Entry
	b.Format = RunFormat
	for _, name := range slices.Sorted(maps.Keys(b.Statistics)) {
		s := b.Statistics[name]
		s.Arrays = nil
		entries = appendArray(entries, s, name, "sums", s.Sums)
		entries = appendArray(entries, s, name, "squares", s.Squares)
		entries = appendArray(entries, s, name, "histograms", s.Histograms)
		entries = appendArray(entries, s, name, "bins", s.Bins)
		entries = appendArray(entries, s, name, "values", s.Values)
		entries = appendArray(entries, s, name, "intervals", s.Intervals)
		if s.Arrays == nil {
			return fmt.Errorf("the arrays of %s are not loaded", name)
		}
	}
	header, err := json.Marshal(b)
	if err != nil {
		return err
	}
	entries = append(entries, npz.NewEntry("header", header))
	return npz.Write(w, entries...)
}

func appendArray[T npz.Number](entries []npz.Entry, s *Statistic, name, field string, values []T) []npz.Entry {
	if values == nil {
		return entries
	}
	s.Arrays = append(s.Arrays, field)
	return append(entries, npz.NewEntry(name+"."+field, values, s.shapeOf(field)...))
}

func (s *Statistic) shapeOf(field string) []int {
	switch field {
	case "histograms":
		return append(slices.Clone(s.Shape), device.Bins)
	case "bins":
		return append(slices.Clone(s.Shape), s.Done)
	}
	return s.Shape
}

// DamagedError reports a block file that is there but is not whole.
type DamagedError struct{ Err error }

func (e *DamagedError) Error() string { return "damaged: " + e.Err.Error() }
func (e *DamagedError) Unwrap() error { return e.Err }

// ReadHeader reads what a block holds, without its arrays. A block that has no
// file yet is empty.
func ReadHeader(path string) (*Block, error) { return Reader()(path) }

// ReadBlock reads a whole block, and verifies its checksums.
func ReadBlock(path string) (*Block, error) { return read(path, func(string) bool { return true }) }

// Reader returns a ReadBlock that loads the arrays of the named statistics only.
func Reader(names ...string) func(path string) (*Block, error) {
	return func(path string) (*Block, error) {
		return read(path, func(name string) bool { return slices.Contains(names, name) })
	}
}

func read(path string, wanted func(statistic string) bool) (*Block, error) {
	return atomicfile.Reread(path, func() (*Block, error) { return readOnce(path, wanted) })
}

func readOnce(path string, wanted func(statistic string) bool) (*Block, error) {
	archive, err := openBlock(path)
	if errors.Is(err, fs.ErrNotExist) {
		return NewBlock(), nil
	}
	if err != nil {
		return nil, classify(err)
	}
	defer archive.Close()
	header, _, err := npz.Load[uint8](archive, "header")
	if err != nil {
		return nil, classify(err)
	}
	block := NewBlock()
	if err := json.Unmarshal(header, block); err != nil {
		return nil, classify(err)
	}
	if block.Format < 1 || block.Format > RunFormat {
		return nil, badinput.Position{File: path}.Errorf("this block has format %d, and this version of colep reads formats 1 to %d", block.Format, RunFormat)
	}
	for name, statistic := range block.Statistics {
		if statistic == nil || len(statistic.Arrays) == 0 {
			return nil, classify(fmt.Errorf("%s has no arrays", name))
		}
		if wanted(name) {
			if err := statistic.load(archive, name, block.Format); err != nil {
				return nil, classify(err)
			}
		}
	}
	return block, nil
}

// openBlock reads a small file at once, as each of its arrays would take several calls.
func openBlock(path string) (*npz.Archive, error) {
	const small = 256 << 10
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > small {
		return npz.OpenArchive(path)
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return npz.NewArchive(path, bytes.NewReader(contents), int64(len(contents)))
}

// classify keeps a failure of the file system, which may pass, from being taken
// for damage, which sampling would overwrite.
func classify(err error) error {
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
		return err
	}
	return &DamagedError{err}
}

// coarseBins is the size of a histogram before format 3.
const coarseBins = 256

func padded(coarse []uint32) []uint32 {
	counts := make([]uint32, len(coarse)/coarseBins*device.Bins)
	for i := range len(coarse) / coarseBins {
		copy(counts[i*device.Bins:], coarse[i*coarseBins:][:coarseBins])
	}
	return counts
}

func (s *Statistic) load(archive *npz.Archive, name string, format int) error {
	for _, field := range s.Arrays {
		var shape []int
		var err error
		switch array := name + "." + field; field {
		case "sums":
			s.Sums, shape, err = npz.Load[uint64](archive, array)
		case "squares":
			s.Squares, shape, err = npz.Load[uint64](archive, array)
		case "histograms":
			if s.Histograms, shape, err = npz.Load[uint32](archive, array); format < 3 && len(shape) == 3 && shape[2] == coarseBins {
				s.Histograms, shape[2] = padded(s.Histograms), device.Bins
			}
		case "bins":
			if s.Bins, shape, err = npz.Load[uint16](archive, array); len(s.Bins) > 0 && slices.Max(s.Bins) >= device.Bins {
				err = fmt.Errorf("%s has a bin that no grid has", array)
			}
		case "values":
			s.Values, shape, err = npz.Load[float32](archive, array)
		case "intervals":
			s.Intervals, shape, err = npz.Load[float64](archive, array)
		}
		if err != nil {
			return err
		}
		if !slices.Equal(shape, s.shapeOf(field)) {
			return fmt.Errorf("%s.%s has shape %v, not %v", name, field, shape, s.shapeOf(field))
		}
	}
	return nil
}
