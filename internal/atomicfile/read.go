package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Reread calls read, which must open path itself, and calls it again where NFS
// may have misled it. NFS fails a reader with ESTALE when another machine renames
// over its file, and remembers for up to a minute that a file was not there.
func Reread[T any](path string, read func() (T, error)) (T, error) {
	const firstPause, longestPause = time.Millisecond, time.Second
	for pause := firstPause; ; pause *= 4 {
		value, err := read()
		if errors.Is(err, fs.ErrNotExist) && refresh(filepath.Dir(path)) {
			value, err = read()
		}
		if !errors.Is(err, syscall.ESTALE) || pause > longestPause {
			return value, err
		}
		time.Sleep(pause)
	}
}

// refresh begins to list a folder, which makes NFS forget the files that it lacked
// if it has changed since. It reports whether the folder is there.
func refresh(dir string) bool {
	folder, err := os.Open(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir && refresh(parent) {
		folder, err = os.Open(dir)
	}
	if err != nil {
		return false
	}
	defer folder.Close()
	_, _ = folder.Readdirnames(1) // an empty folder is refreshed too
	return true
}

// Read is os.ReadFile for a file that another machine may write or replace.
func Read(path string) ([]byte, error) {
	return Reread(path, func() ([]byte, error) { return os.ReadFile(path) })
}
