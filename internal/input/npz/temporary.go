package npz

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Spool copies a stream of at most limit bytes into a temporary file that has
// no name, so that even a killed process leaves nothing behind.
func Spool(stream io.Reader, limit int64) (*os.File, int64, error) {
	if limit > MaxExpansion {
		return nil, 0, fmt.Errorf("it expands to %d GiB, past the limit of %d GiB: store it uncompressed", limit>>30, MaxExpansion>>30)
	}
	file, err := TemporaryFile()
	if err != nil {
		return nil, 0, err
	}
	size, err := io.Copy(file, io.LimitReader(stream, limit+1))
	if err == nil && size > limit {
		err = errors.New("it is longer than its header says")
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("expanding it: %w", err), file.Close())
	}
	return file, size, nil
}

// TemporaryFile returns an empty file in $TMPDIR that vanishes when closed.
func TemporaryFile() (*os.File, error) {
	file, err := os.CreateTemp("", "colep-")
	if err != nil {
		return nil, fmt.Errorf("set TMPDIR to a writable folder: %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Room is how many bytes to put in a temporary file that only spares work. It leaves
// most of the free space to others, such as further shards on this machine.
func Room(file *os.File) int64 {
	const tmpfs, mostOnDisk, mostInMemory = 0x01021994, 16 << 30, 256 << 20
	var volume syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &volume) != nil {
		return 0
	}
	share := int64(volume.Bavail * uint64(volume.Bsize) / 8)
	if volume.Type == tmpfs {
		return min(share, mostInMemory)
	}
	return min(share, mostOnDisk)
}
