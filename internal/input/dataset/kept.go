package dataset

import (
	"os"
	"sync/atomic"

	"colep/internal/input/npz"
)

// leastKept is the fewest pixels of a file that is worth keeping. A smaller one is as soon decoded again.
const leastKept = 1 << 14

// Kept holds prepared photographs in a temporary file, as many of a set's first as there
// is room for. It only spares work: whatever it lacks is decoded again. Nil holds nothing.
type Kept struct {
	file *os.File
	size int // of an image
	has  []atomic.Bool
}

// Decodes reports whether the set's images are files, each of which must be decoded.
func (s *Set) Decodes() bool { return s.source.decodes }

// NewKept makes room for the set's photographs, if it has any.
func (s *Set) NewKept() *Kept {
	if !s.Decodes() {
		return nil
	}
	file, err := npz.TemporaryFile()
	if err != nil {
		return nil
	}
	size := s.shape.Size()
	return &Kept{file: file, size: size, has: make([]atomic.Bool, min(int64(s.Len()), npz.Room(file)/int64(size)))}
}

// KeepIn has each photograph decoded only once. Call it before any Read, with
// the NewKept of this set or of one that has the same entry, shape and names.
func (s *Set) KeepIn(kept *Kept) { s.kept = kept }

// keeps reports whether Read will give an image as it did before, whatever has become of its file.
func (s *Set) keeps(image int) bool {
	return s.kept != nil && image < len(s.kept.has) && s.kept.has[image].Load()
}

func (k *Kept) get(image int) ([]uint8, error) {
	pixels := make([]uint8, k.size)
	_, err := k.file.ReadAt(pixels, int64(image)*int64(k.size))
	return pixels, err
}

func (k *Kept) put(image int, pixels []uint8) {
	if k != nil && image < len(k.has) {
		_, err := k.file.WriteAt(pixels, int64(image)*int64(k.size))
		k.has[image].Store(err == nil)
	}
}

// Close releases the file.
func (k *Kept) Close() error {
	if k == nil {
		return nil
	}
	return k.file.Close()
}
