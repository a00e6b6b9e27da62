package atomicfile

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
)

// Like an NFS client, the reader sees no new file until a folder has been listed.
func TestAFolderIsListedBeforeAFileCountsAsMissing(t *testing.T) {
	dir := t.TempDir()
	listings, err := syscall.InotifyInit1(syscall.IN_NONBLOCK)
	must(t, err)
	defer syscall.Close(listings)
	_, err = syscall.InotifyAddWatch(listings, dir, syscall.IN_ACCESS)
	must(t, err)
	listed := func() bool {
		size, _ := syscall.Read(listings, make([]byte, 4096))
		return size > 0
	}
	_, err = Reread(filepath.Join(dir, "block"), func() (string, error) {
		if !listed() {
			return "", fs.ErrNotExist
		}
		return "whole", nil
	})
	must(t, err)
	if _, err := Read(filepath.Join(dir, "statistics", "clean", "block")); err == nil || !listed() {
		t.Errorf("folders were taken for missing without a listing of the one above: %v", err)
	}
}
