package dataset

import (
	"fmt"
	"math"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

const (
	// maxSide bounds a prepared image, and maxPixels one that is yet to be resized.
	maxSide     = 4096
	maxPixels   = 1 << 26
	maxChannels = 16
)

// picture is one image, channels last, in either bytes or floats.
type picture struct {
	shape  extent.Shape
	bytes  []uint8
	floats []float32
}

func checkSize(shape extent.Shape) error {
	if min(shape.H, shape.W, shape.C) < 1 || shape.C > maxChannels || shape.H > maxPixels/shape.W {
		return fmt.Errorf("an image of %d×%d×%d is empty, or past the limit of %d pixels and %d channels", shape.H, shape.W, shape.C, maxPixels, maxChannels)
	}
	return nil
}

func (p *picture) fill(pixels []float32) {
	copy(pixels, p.floats)
	for i, value := range p.bytes {
		pixels[i] = float32(value) / 255
	}
}

// prepare converts the channels, then resizes and crops as the entry says.
func (p *picture) prepare(entry *experiment.Data, shape extent.Shape) (*picture, error) {
	p, err := p.withChannels(shape.C)
	switch {
	case err != nil:
		return nil, err
	case entry.Resize > 0:
		return p.resizeAndCrop(entry.Resize, shape)
	case p.shape == shape:
		return p, nil
	case entry.Size == nil:
		return nil, fmt.Errorf("it is %d×%d, not %d×%d: set the data's size to have images resized", p.shape.H, p.shape.W, shape.H, shape.W)
	}
	return p.resized(axis{p.shape.H, shape.H, 0, shape.H}, axis{p.shape.W, shape.W, 0, shape.W}), nil
}

// resizeAndCrop rounds as torchvision's Resize and CenterCrop do.
func (p *picture) resizeAndCrop(shorter int, shape extent.Shape) (*picture, error) {
	height, width := shorter, shorter*p.shape.W/p.shape.H
	if p.shape.W < p.shape.H {
		height, width = shorter*p.shape.H/p.shape.W, shorter
	}
	if height < shape.H || width < shape.W {
		return nil, fmt.Errorf("resize is %d, too small to crop %d×%d from", shorter, shape.H, shape.W)
	}
	margin := func(spare int) int { return int(math.RoundToEven(float64(spare) / 2)) }
	return p.resized(axis{p.shape.H, height, margin(height - shape.H), shape.H}, axis{p.shape.W, width, margin(width - shape.W), shape.W}), nil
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
