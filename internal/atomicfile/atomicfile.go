// Package atomicfile replaces files so that readers, crashes and full disks
// see either the old contents or the new, also on NFS and Lustre.
package atomicfile

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const partialSuffix = ".partial"

var partialName = regexp.MustCompile(`^\.[A-Z2-7]{26,}` + regexp.QuoteMeta(partialSuffix) + `$`)

// AbandonedAfter is how long another process may be taken to be at work on a file.
const AbandonedAfter = time.Hour

// Write fills a new file beside path, flushes it to the disk, and renames it.
func Write(path string, fill func(io.Writer) error) error { return publish(path, fill, os.Rename) }

// Update is Write of a text. It leaves a file alone that has this text already,
// since on NFS each replacement disturbs its readers.
func Update(path string, text []byte) error {
	if stored, err := Read(path); err == nil && bytes.Equal(stored, text) {
		return nil
	}
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

func publish(path string, fill func(io.Writer) error, move func(from, to string) error) error {
	if err := write(path, fill, move); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func write(path string, fill func(io.Writer) error, move func(from, to string) error) error {
	file, err := CreatePartial(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = Buffered(file, fill); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return move(file.Name(), path)
}

// CreatePartial opens a new, hidden file beside path, to be renamed once it is whole.
func CreatePartial(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	// os.CreateTemp would ignore the umask and hide the run from its owner's group.
	return os.OpenFile(filepath.Join(dir, "."+rand.Text()+partialSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

// Buffered lets fill write to w through a buffer.
func Buffered(w io.Writer, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, 1<<16)
	if err := fill(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// WriteJSON writes value as indented JSON.
func WriteJSON(path string, value any) error { return Write(path, JSON(value)) }

// CreateJSON is WriteJSON for a file that must be new. Of several processes one
// succeeds, and the others get fs.ErrExist.
func CreateJSON(path string, value any) error { return publish(path, JSON(value), os.Link) }

// JSON fills a file with value, indented.
func JSON(value any) func(io.Writer) error {
	return func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", " ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
}

// RemoveAbandoned deletes what killed writers left in dir. It spares recent
// files, which another process may still be writing.
func RemoveAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !partialName.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > AbandonedAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
