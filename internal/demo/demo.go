// Package demo holds the example that is built into colep: Fashion-MNIST test
// images, two small networks and their rules. docs/internals/architecture.md
// says how it is rebuilt.
package demo

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"colep/internal/atomicfile"
)

//go:embed example
var example embed.FS

// Write puts the example's files in dir, which it creates if need be, and
// returns the path of the experiment file. Users edit these files, so if one is
// there already with other contents, Write changes nothing and returns an error
// that wraps fs.ErrExist.
func Write(dir string) (string, error) {
	missing, err := missingFiles(dir)
	if err != nil {
		return "", err
	}
	for path, content := range missing {
		if err := atomicfile.Update(path, content); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "experiment.yaml"), nil
}

// missingFiles maps the paths that dir lacks to their contents.
func missingFiles(dir string) (map[string][]byte, error) {
	entries, err := example.ReadDir("example")
	if err != nil {
		return nil, err
	}
	missing := map[string][]byte{}
	for _, entry := range entries {
		content, err := example.ReadFile("example/" + entry.Name())
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, entry.Name())
		switch found, err := os.ReadFile(path); {
		case errors.Is(err, fs.ErrNotExist):
			missing[path] = content
		case err != nil:
			return nil, err
		case !bytes.Equal(found, content):
			return nil, fmt.Errorf("%s: %w and is not the demo's: run your version with colep run, or give the demo another Options.Out", path, fs.ErrExist)
		}
	}
	return missing, nil
}
