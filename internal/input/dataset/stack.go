package dataset

import (
	"fmt"
	"math"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
)

// stack reads an array as images, one for each place on its first axis.
type stack struct {
	layout
	entry *experiment.Data
	// One of these gives the array's values from some place on. A byte v means v/255.
	floats func(first int, into []float32) error
	bytes  func(first int, into []uint8) error
}

func newStack(array *npz.Array, entry *experiment.Data, l layout) (*stack, error) {
	s := &stack{layout: l, entry: entry}
	switch {
	case array.Kind == 'f' || entry.Range != nil:
		s.floats = func(first int, into []float32) error { return npz.Read(array, first, into) }
	case array.Type() == "uint8":
		s.bytes = func(first int, into []uint8) error { return npz.Read(array, first, into) }
	default:
		return nil, fmt.Errorf("x is %s, and must be uint8 or float in [0, 1]; give data.range to have other values taken as they are", array.Type())
	}
	return s, nil
}

func (s *stack) read(image int) (p *picture, err error) {
	p = &picture{shape: s.shape}
	if s.bytes != nil {
		p.bytes, err = readPixels(s.bytes, s.layout, image)
		return p, err
	}
	if p.floats, err = readPixels(s.floats, s.layout, image); err != nil {
		return nil, err
	}
	return p, CheckRange(p.floats, s.entry)
}

func readPixels[T npz.Number](read func(int, []T) error, l layout, image int) ([]T, error) {
	pixels := make([]T, l.shape.Size())
	if err := read(image*len(pixels), pixels); err != nil {
		return nil, err
	}
	if l.order == experiment.ChannelsFirst {
		return channelsLast(pixels, l.shape.C), nil
	}
	return pixels, nil
}

// CheckRange refuses values that are not finite, or that lie outside the entry's
// range by more than rounding and its Reach explain.
func CheckRange(pixels []float32, entry *experiment.Data) error {
	const rounding = 1e-5 // of the range's width
	low, high := entry.Bounds()
	least, greatest := max(low, -math.MaxFloat32), min(high, math.MaxFloat32)
	var worst float32
	var furthest, distance float64
	for _, value := range pixels {
		if value >= least && value <= greatest {
			continue
		}
		if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
			return fmt.Errorf("it holds %v, and every value must be finite", value)
		}
		excess := max(float64(low-value), float64(value-high)) - rounding*float64(high-low)
		if distance = math.Hypot(distance, max(0, excess)); excess > furthest {
			worst, furthest = value, excess
		}
	}
	switch {
	case distance == 0 || entry != nil && entry.Reach != nil && distance <= *entry.Reach:
		return nil
	case entry != nil && entry.Reach != nil:
		return fmt.Errorf("it holds %v, and the inputs that calibrated were in [%v, %v]: give queries the scale and "+
			"normalisation that those had, or calibrate with a wider data.range", worst, low, high)
	case entry != nil && entry.Range != nil:
		return fmt.Errorf("it holds %v, which is outside data.range, [%v, %v]", worst, low, high)
	}
	return fmt.Errorf("it holds %v, and float images must be in [0, 1]: save them unnormalised, and give "+
		"the mean and std under the model's normalize; for other kinds of data, give data.range", worst)
}
