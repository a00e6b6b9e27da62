package dataset

import (
	"math"

	"colep/internal/input/extent"
)

// fractionBits is the fixed point in which Pillow resizes 8-bit images.
const fractionBits = 22

// axis scales from pixels to scaled ones, of which count are kept from first on.
type axis struct{ from, scaled, first, count int }

func (a axis) changes() bool { return a.from != a.scaled || a.from != a.count }

// window is the source pixels behind one resized pixel.
type window struct {
	start   int
	weights []float64
	fixed   []int32
}

// windows is a triangle filter, widened when shrinking so that it does not
// alias. The conversions to float64 forbid fused multiply-adds, which would
// round differently on arm64.
func (a axis) windows() []window {
	scale := float64(a.from) / float64(a.scaled)
	support := max(scale, 1)
	windows := make([]window, a.count)
	for i := range windows {
		centre := float64((float64(a.first+i) + 0.5) * scale)
		start, end := max(int(centre-support+0.5), 0), min(int(centre+support+0.5), a.from)
		w := window{start: start, weights: make([]float64, end-start), fixed: make([]int32, end-start)}
		total := 0.0
		for j := range w.weights {
			w.weights[j] = max(0, 1-math.Abs(float64((float64(start+j)-centre+0.5)*(1/support))))
			total += w.weights[j]
		}
		for j := range w.weights {
			w.weights[j] /= total
			w.fixed[j] = int32(0.5 + w.weights[j]*(1<<fractionBits))
		}
		windows[i] = w
	}
	return windows
}

// resized is Pillow's bilinear resize, followed by a crop: across, then down, with
// rounding after each. Pillow goes down first for some tall images, but stored runs
// depend on this order. It computes only what the crop keeps.
func (p *picture) resized(down, across axis) *picture {
	result := &picture{shape: extent.Shape{H: down.count, W: across.count, C: p.shape.C}}
	if p.floats != nil {
		result.floats = resample(p.floats, p.shape, down.windows(), across.windows(), blendFloats)
	} else {
		result.bytes = resample(p.bytes, p.shape, down.windows(), across.windows(), blendBytes)
	}
	return result
}

// resample calls blend to fill a run of values from as many runs as a window
// has pixels. A run is a pixel's channels in the first pass and a row in the second.
func resample[T any](pixels []T, shape extent.Shape, down, across []window, blend func(into, runs []T, w *window)) []T {
	last := down[len(down)-1]
	top, bottom, row := down[0].start, last.start+len(last.weights), len(across)*shape.C
	narrow := make([]T, (bottom-top)*row)
	for y := top; y < bottom; y++ {
		for x := range across {
			blend(narrow[(y-top)*row+x*shape.C:][:shape.C], pixels[(y*shape.W+across[x].start)*shape.C:], &across[x])
		}
	}
	result := make([]T, len(down)*row)
	for y := range down {
		blend(result[y*row:][:row], narrow[(down[y].start-top)*row:], &down[y])
	}
	return result
}

func blendBytes(into, runs []uint8, w *window) {
	for i := range into {
		sum := int32(1 << (fractionBits - 1))
		for j, weight := range w.fixed {
			sum += int32(runs[j*len(into)+i]) * weight
		}
		into[i] = uint8(min(sum>>fractionBits, 255))
	}
}

func blendFloats(into, runs []float32, w *window) {
	for i := range into {
		sum := 0.0
		for j, weight := range w.weights {
			sum += float64(float64(runs[j*len(into)+i]) * weight)
		}
		into[i] = float32(sum) // the weights are so near a sum of 1 that this stays within the range
	}
}
