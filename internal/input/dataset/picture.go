package dataset

import (
	"fmt"
	"math"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

const (
	// maxPrepared bounds a prepared image's pixels, and maxPixels those of one that is yet to be resized.
	maxPrepared = 1 << 24
	maxPixels   = 1 << 26
	maxChannels = 16
)

// picture is one image, channels last, in either bytes or floats.
type picture struct {
	shape       extent.Shape
	bytes       []uint8
	floats      []float32
	grey        bool // its file has one channel, which decoding has spread over three
	orientation int  // of its file's EXIF tag, until it is turned
}

func checkSize(shape extent.Shape) error {
	if min(shape.H, shape.W, shape.C) < 1 || shape.C > maxChannels || shape.H > maxPixels/shape.W {
		return fmt.Errorf("an image of %d×%d×%d is empty, or past the limit of %d pixels and %d channels", shape.H, shape.W, shape.C, maxPixels, maxChannels)
	}
	return nil
}

// levels spares a division for each value.
var levels = func() (levels [256]float32) {
	for value := range levels {
		levels[value] = float32(value) / 255
	}
	return levels
}()

func (p *picture) fill(pixels []float32) error {
	if size := p.shape.Size(); len(pixels) != size {
		return fmt.Errorf("a buffer of %d values cannot take an image of %d", len(pixels), size)
	}
	copy(pixels, p.floats)
	for i, value := range p.bytes {
		pixels[i] = levels[value]
	}
	return nil
}

// prepare converts the channels, then resizes and crops as the entry says.
func (p *picture) prepare(entry *experiment.Data, shape extent.Shape) (*picture, error) {
	p, err := p.withChannels(shape.C)
	if err != nil {
		return nil, err
	}
	down, across, err := scaling(p.shape, entry, shape)
	switch {
	case err != nil:
		return nil, err
	case entry.Resize > 0 || p.shape != shape:
		return p.resized(down, across), nil
	}
	return p, nil
}

// scaling says how the entry takes an image from one shape to another. It rounds
// as torchvision's Resize and CenterCrop do.
func scaling(from extent.Shape, entry *experiment.Data, to extent.Shape) (down, across axis, err error) {
	height, width := to.H, to.W
	switch shorter := entry.Resize; {
	case shorter > 0 && from.W < from.H:
		height, width = shorter*from.H/from.W, shorter
	case shorter > 0:
		height, width = shorter, shorter*from.W/from.H
	case entry.Size == nil && (from.H != to.H || from.W != to.W):
		return down, across, fmt.Errorf("it is %d×%d, not %d×%d: set the data's size to have images resized", from.H, from.W, to.H, to.W)
	}
	if height < to.H || width < to.W {
		return down, across, fmt.Errorf("resize is %d, too small to crop %d×%d from", entry.Resize, to.H, to.W)
	}
	margin := func(spare int) int { return int(math.RoundToEven(float64(spare) / 2)) }
	return axis{from.H, height, margin(height - to.H), to.H}, axis{from.W, width, margin(width - to.W), to.W}, nil
}

// withChannels converts between grey and colour as Pillow does.
func (p *picture) withChannels(channels int) (*picture, error) {
	converted := &picture{shape: extent.Shape{H: p.shape.H, W: p.shape.W, C: channels}}
	switch {
	case p.shape.C == channels:
		return p, nil
	case p.shape.C == 1 && channels == 3:
		converted.bytes, converted.floats = triple(p.bytes), triple(p.floats)
	case p.shape.C == 3 && channels == 1 && p.bytes != nil:
		converted.bytes = make([]uint8, len(p.bytes)/3)
		for i := range converted.bytes {
			rgb := p.bytes[3*i:]
			converted.bytes[i] = uint8((19595*uint32(rgb[0]) + 38470*uint32(rgb[1]) + 7471*uint32(rgb[2]) + 1<<15) >> 16)
		}
	default:
		return nil, fmt.Errorf("its %d channels cannot be converted to %d", p.shape.C, channels)
	}
	return converted, nil
}

func triple[T any](grey []T) []T {
	if grey == nil {
		return nil
	}
	colour := make([]T, 0, 3*len(grey))
	for _, value := range grey {
		colour = append(colour, value, value, value)
	}
	return colour
}

// channelsLast interleaves planes.
func channelsLast[T any](planes []T, channels int) []T {
	pixels, area := make([]T, len(planes)), len(planes)/channels
	for channel := range channels {
		for i, value := range planes[channel*area:][:area] {
			pixels[i*channels+channel] = value
		}
	}
	return pixels
}
