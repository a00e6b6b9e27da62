package dataset

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

// TestPixelsEqualPillows compares with what testdata/generate.py got from
// Pillow and torchvision.
func TestPixelsEqualPillows(t *testing.T) {
	expected := must(npz.OpenArchive("testdata/expected.npz"))
	defer expected.Close()
	equal(t, len(expected.Names()), 41)
	for _, name := range expected.Names() {
		want, extents, err := npz.Load[float32](expected, name)
		equal(t, err, nil)
		var file string
		var entry experiment.Data
		switch parts := strings.Split(name, "/"); parts[0] {
		case "float":
			equal(t, allPixels(t, opened(t, experiment.Data{Path: "testdata/float_grey.npz", Size: extents}, "a")), want)
			continue
		case "grey":
			file = "colour.png"
		case "rgb":
			file = parts[1]
		case "resize":
			file = parts[1] + ".png"
			must(fmt.Sscan(parts[2], &entry.Resize))
		}
		// JPEG leaves its arithmetic to the decoder, and Go does not smooth chroma.
		levels := pick(strings.HasSuffix(file, ".jpg") || strings.HasPrefix(file, "lossy"), 4.0, 0)
		got := must(ReadQuery("testdata/images/"+file, &entry, extent.Shape{H: extents[0], W: extents[1], C: extents[2]})).Pixels
		for i := range want {
			if !(math.Abs(math.Round(float64(got[i])*255)-float64(want[i])) <= levels) {
				t.Errorf("%s: value %d is %v, and Pillow gives %v", name, i, got[i]*255, want[i])
				break
			}
		}
	}
}

// Pillow 13 resizes this image downwards first. Stored runs depend on the other order.
func TestTallImagesKeepTheirPixels(t *testing.T) {
	got := must(ReadQuery("testdata/tall/image.png", nil, extent.Shape{H: 32, W: 32, C: 3})).Pixels
	equal(t, Fingerprint(got), uint64(0x3ee402cf25e80cab))
	pillows, _ := exported[float64](t, "testdata/tall", "pillow13.npy")
	for i, value := range got {
		if math.Abs(math.Round(float64(value)*255)-pillows[i]) > 1 {
			t.Fatalf("value %d is %v, and Pillow gives %v", i, value*255, pillows[i])
		}
	}
}

// Stored fingerprints depend on every byte that the standard library's conversions give.
func TestFastConversionsEqualTheGeneralOne(t *testing.T) {
	random, area := rand.NewChaCha8([32]byte{}), image.Rect(0, 0, 67, 35)
	noise := func(planes ...[]uint8) {
		for _, plane := range planes {
			must(random.Read(plane))
		}
	}
	rgba, nrgba, grey := image.NewRGBA(area), image.NewNRGBA(area), image.NewGray(area)
	noise(rgba.Pix, nrgba.Pix, grey.Pix)
	for _, decoded := range []image.Image{rgba, nrgba, grey} {
		equal(t, fromImage(decoded, false), fromImage(struct{ image.Image }{decoded}, false))
	}
	for ratio := range image.YCbCrSubsampleRatio410 + 1 {
		photo := image.NewYCbCr(area.Inset(-8).Add(image.Pt(8, 8)), ratio).SubImage(area).(*image.YCbCr)
		noise(photo.Y, photo.Cb, photo.Cr)
		for i, rgb := range slices.Collect(slices.Chunk(fromImage(photo, false).bytes, 3)) {
			c := photo.YCbCrAt(i%area.Dx(), i/area.Dx())
			if r, g, b := color.YCbCrToRGB(c.Y, c.Cb, c.Cr); !bytes.Equal(rgb, []uint8{r, g, b}) {
				t.Fatalf("%v: pixel %d is %v, not %v", ratio, i, rgb, []uint8{r, g, b})
			}
		}
	}
}

var badImages = map[string]string{
	"P6 2 2 255\nabc":                "cut short",
	"P6 999999999 999999999 255\nab": "past the limit",
	"P5 0 1 255\n":                   "empty",
	"GIF89a":                         "not a PNG",
}

func TestBadImagesAreRefused(t *testing.T) {
	shape := extent.Shape{H: 1, W: 1, C: 1}
	for content, want := range badImages {
		_, err := DecodeQuery(strings.NewReader(content), nil, shape)
		wantError(t, err, want)
	}
	_, err := DecodeQuery(strings.NewReader(fixture("images/wide.png")[:200]), nil, shape)
	wantError(t, err, "png")
	equal(t, must(DecodeQuery(strings.NewReader("P5\n# deep\n1 1\n1000\n\x01\x90"), nil, shape)).Pixels, []float32{102. / 255})
}

func TestFingerprints(t *testing.T) {
	// From Python's hashlib over numpy.float32([0, 1, 2]) / 255.
	equal(t, Fingerprint(counting(3)), uint64(0x30adfb75ec2881e0))
	text := EncodeFingerprints([]uint64{1, math.MaxUint64})
	equal(t, text, "AQAAAAAAAAD//////////w==")
	equal(t, must(DecodeFingerprints(text[:5]+"\n "+text[5:])), []uint64{1, math.MaxUint64})
	if _, err := DecodeFingerprints(text[:8]); err == nil {
		t.Error("a list that was cut short was accepted")
	}
}

// FuzzPPM checks that whatever decodes is resized into [0, 1].
func FuzzPPM(f *testing.F) {
	f.Add([]byte(fixture("images/colour.ppm")), uint8(0))
	f.Add([]byte(fixture("images/grey.pgm")), uint8(5))
	for content := range badImages {
		f.Add([]byte(content), uint8(3))
	}
	f.Fuzz(func(t *testing.T, raw []byte, resize uint8) {
		query, _ := DecodeQuery(bytes.NewReader(raw), &experiment.Data{Resize: int(resize)}, extent.Shape{H: 3, W: 2, C: 3})
		for _, value := range query.Pixels {
			if !(value >= 0 && value <= 1) {
				t.Fatal(query.Pixels)
			}
		}
	})
}

func BenchmarkPreparePhoto(b *testing.B) {
	photo := &picture{shape: extent.Shape{H: 768, W: 1024, C: 3}, bytes: make([]uint8, 768*1024*3)}
	for b.Loop() {
		must(photo.prepare(&experiment.Data{Resize: 256}, extent.Shape{H: 224, W: 224, C: 3}))
	}
}
