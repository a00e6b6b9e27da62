package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"

	_ "golang.org/x/image/bmp"  // registers the format
	_ "golang.org/x/image/tiff" // registers the format
	_ "golang.org/x/image/webp" // registers the format

	"colep/internal/input/extent"
)

const maxFileSize = 256 << 20

var errLargeFile = fmt.Errorf("the file is past the limit of %d MiB", maxFileSize>>20)

func decodeFile(path string) (*picture, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > maxFileSize {
		return nil, errLargeFile
	}
	return decodeStream(file)
}

// decodeStream goes by the content, since extensions are often wrong.
func decodeStream(content io.Reader) (*picture, error) {
	raw, err := io.ReadAll(io.LimitReader(content, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxFileSize {
		return nil, errLargeFile
	}
	if header := ppmHeader.FindSubmatch(raw[:min(len(raw), 1024)]); header != nil {
		return decodePPM(header, raw[len(header[0]):])
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(raw))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("it is not a " + imageFormats + " file")
	} else if err != nil {
		return nil, undecodable(err)
	}
	if err := checkSize(extent.Shape{H: config.Height, W: config.Width, C: 3}); err != nil {
		return nil, err
	}
	decoded, _, err := image.Decode(bytes.NewReader(raw))
	if err != nil {
		return nil, undecodable(err)
	}
	p := fromImage(decoded, pick(format == "webp", videoToRGB, color.YCbCrToRGB))
	p.orientation = orientationOf(raw, format)
	const pngColourType, greyAndAlpha = 25, 4 // which the decoder gives as colour
	p.grey = isGrey(config.ColorModel) || format == "png" && raw[pngColourType] == greyAndAlpha
	return p, nil
}

func undecodable(err error) error {
	return fmt.Errorf("it is damaged, or of a rare kind that colep cannot decode (%w): if other programs open it, save it again as PNG", err)
}

// videoToRGB is BT.601 with black at 16 and white at 235, as lossy WebP has it. JPEG uses all of 0 to 255.
func videoToRGB(y, cb, cr uint8) (r, g, b uint8) {
	luma, blue, red := 298*(int(y)-16)+128, int(cb)-128, int(cr)-128
	level := func(scaled int) uint8 { return uint8(min(max(scaled>>8, 0), 255)) }
	return level(luma + 409*red), level(luma - 100*blue - 208*red), level(luma + 516*blue)
}

func isGrey(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		return !slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b := opaque(c)
			return r != g || g != b
		})
	}
	return model == color.GrayModel || model == color.Gray16Model
}

// fromImage drops any alpha and keeps the colour under it, as Pillow's
// convert("RGB") does. Grey survives the way back to one channel exactly.
func fromImage(decoded image.Image, toRGB func(y, cb, cr uint8) (r, g, b uint8)) *picture {
	if withAlpha, ok := decoded.(*image.NYCbCrA); ok {
		decoded = &withAlpha.YCbCr
	}
	bounds := decoded.Bounds()
	p := &picture{shape: extent.Shape{H: bounds.Dy(), W: bounds.Dx(), C: 3}}
	p.bytes = make([]uint8, 0, p.shape.Size())
	colourAt := func(x, y int) (r, g, b uint8) { return opaque(decoded.At(x, y)) }
	if photo, ok := decoded.(*image.YCbCr); ok { // spares an allocation per pixel
		colourAt = func(x, y int) (r, g, b uint8) {
			c := photo.YCbCrAt(x, y)
			return toRGB(c.Y, c.Cb, c.Cr)
		}
	}
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			r, g, b := colourAt(x, y)
			p.bytes = append(p.bytes, r, g, b)
		}
	}
	return p
}

func opaque(c color.Color) (r, g, b uint8) {
	switch c := c.(type) {
	case color.NRGBA:
		return c.R, c.G, c.B
	case color.NRGBA64:
		return uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8)
	}
	red, green, blue, _ := c.RGBA()
	return uint8(red >> 8), uint8(green >> 8), uint8(blue >> 8)
}

const ppmNumber = `(?:\s|#[^\n]*\n)+(\d{1,9})`

// ppmHeader gives the kind, the width, the height and the largest value.
var ppmHeader = regexp.MustCompile(`^P([56])` + ppmNumber + ppmNumber + ppmNumber + `\s`)

func decodePPM(header [][]byte, samples []byte) (*picture, error) {
	number := func(field int) int {
		value, _ := strconv.Atoi(string(header[field])) // the pattern admits only digits
		return value
	}
	shape, largest, width := extent.Shape{H: number(3), W: number(2), C: 3}, number(4), 1
	if number(1) == 5 {
		shape.C = 1
	}
	if largest > 255 {
		width = 2
	}
	if err := checkSize(shape); err != nil {
		return nil, err
	}
	if largest < 1 || largest > 65535 || len(samples) < shape.Size()*width {
		return nil, errors.New("the PPM file is cut short or damaged")
	}
	for i := 0; largest != 255 && i < shape.Size(); i++ {
		value := int(samples[i*width])
		if width == 2 {
			value = value<<8 | int(samples[2*i+1])
		}
		samples[i] = uint8((min(value, largest)*255 + largest/2) / largest)
	}
	return &picture{shape: shape, bytes: samples[:shape.Size()]}, nil
}
