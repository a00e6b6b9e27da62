package dataset

import (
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
func openNPZ(path string, training bool) (*source, error) {
	archive, err := npz.OpenArchive(path)
	if err != nil {
		return nil, err
	}
	suffix := ""
	if names := archive.Names(); !slices.Contains(names, "x") && slices.Contains(names, "x_test") {
		suffix = pick(training, "_train", "_test")
	}
	labels, err := readLabels(archive, "y"+suffix)
	if err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	images, err := archive.Open("x" + suffix)
	if err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	s := &source{labels: labels, name: strconv.Itoa, parts: suffix != ""}
	s.close = func() error { return errors.Join(images.Close(), archive.Close()) }
	if err := s.readFrom(images); err != nil {
		return s, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func readLabels(archive *npz.Archive, name string) ([]int32, error) {
	values, shape, err := npz.Load[int64](archive, name)
	if err != nil {
		return nil, err
	}
	if len(shape) == 0 || shape[0] != len(values) {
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

func (s *source) readFrom(images *npz.Array) error {
	shape, planar, err := imageShape(images.Shape)
	if err != nil {
		return err
	}
	if images.Shape[0] != len(s.labels) {
		return fmt.Errorf("x has %d images and y has %d labels", images.Shape[0], len(s.labels))
	}
	if images.Kind != 'f' && images.Type() != "uint8" {
		return fmt.Errorf("x is %s, and must be uint8 or float in [0, 1]", images.Type())
	}
	s.shape, s.floats = shape, images.Kind == 'f'
	s.read = func(image int) (p *picture, err error) {
		p = &picture{shape: shape}
		if !s.floats {
			p.bytes, err = readPixels[uint8](images, image, shape, planar)
			return p, err
		}
		if p.floats, err = readPixels[float32](images, image, shape, planar); err != nil {
			return nil, err
		}
		return p, checkUnitRange(p.floats)
	}
	// One bad image means that all are in another scale: find out before hours of sampling.
	for image := 0; s.floats && image < len(s.labels); image += 1 + len(s.labels)/256 {
		if _, err := s.read(image); err != nil {
			return fmt.Errorf("image %d: %w", image, err)
		}
	}
	return nil
}

// imageShape takes the channels to be last unless only the first axis can be them.
func imageShape(extents []int) (shape extent.Shape, planar bool, err error) {
	usual := func(channels int) bool { return channels == 1 || channels == 3 }
	switch {
	case len(extents) == 3:
		shape = extent.Shape{H: extents[1], W: extents[2], C: 1}
	case len(extents) != 4:
		return shape, false, fmt.Errorf("x has shape %v, and must be N×H×W×C, N×C×H×W or N×H×W", extents)
	case !usual(extents[3]) && (usual(extents[1]) || extents[1] < extents[3] && extents[1] <= maxChannels):
		shape, planar = extent.Shape{H: extents[2], W: extents[3], C: extents[1]}, true
	default:
		shape = extent.Shape{H: extents[1], W: extents[2], C: extents[3]}
	}
	return shape, planar, checkSize(shape)
}

func readPixels[T npz.Number](images *npz.Array, image int, shape extent.Shape, planar bool) ([]T, error) {
	pixels := make([]T, shape.Size())
	if err := npz.Read(images, image*len(pixels), pixels); err != nil {
		return nil, err
	}
	if planar {
		return channelsLast(pixels, shape.C), nil
	}
	return pixels, nil
}

func checkUnitRange(pixels []float32) error {
	for _, value := range pixels {
		if !(value >= 0 && value <= 1) {
			return fmt.Errorf("it holds %v, and float images must be in [0, 1]: "+
				"save them unnormalised, and give the mean and std under the model's normalize", value)
		}
	}
	return nil
}
