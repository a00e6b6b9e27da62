package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"colep/internal/atomicfile"
	"colep/internal/input/badinput"
	"colep/internal/receipt"
)

// ReadVersioned reads a JSON file of the run folder, after checking its format.
func ReadVersioned(path string, into any) error {
	text, err := atomicfile.Read(path)
	if err != nil {
		return err
	}
	return decode(path, text, into)
}

func decode(path string, text []byte, into any) error {
	var version struct{ Format int }
	if err := json.Unmarshal(text, &version); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	if version.Format != Format && version.Format != RunFormat {
		return formatError(path, version.Format)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

func formatError(path string, format int) error {
	if format == 0 {
		return badinput.Position{File: path}.Errorf("colep did not write this file: it names no format")
	}
	return badinput.Position{File: path}.Errorf("this file has format %d, and this version of colep reads formats %d and %d", format, Format, RunFormat)
}

// guardRecord refuses a file that is there and is not colep's record of that name.
// Records stand alone and every shard writes them, so they have no receipts: they
// are known by the key that follows their format.
func guardRecord(dir, name, key string) error {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return receipt.InTheWay(dir, name)
	}
	text, err := atomicfile.Read(path)
	opens := func(format int) bool {
		return bytes.HasPrefix(text, fmt.Appendf(nil, "{\n \"format\": %d,\n %q: ", format, key))
	}
	if err != nil || opens(Format) || opens(RunFormat) {
		return err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil || fields[key] == nil || fields["format"] == nil {
		return receipt.InTheWay(dir, name)
	}
	return decode(path, text, &fields)
}

func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	err := atomicfile.JSON(value)(&text)
	return text.Bytes(), err
}
