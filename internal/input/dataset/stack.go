package dataset

import (
	"fmt"
	"math"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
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

// layout is one way to read an array's axes.
type layout struct {
	count  int
	shape  extent.Shape
	planar bool // channels come first
}

func newStack(array *npz.Array, entry *experiment.Data, expected extent.Shape) (s *stack, err error) {
	s = &stack{entry: entry}
	switch {
	case array.Kind == 'f' || entry.Range != nil:
		s.floats = func(first int, into []float32) error { return npz.Read(array, first, into) }
	case array.Type() == "uint8":
		s.bytes = func(first int, into []uint8) error { return npz.Read(array, first, into) }
	default:
		return nil, fmt.Errorf("x is %s, and must be uint8 or float in [0, 1]; give data.range to have other values taken as they are", array.Type())
	}
	s.layout, err = chooseLayout(array.Shape, expected)
	return s, err
}

// chooseLayout prefers a layout that gives the expected shape, if there is one.
func chooseLayout(extents []int, expected extent.Shape) (layout, error) {
	usual := layouts(extents)
	// A lone image may come without an axis that counts images.
	for _, l := range append(usual, layouts(append([]int{1}, extents...))...) {
		if l.shape == expected && expected.Valid() {
			return l, nil
		}
	}
	if usual == nil {
		return layout{}, fmt.Errorf("x has shape %v, and must be N×H×W×C, N×C×H×W, N×H×W or N×D", extents)
	}
	return usual[0], checkSize(usual[0].shape)
}

// layouts are the ways to read an array, the likeliest first: channels are last
// unless only the first axis can be them. A table's row is an image one pixel high.
func layouts(extents []int) []layout {
	switch len(extents) {
	case 2:
		return []layout{{count: extents[0], shape: extent.Shape{H: 1, W: extents[1], C: 1}}}
	case 3:
		return []layout{{count: extents[0], shape: extent.Shape{H: extents[1], W: extents[2], C: 1}}}
	case 4:
		last := layout{count: extents[0], shape: extent.Shape{H: extents[1], W: extents[2], C: extents[3]}}
		first := layout{count: extents[0], shape: extent.Shape{H: extents[2], W: extents[3], C: extents[1]}, planar: true}
		usual := func(l layout) bool { return l.shape.C == 1 || l.shape.C == 3 }
		if !usual(last) && (usual(first) || first.shape.C < last.shape.C && first.shape.C <= maxChannels) {
			return []layout{first, last}
		}
		return []layout{last, first}
	}
	return nil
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
	if l.planar {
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
