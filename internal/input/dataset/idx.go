package dataset

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

// idxImages finds the file of images in a folder, as published or as
// torchvision stores it.
func idxImages(path string, training bool) string {
	if !isFolder(path) {
		return path
	}
	var names []string
	for _, ending := range []string{"-idx3-ubyte", ".idx3-ubyte", "-idx3-ubyte.gz"} {
		names = append(names, pick(training, "train", "t10k")+"-images"+ending)
	}
	return firstOf(path, []string{".", "raw"}, names...)
}

func isIDX(path string) bool {
	return strings.Contains(filepath.Base(idxImages(path, false))+filepath.Base(idxImages(path, true)), "idx3")
}

func openIDX(path string, training bool) (*source, error) {
	imagePath := idxImages(path, training)
	if imagePath == "" {
		return nil, missing(pick(training, "train", "t10k")+"-images-idx3-ubyte", path)
	}
	folder, name := filepath.Split(imagePath)
	name = strings.NewReplacer("images", "labels", "idx3", "idx1", ".gz", "").Replace(name)
	labelPath := firstOf(folder, here, name, name+".gz")
	if labelPath == "" {
		return nil, missing(name, folder)
	}
	labels, err := readIDXLabels(labelPath)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", labelPath, err)
	}
	images, err := openIDXFile(imagePath, 3)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", imagePath, err)
	}
	shape := extent.Shape{H: images.extents[1], W: images.extents[2], C: 1}
	s := &source{labels: labels, shape: shape, parts: isFolder(path), name: strconv.Itoa, close: images.file.Close}
	if images.extents[0] != len(labels) {
		return s, fmt.Errorf("%s has %d images and %s has %d labels", imagePath, images.extents[0], labelPath, len(labels))
	}
	s.read = func(image int) (*picture, error) {
		p := &picture{shape: shape, bytes: make([]uint8, shape.Size())}
		_, err := images.file.ReadAt(p.bytes, images.start+int64(image)*int64(shape.Size()))
		return p, err
	}
	return s, nil
}

func readIDXLabels(path string) ([]int32, error) {
	array, err := openIDXFile(path, 1)
	if err != nil {
		return nil, err
	}
	raw := make([]byte, array.extents[0])
	_, err = array.file.ReadAt(raw, array.start)
	labels := make([]int32, len(raw))
	for i, label := range raw {
		labels[i] = int32(label)
	}
	return labels, errors.Join(err, array.file.Close())
}

// idxArray is an array of bytes that starts somewhere in a file.
type idxArray struct {
	file    *os.File
	start   int64
	extents []int
}

func openIDXFile(path string, axes int) (*idxArray, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	array, err := readIDX(file, axes, strings.HasSuffix(path, ".gz"))
	if err != nil || array.file != file {
		_ = file.Close() // it was only read
	}
	return array, err
}

func readIDX(file *os.File, axes int, gzipped bool) (*idxArray, error) {
	var stream io.Reader = file
	if gzipped {
		var err error
		if stream, err = gzip.NewReader(file); err != nil {
			return nil, fmt.Errorf("%w (if it is already unpacked, drop .gz from its name)", err)
		}
	}
	extents, need, err := readIDXHeader(stream, axes)
	if err != nil {
		return nil, err
	}
	array, size := &idxArray{file: file, extents: extents}, int64(0)
	if gzipped {
		array.file, size, err = npz.Spool(stream, need)
	} else {
		array.start = int64(4 + 4*axes)
		size, err = file.Seek(0, io.SeekEnd)
	}
	if err == nil && size-array.start != need {
		err = fmt.Errorf("it is cut short or damaged: shape %v needs %d bytes, and it has %d", extents, need, size-array.start)
		if gzipped {
			err = errors.Join(err, array.file.Close())
		}
	}
	return array, err
}

func readIDXHeader(stream io.Reader, axes int) (extents []int, size int64, err error) {
	const unsignedBytes = 0x0800
	header := make([]uint32, 1+axes)
	if binary.Read(stream, binary.BigEndian, header) != nil || header[0] != unsignedBytes|uint32(axes) {
		return nil, 0, fmt.Errorf("it is not an IDX file of bytes with %d axes", axes)
	}
	size = 1
	for _, extent := range header[1:] {
		extents, size = append(extents, int(extent)), size*int64(extent)
	}
	if err := checkCount(extents[0]); err != nil || axes == 1 {
		return extents, size, err
	}
	return extents, size, checkSize(extent.Shape{H: extents[1], W: extents[2], C: 1})
}
