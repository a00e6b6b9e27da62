package dataset

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

const (
	cifarPixels  = 32 * 32 * 3
	maxBatchSize = 256 << 20
)

var (
	cifarShape   = extent.Shape{H: 32, W: 32, C: 3}
	cifarClasses = []string{"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}
	cifarFolders = []string{".", "cifar-10-batches-bin", "cifar-10-batches-py"}
	cifarBatch   = regexp.MustCompile(`^(test_batch|data_batch_\d)(\.bin)?$`)
)

func isCIFAR(path string) bool {
	return cifarBatch.MatchString(filepath.Base(path)) ||
		firstOf(path, cifarFolders, "test_batch.bin", "test_batch", "data_batch_1.bin", "data_batch_1") != ""
}

func cifarBatches(path string, training bool) ([]string, error) {
	if !isFolder(path) {
		return []string{path}, nil
	}
	var batches []string
	for _, name := range pick(training, []string{"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"}, []string{"test_batch"}) {
		batch := firstOf(path, cifarFolders, name+".bin", name)
		if batch == "" {
			return nil, missing(name, path)
		}
		batches = append(batches, batch)
	}
	return batches, nil
}

// openCIFAR gathers the batches' pixels in a temporary file, one batch at a time.
func openCIFAR(path string, training bool) (*source, error) {
	batches, err := cifarBatches(path, training)
	if err != nil {
		return nil, err
	}
	file, err := npz.TemporaryFile()
	if err != nil {
		return nil, err
	}
	s := &source{names: cifarClasses, shape: cifarShape, parts: isFolder(path), name: strconv.Itoa, close: file.Close}
	s.read = func(image int) (*picture, error) {
		planes := make([]uint8, cifarPixels)
		_, err := file.ReadAt(planes, int64(image)*cifarPixels)
		return &picture{shape: cifarShape, bytes: channelsLast(planes, 3)}, err
	}
	for _, batch := range batches {
		planes, labels, err := readBatch(batch)
		if err != nil {
			return s, fmt.Errorf("%s: %w", batch, err)
		}
		if _, err := file.Write(planes); err != nil {
			return s, err
		}
		s.labels = append(s.labels, labels...)
	}
	return s, nil
}

func readBatch(path string) (planes []byte, labels []int32, err error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxBatchSize {
		return nil, nil, fmt.Errorf("it is past the limit of %d MiB", maxBatchSize>>20)
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	if filepath.Ext(path) == ".bin" {
		planes, labels, err = splitRecords(raw)
	} else {
		planes, labels, err = unpickleBatch(raw)
	}
	if slices.ContainsFunc(labels, func(label int32) bool { return label < 0 || int(label) >= len(cifarClasses) }) {
		return nil, nil, errors.New("it is damaged, or not CIFAR-10: a label is not from 0 to 9")
	}
	return planes, labels, err
}

// splitRecords parts each record's label from its pixels, in place.
func splitRecords(raw []byte) (planes []byte, labels []int32, err error) {
	if len(raw)%(1+cifarPixels) != 0 {
		return nil, nil, fmt.Errorf("it is cut short: %d bytes are not whole records of %d", len(raw), 1+cifarPixels)
	}
	planes = raw[:0]
	for record := range slices.Chunk(raw, 1+cifarPixels) {
		labels = append(labels, int32(record[0]))
		planes = append(planes, record[1:]...)
	}
	return planes, labels, nil
}
