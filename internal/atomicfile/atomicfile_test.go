package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if text, err := os.ReadFile(path); err != nil || string(text) != want {
		t.Errorf("%s holds %d bytes, want %q: %v", path, len(text), want, err)
	}
}

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "file"), errors.New("the disk is full")
	must(t, WriteJSON(path, 1))
	err := Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		must(t, err)
		holds(t, path, "1\n")
		// A rename is atomic only within one file system.
		if beside, _ := os.ReadDir(dir); len(beside) != 2 {
			t.Errorf("the new file is not beside the old: %v", beside)
		}
		return full
	})
	if left, _ := os.ReadDir(dir); !errors.Is(err, full) || len(left) != 1 {
		t.Errorf("a failed write gave %v, and left %v", err, left)
	}
	holds(t, path, "1\n")
	must(t, WriteJSON(path, 2))
	holds(t, path, "2\n")
}

func TestOnlyTheFirstCreatorSucceeds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, CreateJSON(path, 1))
	if err := CreateJSON(path, 2); !errors.Is(err, fs.ErrExist) {
		t.Errorf("the second got %v", err)
	}
	holds(t, path, "1\n")
}

func TestAReplacedFileIsReadAgain(t *testing.T) {
	for failure, want := range map[error]int{syscall.ESTALE: 3, syscall.EIO: 1} {
		reads := 0
		_, err := Reread("block", func() (string, error) {
			if reads++; reads < 3 {
				return "", &fs.PathError{Op: "read", Path: "block", Err: failure}
			}
			return "whole", nil
		})
		if reads != want || (err == nil) != (want == 3) {
			t.Errorf("%v: %d reads, and %v", failure, reads, err)
		}
	}
}

func TestOnlyOldPartialFilesAreRemoved(t *testing.T) {
	partial, err := CreatePartial(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	must(t, partial.Close())
	own := filepath.Base(partial.Name())
	for _, c := range []struct {
		name    string
		age     time.Duration
		removed bool
	}{{own, 2 * time.Hour, true}, {own, time.Minute, false}, {"a.npz", 2 * time.Hour, false}, {"download" + partialSuffix, 2 * time.Hour, false}} {
		path := filepath.Join(t.TempDir(), c.name)
		must(t, os.WriteFile(path, nil, 0o666))
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-c.age)))
		RemoveAbandoned(filepath.Dir(path))
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) != c.removed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
