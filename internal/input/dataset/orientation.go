package dataset

import (
	"bytes"

	"github.com/bep/imagemeta"

	"colep/internal/input/extent"
)

// exifFormats are the decoders' formats that can carry EXIF.
var exifFormats = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "tiff": imagemeta.TIFF, "webp": imagemeta.WebP}

// orientationOf reads a file's EXIF orientation, or gives 0. As in image viewers,
// damaged tags say nothing, and do not spoil the picture.
func orientationOf(raw []byte, format string) (orientation int) {
	if _, carries := exifFormats[format]; !carries {
		return 0
	}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(raw), ImageFormat: exifFormats[format], Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			switch value := tag.Value.(type) {
			case uint16:
				orientation = int(value)
			case uint32:
				orientation = int(value)
			}
			return imagemeta.ErrStopWalking
		},
	})
	return orientation
}

// turns says, for each orientation but the upright one, which axes of the stored
// image run backwards, and whether the two then change places.
var turns = map[int]struct{ down, across, swap bool }{
	2: {across: true},
	3: {down: true, across: true},
	4: {down: true},
	5: {swap: true},
	6: {down: true, swap: true},
	7: {down: true, across: true, swap: true},
	8: {across: true, swap: true},
}

func (p *picture) askew() bool {
	_, needed := turns[p.orientation]
	return needed
}

// upright turns a decoded file as its tag says. That only moves pixels, so it changes no distance.
func (p *picture) upright() *picture {
	turn, needed := turns[p.orientation]
	if !needed {
		return p
	}
	shape := p.shape
	corner, rowStep, pixelStep := 0, shape.W*shape.C, shape.C
	if turn.down {
		corner, rowStep = corner+(shape.H-1)*rowStep, -rowStep
	}
	if turn.across {
		corner, pixelStep = corner+(shape.W-1)*pixelStep, -pixelStep
	}
	if turn.swap {
		shape, rowStep, pixelStep = extent.Shape{H: shape.W, W: shape.H, C: shape.C}, pixelStep, rowStep
	}
	turned := &picture{shape: shape, grey: p.grey, bytes: make([]uint8, 0, shape.Size())}
	for y := range shape.H {
		for x := range shape.W {
			turned.bytes = append(turned.bytes, p.bytes[corner+y*rowStep+x*pixelStep:][:shape.C]...)
		}
	}
	return turned
}
