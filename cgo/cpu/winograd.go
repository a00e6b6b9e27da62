package cpu

// #include "batch.h"
import "C"

import "math"

// tile is the side of an output tile; see winograd.h for the algorithm.
const tile = 4

// side is that of an input tile.
func (c convolution) side() int { return (tile-1)*c.window.StrideW + c.window.W }

func (c convolution) tiles() int {
	return ((c.out.H + tile - 1) / tile) * ((c.out.W + tile - 1) / tile)
}

// suitsWinograd compares the work of the two algorithms, in multiplications.
func (c convolution) suitsWinograd() bool {
	w := c.window
	hasForm := w.W == 3 && w.StrideW <= 2 || w.W == 5 && w.StrideW == 1
	if !hasForm || w.H != w.W || w.StrideH != w.StrideW {
		return false
	}
	direct := 0
	for _, p := range c.pixelPairs() {
		direct += p.pixels * p.inside.size() * c.out.C
	}
	// Transforming a number takes about as long as this many multiplications.
	const transform = 6
	products := vectorsFor(c.in.C, c.pairsTiles()) * c.out.C
	return c.tiles()*c.side()*c.side()*(products+transform*(c.in.C+c.out.C)) < vectorsFor(direct, c.paired)
}

// pairsTiles reports whether the transformed tiles are multiplied in bfloat16.
func (c convolution) pairsTiles() bool { return c.paired && c.window.W == 3 }

var (
	usualPoints  = []float64{0, 1, -1, 2, -2, 0.5, -0.5}
	pairedPoints = []float64{0, math.Sqrt2 / 2, -math.Sqrt2 / 2, math.Sqrt2, -math.Sqrt2}
)

// weightTransform is the matrix G of Lavin and Gray: row i evaluates a filter
// at point i, and divides by that point's Lagrange denominator.
func weightTransform(points []float64, taps int) [][]float64 {
	var rows [][]float64
	for _, point := range points {
		denominator := 1.0
		for _, other := range points {
			if other != point {
				denominator *= point - other
			}
		}
		row := make([]float64, taps)
		for tap, power := 0, 1.0; tap < taps; tap, power = tap+1, power*point {
			row[tap] = power / denominator
		}
		rows = append(rows, row)
	}
	infinity := make([]float64, taps)
	infinity[taps-1] = 1
	return append(rows, infinity)
}

// stridedWeightTransform is G for a window of 3 at stride 2.
func stridedWeightTransform() [][]float64 {
	var rows [][]float64
	for _, outer := range weightTransform(usualPoints[:tile], 2) {
		rows = append(rows, []float64{outer[0], 0, outer[1]})
	}
	for range tile {
		rows = append(rows, []float64{0, 1, 0})
	}
	return rows
}

// transformWeights gives G·filter·Gᵀ as [position][channel][input].
// Converting each product stops Go from fusing it, which only some builds do.
func (c convolution) transformWeights() []float32 {
	side, taps := c.side(), c.window.W
	var g [][]float64
	switch {
	case c.window.StrideW == 2:
		g = stridedWeightTransform()
	case c.pairsTiles():
		// These are the usual points over √2. The kernel takes the usual transform back, and divides
		// output i by √2ⁱ. Infinity counts in the last output alone, and must not be divided.
		g = weightTransform(pairedPoints, taps)
		g[side-1][taps-1] = 2 * math.Sqrt2
	default:
		g = weightTransform(usualPoints[:side-1], taps)
	}
	filters := c.out.C * c.in.C
	transformed := make([]float32, side*side*filters)
	for at := range filters {
		filter := c.weights[at/c.in.C*taps*taps*c.in.C+at%c.in.C:]
		for i, left := range g {
			var half [5]float64
			for y, factor := range left {
				for x := range taps {
					half[x] += float64(factor * float64(filter[(y*taps+x)*c.in.C]))
				}
			}
			for j, right := range g {
				sum := 0.0
				for x, factor := range right {
					sum += float64(half[x] * factor)
				}
				transformed[(i*side+j)*filters+at] = float32(sum)
			}
		}
	}
	return transformed
}

// tilesPerBlock keeps the transformed tiles well inside the L2 cache, but for
// weights that overflow it, where each pass over them counts.
func (c convolution) tilesPerBlock() int {
	switch weights := c.in.C * c.out.C; {
	case weights <= 16*16:
		return 8
	case weights <= 64*64:
		return 4
	case c.pairsTiles():
		return 8
	}
	return 16
}

func (b *builder) lowerWinograd(s *step, c convolution) {
	positions, tiles := c.side()*c.side(), min(c.tilesPerBlock(), c.tiles())
	weights := c.transformWeights()
	if s.paired = C.bool(c.pairsTiles()); s.paired {
		b.roundInput(s, c.in)
		weights = weightPairs(weights)
	}
	packed, size := allocate[float32](&b.memory, len(weights)), len(weights)/positions
	for at := 0; at < len(weights); at += size {
		packPanels(packed[at:], weights[at:][:size], c.out.C, interval{0, size / c.out.C})
	}
	// The padding spreads the planes over the cache's sets.
	plane := tiles*max(c.in.C, c.out.C) + 2
	s.op, s.weights = C.OP_WINOGRAD, floats(&packed[0])
	s.tiles, s.plane = C.int32_t(tiles), C.int32_t(plane)
	s.room = b.newBuffer((positions+1)*plane + c.out.C)
}
