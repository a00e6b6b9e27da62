package dataset

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

// tiffOf is a little-endian TIFF structure of short values, given as tag and value, followed by data.
func tiffOf(data string, tags ...[2]uint16) string {
	raw := binary.LittleEndian.AppendUint16([]byte("II*\x00\x08\x00\x00\x00"), uint16(len(tags)))
	for _, tag := range tags {
		raw = must(binary.Append(raw, binary.LittleEndian, []uint16{tag[0], 3, 1, 0, tag[1], 0}))
	}
	return string(raw) + "\x00\x00\x00\x00" + data
}

func exif(orientation uint16) string { return tiffOf("", [2]uint16{274, orientation}) }

// taggedPNG is stored as the rows 0 1 2 and 3 4 5.
func taggedPNG(tags string) string {
	var plain bytes.Buffer
	must(0, png.Encode(&plain, &image.Gray{Pix: []uint8{0, 1, 2, 3, 4, 5}, Stride: 3, Rect: image.Rect(0, 0, 3, 2)}))
	const afterHeader = 33
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(tags))), "eXIf"+tags...)
	return string(slices.Insert(plain.Bytes(), afterHeader, binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))...))
}

func taggedJPEG(plain, tags string) string {
	return plain[:2] + "\xff\xe1" + string(binary.BigEndian.AppendUint16(nil, uint16(8+len(tags)))) + "Exif\x00\x00" + tags + plain[2:]
}

func taggedWebP(plain string, shape extent.Shape, tags string) string {
	chunk := func(name, content string) string {
		return name + string(binary.LittleEndian.AppendUint32(nil, uint32(len(content)))) + content
	}
	return chunk("RIFF", "WEBP"+chunk("VP8X", string([]byte{8, 0, 0, 0, byte(shape.W - 1), 0, 0, byte(shape.H - 1), 0, 0}))+plain[12:]+chunk("EXIF", tags))
}

func TestEveryOrientationIsTurnedUpright(t *testing.T) {
	// From Pillow's ImageOps.exif_transpose, for the orientations 0 to 9.
	for orientation, want := range []string{"012345", "012345", "210543", "543210", "345012", "031425", "304152", "524130", "251403", "012345"} {
		root := tree(t, "a/p.png", taggedPNG(exif(uint16(orientation))))
		set := opened(t, experiment.Data{Path: root, Channels: 1}, "a")
		equal(t, set.Shape().H, pick(orientation >= 5 && orientation <= 8, 3, 2))
		entry, pixels := set.Entry(), allPixels(t, set)
		for i, digit := range want {
			equal(t, pixels[i], float32(digit-'0')/255)
		}
		equal(t, must(ReadQuery(filepath.Join(root, "a/p.png"), &entry, set.Shape())), Query{pixels, 1})
	}
}

func TestEveryFormatThatCarriesEXIFIsTurned(t *testing.T) {
	photo, webp := fixture("images/colour.jpg"), fixture("images/lossless.webp")
	const afterTags = 10 + 8*12 + 4
	for _, tagged := range []func(orientation uint16) string{
		func(o uint16) string { return taggedJPEG(photo, exif(o)) },
		func(o uint16) string {
			return taggedWebP(webp, must(decodeStream(strings.NewReader(webp))).shape, exif(o))
		},
		func(o uint16) string {
			return tiffOf("abcdef", [][2]uint16{{256, 3}, {257, 2}, {258, 8}, {259, 1}, {262, 1}, {273, afterTags}, {274, o}, {279, 6}}...)
		},
	} {
		stored := must(decodeStream(strings.NewReader(tagged(1))))
		stored.orientation = 6
		want := stored.upright()
		got := must(DecodeQuery(strings.NewReader(tagged(6)), nil, want.shape))
		equal(t, got.Pixels, must(prepareQuery(func() (*picture, error) { return want, nil }, &experiment.Data{}, want.shape)).Pixels)
	}
	equal(t, must(decodeStream(strings.NewReader(taggedJPEG(photo, exif(6)[:13])))).askew(), false)
}

func TestQueriesAreTurnedOnlyIfTheRunsOwnImagesWere(t *testing.T) {
	for entry, turned := range map[*experiment.Data]bool{
		{Format: "npz"}: true, {Format: "folders", Orientation: "exif"}: true, {Format: "folders"}: false, {Format: "npz", Orientation: "stored"}: false,
	} {
		query := must(DecodeQuery(strings.NewReader(taggedPNG(exif(3))), entry, extent.Shape{H: 2, W: 3, C: 1}))
		equal(t, query.Pixels[0] > 0, turned)
	}
}
