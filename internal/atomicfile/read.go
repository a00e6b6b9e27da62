package atomicfile

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Reread calls read, which must open its file itself, and calls it again if the
// file was replaced meanwhile. A local disk keeps the old file for its readers,
// but NFS fails them with ESTALE when another machine renames over it.
func Reread[T any](read func() (T, error)) (T, error) {
	const firstPause, longestPause = time.Millisecond, time.Second
	for pause := firstPause; ; pause *= 4 {
		value, err := read()
		if !errors.Is(err, syscall.ESTALE) || pause > longestPause {
			return value, err
		}
		time.Sleep(pause)
	}
}

// Read is os.ReadFile for a file that another machine may replace.
func Read(path string) ([]byte, error) {
	return Reread(func() ([]byte, error) { return os.ReadFile(path) })
}
