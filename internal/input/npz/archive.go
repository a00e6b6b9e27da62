package npz

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// MaxExpansion is the most bytes that a compressed array may expand to on disk.
	MaxExpansion = 64 << 30
	// MaxLoad is the most bytes of an array that Load holds in memory.
	MaxLoad = 1 << 31
	// deflateRatio is the most that deflate can compress; a larger claim is false.
	deflateRatio = 1032
)

// Archive is an open .npz file.
type Archive struct {
	name  string
	data  io.ReaderAt
	size  int64
	files []*zip.File
	owned io.Closer
}

// OpenArchive opens an .npz file.
func OpenArchive(path string) (*Archive, error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	archive, err := NewArchive(path, file, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	archive.owned = file
	return archive, nil
}

// NewArchive reads an .npz file from data. The name is for messages.
func NewArchive(name string, data io.ReaderAt, size int64) (*Archive, error) {
	reader, err := zip.NewReader(data, size)
	if err != nil {
		return nil, fmt.Errorf("%s is cut short, or is not an .npz file: %w", name, err)
	}
	return &Archive{name: name, data: data, size: size, files: reader.File}, nil
}

// Close releases the file. Arrays opened from it can no longer be read.
func (a *Archive) Close() error {
	if a.owned == nil {
		return nil
	}
	return a.owned.Close()
}

// Names lists the arrays in file order.
func (a *Archive) Names() []string {
	names := make([]string, len(a.files))
	for i, file := range a.files {
		names[i] = strings.TrimSuffix(file.Name, ".npy")
	}
	return names
}

// Open checks an array's checksum and opens it for reading at any offset. A
// compressed one, or one in Fortran order, is expanded into a temporary file.
func (a *Archive) Open(name string) (*Array, error) {
	file, header, err := a.find(name)
	if err != nil {
		return nil, err
	}
	array := &Array{Header: header}
	if file.Method == zip.Store {
		err = a.inPlace(file, array)
	} else {
		err = withContent(file, func(content io.Reader) error {
			spooled, _, err := Spool(content, int64(file.UncompressedSize64))
			array.data, array.owned = spooled, spooled
			return err
		})
	}
	if err == nil {
		err = array.intoCOrder()
	}
	if err != nil {
		return nil, a.fail(name, err)
	}
	return array, nil
}

func (a *Archive) inPlace(file *zip.File, array *Array) error {
	offset, err := file.DataOffset()
	if err != nil {
		return err
	}
	array.data = io.NewSectionReader(a.data, offset, int64(file.UncompressedSize64))
	return withContent(file, func(content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

// Load checks an array's checksum and returns its elements, converted as by
// Read, and its shape.
func Load[T Number](a *Archive, name string) ([]T, []int, error) {
	file, header, err := a.find(name)
	if err != nil {
		return nil, nil, err
	}
	if _, size := typeOf[T](); header.Len() > MaxLoad/max(size, header.Size) {
		return nil, nil, a.fail(name, fmt.Errorf("its shape %v is past the limit of %d GiB", header.Shape, MaxLoad>>30))
	}
	values := make([]T, header.Len())
	if header.fortran {
		array, err := a.Open(name)
		if err != nil {
			return nil, nil, err
		}
		if err := errors.Join(Read(array, 0, values), array.Close()); err != nil {
			return nil, nil, a.fail(name, err)
		}
		return values, header.Shape, nil
	}
	raw, native := bytesOf(values), storedAs[T](&header)
	if !native {
		raw = make([]byte, len(values)*header.Size)
	}
	err = withContent(file, func(content io.Reader) error {
		if _, err := io.CopyN(io.Discard, content, header.start); err != nil {
			return err
		}
		if _, err := io.ReadFull(content, raw); err != nil {
			return err
		}
		// The checksum is compared on meeting the end.
		_, err := io.Copy(io.Discard, content)
		return err
	})
	if err == nil && !native {
		err = convert(&header, raw, values)
	}
	if err != nil {
		return nil, nil, a.fail(name, err)
	}
	return values, header.Shape, nil
}

func (a *Archive) find(name string) (*zip.File, Header, error) {
	for _, file := range a.files {
		if file.Name != name+".npy" {
			continue
		}
		if file.UncompressedSize64/deflateRatio > uint64(a.size) {
			return nil, Header{}, a.fail(name, errors.New("it is damaged: it claims more bytes than the file can hold"))
		}
		var header Header
		err := withContent(file, func(content io.Reader) (err error) {
			header, err = readHeader(content, int64(file.UncompressedSize64))
			return err
		})
		if err != nil {
			return nil, Header{}, a.fail(name, err)
		}
		return file, header, nil
	}
	return nil, Header{}, fmt.Errorf("%s has no array %q: it holds %q", a.name, name, a.Names())
}

func (a *Archive) fail(name string, err error) error {
	return fmt.Errorf("%s: array %q: %w", a.name, name, err)
}

func withContent(file *zip.File, use func(io.Reader) error) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	return errors.Join(use(content), content.Close())
}
