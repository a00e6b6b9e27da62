package dataset

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"
)

// Fingerprint identifies a prepared image, so that one that was trained or
// tuned on is known again under any name. It is the first 8 bytes, little
// endian, of SHA-256 over the pixels as little-endian float32.
func Fingerprint(pixels []float32) uint64 {
	hash := sha256.Sum256(bytesOf(pixels))
	return binary.LittleEndian.Uint64(hash[:])
}

var checksumSeed = maphash.MakeSeed()

// Checksum tells whether an image has changed, far more cheaply than its
// Fingerprint. It holds only within one process.
func Checksum(pixels []float32) uint64 { return maphash.Bytes(checksumSeed, bytesOf(pixels)) }

// bytesOf views pixels in memory order, which is little endian on amd64 and arm64.
func bytesOf(pixels []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pixels))), 4*len(pixels))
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

// JoinFingerprints is the union of two encoded lists.
func JoinFingerprints(one, other string) (string, error) {
	first, err := DecodeFingerprints(one)
	second, secondErr := DecodeFingerprints(other)
	return EncodeFingerprints(slices.Compact(slices.Sorted(slices.Values(append(first, second...))))), errors.Join(err, secondErr)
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
