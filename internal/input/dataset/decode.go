package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"io"
	"os"
	"regexp"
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
	p := fromImage(decoded, format == "webp")
	p.orientation = orientationOf(raw, format)
	const pngColourType, greyAndAlpha = 25, 4 // which the decoder gives as colour
	p.grey = isGrey(config.ColorModel) || format == "png" && raw[pngColourType] == greyAndAlpha
	return p, nil
}

func undecodable(err error) error {
	return fmt.Errorf("it is damaged, or of a rare kind that colep cannot decode (%w): if other programs open it, save it again as PNG", err)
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
