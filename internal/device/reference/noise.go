package reference

import (
	"math"
	"math/bits"

	"colep/internal/device"
)

// Philox is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
func Philox(counter [4]uint32, key [2]uint32) [4]uint32 {
	for range 10 {
		high0, low0 := bits.Mul32(0xD2511F53, counter[0])
		high1, low1 := bits.Mul32(0xCD9E8D57, counter[2])
		counter = [4]uint32{high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0}
		key[0] += 0x9E3779B9
		key[1] += 0xBB67AE85
	}
	return counter
}

// Normal is the standard normal of one pixel, as device.Noise defines it.
func Normal(noise device.Noise, image uint32, draw, pixel int) float64 {
	key := [2]uint32{uint32(noise.Seed), uint32(noise.Seed >> 32)}
	words := Philox([4]uint32{uint32(pixel / 4), uint32(draw), image, noise.Purpose}, key)
	u := (float64(words[pixel&2]) + 0.5) / (1 << 32)
	v := (float64(words[pixel&2+1]) + 0.5) / (1 << 32)
	wave := math.Cos
	if pixel%2 == 1 {
		wave = math.Sin
	}
	return math.Sqrt(-2*math.Log(u)) * wave(2*math.Pi*v)
}

// Noisy is one noisy copy of an image.
func Noisy(noise device.Noise, image device.Image, draw int) []float64 {
	noisy := Widen(image.Pixels)
	for i := range noisy {
		noisy[i] += float64(noise.Sigma) * Normal(noise, image.Index, draw, i)
	}
	return noisy
}
