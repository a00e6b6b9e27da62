package dataset

import (
	"image"
	"image/color"
	"slices"

	"colep/internal/input/extent"
)

// fromImage drops any alpha and keeps the colour under it, as Pillow's
// convert("RGB") does. Grey survives the way back to one channel exactly.
func fromImage(decoded image.Image, video bool) *picture {
	if withAlpha, ok := decoded.(*image.NYCbCrA); ok {
		decoded = &withAlpha.YCbCr
	}
	bounds := decoded.Bounds()
	p := &picture{shape: extent.Shape{H: bounds.Dy(), W: bounds.Dx(), C: 3}}
	p.bytes = make([]uint8, p.shape.Size())
	left, y := bounds.Min.X, bounds.Min.Y
	for row := range slices.Chunk(p.bytes, 3*p.shape.W) {
		// The usual kinds spare a call and an allocation for each pixel.
		switch decoded := decoded.(type) {
		case *image.YCbCr:
			fromYCbCr(row, decoded, y, video)
		case *image.RGBA:
			withoutAlpha(row, decoded.Pix[decoded.PixOffset(left, y):])
		case *image.NRGBA:
			withoutAlpha(row, decoded.Pix[decoded.PixOffset(left, y):])
		case *image.Gray:
			for x, level := range decoded.Pix[decoded.PixOffset(left, y):][:p.shape.W] {
				row[3*x], row[3*x+1], row[3*x+2] = level, level, level
			}
		default:
			for x := range p.shape.W {
				row[3*x], row[3*x+1], row[3*x+2] = opaque(decoded.At(left+x, y))
			}
		}
		y++
	}
	return p
}

func withoutAlpha(row, rgba []uint8) {
	for x := range len(row) / 3 {
		*(*[3]uint8)(row[3*x:]) = [3]uint8(rgba[4*x:])
	}
}

// chromaShifts are the powers of two of how many pixels across share one colour sample.
var chromaShifts = map[image.YCbCrSubsampleRatio]int{
	image.YCbCrSubsampleRatio422: 1, image.YCbCrSubsampleRatio420: 1, image.YCbCrSubsampleRatio411: 2, image.YCbCrSubsampleRatio410: 2,
}

// fromYCbCr converts a row of a decoder's image, which starts at x = 0.
func fromYCbCr(row []uint8, photo *image.YCbCr, y int, video bool) {
	shift, chroma := chromaShifts[photo.SubsampleRatio]&3, photo.COffset(0, y)
	lumas, blues, reds := photo.Y[photo.YOffset(0, y):][:len(row)/3], photo.Cb[chroma:], photo.Cr[chroma:]
	if video {
		for x, luma := range lumas {
			row[3*x], row[3*x+1], row[3*x+2] = videoToRGB(luma, blues[x>>shift], reds[x>>shift])
		}
		return
	}
	for x, luma := range lumas {
		// This is color.YCbCrToRGB, which is too long to be inlined.
		scaled, blue, red := int32(luma)*0x10101, int32(blues[x>>shift])-128, int32(reds[x>>shift])-128
		rgb := row[3*x:][:3]
		rgb[0], rgb[1], rgb[2] = clipped((scaled+91881*red)>>16), clipped((scaled-22554*blue-46802*red)>>16), clipped((scaled+116130*blue)>>16)
	}
}

// videoToRGB is BT.601 with black at 16 and white at 235, as lossy WebP has it. JPEG uses all of 0 to 255.
func videoToRGB(y, cb, cr uint8) (r, g, b uint8) {
	luma, blue, red := 298*(int32(y)-16)+128, int32(cb)-128, int32(cr)-128
	return clipped((luma + 409*red) >> 8), clipped((luma - 100*blue - 208*red) >> 8), clipped((luma + 516*blue) >> 8)
}

func clipped(level int32) uint8 { return uint8(min(max(level, 0), 255)) }

func isGrey(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		return !slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b := opaque(c)
			return r != g || g != b
		})
	}
	return model == color.GrayModel || model == color.Gray16Model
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
