package receipt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"colep/internal/atomicfile"
)

// Stamp identifies a file's contents.
type Stamp struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"` // blank if the file was too large to read
}

// The stamps of what has no contents.
var (
	absent   = Stamp{Size: -1}
	notAFile = Stamp{Size: -2}
)

// The largest file that is read. Only before a file is replaced is it worth reading gigabytes.
const (
	quickly    = 8 << 20
	thoroughly = math.MaxInt64
)

// StampOf is the stamp of a file with these contents.
func StampOf(contents []byte) Stamp {
	return Stamp{int64(len(contents)), fmt.Sprintf("%x", sha256.Sum256(contents))}
}

func (s Stamp) matches(found Stamp) bool {
	return s.Size == found.Size && (found.SHA256 == "" || s.SHA256 == found.SHA256)
}

func stampFile(ctx context.Context, path string, largest int64) (Stamp, error) {
	stamp, err := atomicfile.Reread(path, func() (Stamp, error) { return readStamp(ctx, path, largest) })
	if !errors.Is(err, fs.ErrNotExist) {
		return stamp, err
	}
	if _, err := os.Readlink(path); err == nil {
		return notAFile, nil
	}
	return absent, nil
}

func readStamp(ctx context.Context, path string, largest int64) (Stamp, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return absent, err
	case !info.Mode().IsRegular():
		return notAFile, nil
	case info.Size() > largest:
		return Stamp{Size: info.Size()}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return absent, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(stoppable{ctx, hash}, file)
	return Stamp{size, fmt.Sprintf("%x", hash.Sum(nil))}, err
}

// stoppable fails once its context has ended.
type stoppable struct {
	ctx context.Context
	w   io.Writer
}

func (s stoppable) Write(p []byte) (int, error) {
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	return s.w.Write(p)
}
