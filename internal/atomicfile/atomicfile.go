// Package atomicfile replaces files so that readers, crashes and full disks
// see either the old contents or the new, also on NFS and Lustre.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const partialSuffix = ".partial"

// Write fills a new file beside path, flushes it to the disk, and renames it.
func Write(path string, fill func(io.Writer) error) error { return publish(path, fill, os.Rename) }

func publish(path string, fill func(io.Writer) error, move func(from, to string) error) error {
	if err := write(path, fill, move); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func write(path string, fill func(io.Writer) error, move func(from, to string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// os.CreateTemp would ignore the umask and hide the run from its owner's group.
	partial := filepath.Join(dir, "."+rand.Text()+partialSuffix)
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	buffered := bufio.NewWriterSize(file, 1<<16)
	if err = fill(buffered); err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return move(partial, path)
}

// WriteJSON writes value as indented JSON.
func WriteJSON(path string, value any) error { return Write(path, asJSON(value)) }

// CreateJSON is WriteJSON for a file that must be new. Of several processes one
// succeeds, and the others get fs.ErrExist.
func CreateJSON(path string, value any) error { return publish(path, asJSON(value), os.Link) }

func asJSON(value any) func(io.Writer) error {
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
		if !strings.HasSuffix(entry.Name(), partialSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
