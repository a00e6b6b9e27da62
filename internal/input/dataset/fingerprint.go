package dataset

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
)

// Fingerprint identifies a prepared image, so that one that was trained or
// tuned on is known again under any name. It is the first 8 bytes, little
// endian, of SHA-256 over the pixels as little-endian float32.
func Fingerprint(pixels []float32) uint64 {
	hash, raw := sha256.New(), [4096]byte{}
	for piece := range slices.Chunk(pixels, len(raw)/4) {
		for i, value := range piece {
			binary.LittleEndian.PutUint32(raw[4*i:], math.Float32bits(value))
		}
		hash.Write(raw[:4*len(piece)])
	}
	return binary.LittleEndian.Uint64(hash.Sum(raw[:0]))
}

// EncodeFingerprints gives the form that tuned_on and a model's colep.trained_on
// hold: 8 little-endian bytes each, in base64.
func EncodeFingerprints(fingerprints []uint64) string {
	raw := make([]byte, 0, 8*len(fingerprints))
	for _, fingerprint := range fingerprints {
		raw = binary.LittleEndian.AppendUint64(raw, fingerprint)
	}
	return base64.StdEncoding.EncodeToString(raw)
}

// DecodeFingerprints reverses EncodeFingerprints, ignoring white space.
func DecodeFingerprints(text string) ([]uint64, error) {
	raw, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(raw)%8 != 0 {
		return nil, errors.New("the list of image fingerprints is cut short or damaged")
	}
	fingerprints := make([]uint64, len(raw)/8)
	for i := range fingerprints {
		fingerprints[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	return fingerprints, nil
}
