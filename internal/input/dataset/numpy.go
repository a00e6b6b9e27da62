package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

// openNPZ reads x and y, or Keras's x_test and y_test or x_train and y_train.
// Recordings need only y.
func openNPZ(entry *experiment.Data, training bool) (*source, error) {
	archive, err := npz.OpenArchive(entry.Path)
	if err != nil {
		return nil, err
	}
	names, suffix := archive.Names(), ""
	if !slices.Contains(names, "x") && slices.Contains(names, "x_test") {
		suffix = pick(training, "_train", "_test")
	}
	s := &source{name: strconv.Itoa, parts: suffix != "", close: archive.Close}
	if s.labels, err = readLabels(archive, "y"+suffix); err != nil {
		return s, err
	}
	s.groupings = arrayGroupings(archive, suffix, len(s.labels))
	if entry.LabelsOnly() || entry.Recorded && !slices.Contains(names, "x"+suffix) {
		return s, s.withoutPixels(entry)
	}
	if s.array, err = archive.Open("x" + suffix); err != nil {
		return s, err
	}
	s.close = func() error { return errors.Join(s.array.Close(), archive.Close()) }
	return s, nil
}

// openLabelsAlone reads an .npy file of labels, or y from an .npz file.
func openLabelsAlone(entry *experiment.Data, training bool) (*source, error) {
	if isNPZ(entry.Path) {
		return openNPZ(entry, training)
	}
	array, err := npz.Open(entry.Path)
	if err != nil {
		return nil, err
	}
	s := &source{name: strconv.Itoa, close: array.Close}
	if !entry.Recorded {
		return s, fmt.Errorf("%s is one array, and data needs images and labels: numpy.savez(path, x=images, y=labels)", entry.Path)
	}
	if s.labels, err = labelsOf(array, entry.Path); err != nil {
		return s, err
	}
	return s, s.withoutPixels(entry)
}

// withoutPixels gives each image two stand-in values, its row and its entry, so
// that no two have one fingerprint.
func (s *source) withoutPixels(entry *experiment.Data) error {
	if !entry.Recorded {
		return errors.New("labels alone are enough only when every model is a recording")
	}
	entry.Format, entry.Size, entry.Resize, entry.Channels = experiment.LabelsFormat, nil, 0, 0
	s.shape, s.floats = extent.Shape{H: 1, W: 2, C: 1}, true
	s.read = func(image int) (*picture, error) {
		return &picture{shape: s.shape, floats: []float32{float32(image) / experiment.MaxImages, pick[float32](entry.Calibrates, 1, 0)}}, nil
	}
	return nil
}

func readLabels(archive *npz.Archive, name string) ([]int32, error) {
	values, shape, err := npz.Load[int64](archive, name)
	if err != nil {
		return nil, err
	}
	return asLabels(values, shape, name)
}

func labelsOf(array *npz.Array, name string) ([]int32, error) {
	values := make([]int64, min(array.Len(), experiment.MaxImages+1))
	if err := npz.Read(array, 0, values); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return asLabels(values, array.Shape, name)
}

func asLabels(values []int64, shape []int, name string) ([]int32, error) {
	if len(shape) == 0 || shape[0] < len(values) || len(values) == 0 && shape[0] > 0 {
		return nil, fmt.Errorf("%s has shape %v, and must hold one class number per image (take argmax of one-hot labels)", name, shape)
	}
	if err := checkCount(len(values)); err != nil {
		return nil, err
	}
	labels := make([]int32, len(values))
	for i, value := range values {
		if value < math.MinInt32 || value > math.MaxInt32 {
			return nil, fmt.Errorf("%s holds the label %d, which is too large", name, value)
		}
		labels[i] = int32(value)
	}
	return labels, nil
}

func checkCount(images int) error {
	if images > experiment.MaxImages {
		return fmt.Errorf("there are more than %d images, which is the limit", experiment.MaxImages)
	}
	return nil
}

// readArray notes the layout that it takes in the entry, unless the run is too early to have one.
func (s *source) readArray(entry *experiment.Data, reading Reading) error {
	l, err := reading.dataLayout(s.array.Shape, entry)
	if err != nil {
		return err
	}
	if !reading.Earlier {
		entry.Layout = cmp.Or(entry.Layout, l.order)
	}
	images, err := newStack(s.array, entry, l)
	if err != nil {
		return err
	}
	if images.count != len(s.labels) {
		return fmt.Errorf("x has %d images and y has %d labels", images.count, len(s.labels))
	}
	s.shape, s.floats, s.read = images.shape, images.floats != nil, images.read
	// One bad image means that all are in another scale: find out before hours of sampling.
	for image := 0; s.floats && image < len(s.labels); image += 1 + len(s.labels)/256 {
		if _, err := s.read(image); err != nil {
			return fmt.Errorf("image %d: %w", image, err)
		}
	}
	return nil
}
