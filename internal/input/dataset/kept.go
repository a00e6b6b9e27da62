package dataset

import (
	"os"
	"sync/atomic"
	"syscall"

	"colep/internal/input/npz"
)

const (
	// leastKept is the fewest pixels of a file that is worth keeping. A smaller one is as soon decoded again.
	leastKept = 1 << 14
	// maxKeptOnDisk and maxKeptInMemory bound the temporary file, by where TMPDIR lies.
	maxKeptOnDisk   = 16 << 30
	maxKeptInMemory = 256 << 20
)

// kept holds prepared photographs in a temporary file, as many of a set's first as there
// is room for. It only spares work: whatever it lacks is decoded again.
type kept struct {
	file *os.File
	size int // of an image
	has  []atomic.Bool
}

// KeepPrepared has each photograph decoded only once from now on, if TMPDIR has room.
// Call it before any Read.
func (s *Set) KeepPrepared() {
	if s.kept != nil || !s.source.decodes {
		return
	}
	file, err := npz.TemporaryFile()
	if err != nil {
		return
	}
	size := s.shape.Size()
	s.kept = &kept{file: file, size: size, has: make([]atomic.Bool, min(int64(s.Len()), room(file)/int64(size)))}
}

// room leaves most of the free space to others, such as further shards on this machine.
func room(file *os.File) int64 {
	const tmpfs = 0x01021994
	var volume syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &volume) != nil {
		return 0
	}
	return int64(min(volume.Bavail*uint64(volume.Bsize)/8, pick[uint64](volume.Type == tmpfs, maxKeptInMemory, maxKeptOnDisk)))
}

// keeps reports whether Read will give an image as it did before, whatever has become of its file.
func (s *Set) keeps(image int) bool {
	return s.kept != nil && image < len(s.kept.has) && s.kept.has[image].Load()
}

func (k *kept) get(image int) ([]uint8, error) {
	pixels := make([]uint8, k.size)
	_, err := k.file.ReadAt(pixels, int64(image)*int64(k.size))
	return pixels, err
}

func (k *kept) put(image int, pixels []uint8) {
	if k != nil && image < len(k.has) {
		_, err := k.file.WriteAt(pixels, int64(image)*int64(k.size))
		k.has[image].Store(err == nil)
	}
}

func (k *kept) close() error {
	if k == nil {
		return nil
	}
	return k.file.Close()
}
