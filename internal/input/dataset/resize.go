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
	switch {
	case p.floats != nil:
		result.floats = resample(p.floats, p.shape, down.windows(), across.windows(), eachWindow(blendFloats), blendFloats)
	case p.shape.C == 3:
		result.bytes = resample(p.bytes, p.shape, down.windows(), across.windows(), narrowColours, blendBytes)
	default:
		result.bytes = resample(p.bytes, p.shape, down.windows(), across.windows(), eachWindow(blendBytes), blendBytes)
	}
	return result
}

// resample narrows each row that it needs, and then calls blend to fill a run of
// values, here a row, from as many runs as a window has pixels.
func resample[T any](pixels []T, shape extent.Shape, down, across []window, narrow func(into, row []T, across []window), blend func(into, runs []T, w *window)) []T {
	last := down[len(down)-1]
	top, bottom, row := down[0].start, last.start+len(last.weights), len(across)*shape.C
	narrowed := make([]T, (bottom-top)*row)
	for y := top; y < bottom; y++ {
		narrow(narrowed[(y-top)*row:][:row], pixels[y*shape.W*shape.C:], across)
	}
	result := make([]T, len(down)*row)
	for y := range down {
		blend(result[y*row:][:row], narrowed[(down[y].start-top)*row:], &down[y])
	}
	return result
}

// eachWindow narrows a row by blending runs that are a pixel's channels.
func eachWindow[T any](blend func(into, runs []T, w *window)) func(into, row []T, across []window) {
	return func(into, row []T, across []window) {
		channels := len(into) / len(across)
		for x := range across {
			blend(into[x*channels:][:channels], row[across[x].start*channels:], &across[x])
		}
	}
}

const fixedHalf = 1 << (fractionBits - 1)

func rounded(sum int32) uint8 { return uint8(min((sum+fixedHalf)>>fractionBits, 255)) }

// narrowColours is eachWindow(blendBytes) for three channels, whose sums then stay in registers.
func narrowColours(into, row []uint8, across []window) {
	for x := range across {
		var red, green, blue int32
		at := 3 * across[x].start
		for _, weight := range across[x].fixed {
			rgb := row[at : at+3 : at+3]
			red, green, blue, at = red+int32(rgb[0])*weight, green+int32(rgb[1])*weight, blue+int32(rgb[2])*weight, at+3
		}
		rgb := into[3*x : 3*x+3 : 3*x+3]
		rgb[0], rgb[1], rgb[2] = rounded(red), rounded(green), rounded(blue)
	}
}

// blendBytes takes four values at a time while it can, which share each weight.
func blendBytes(into, runs []uint8, w *window) {
	i := 0
	for ; i+4 <= len(into); i += 4 {
		var a, b, c, d int32
		at := i
		for _, weight := range w.fixed {
			four := runs[at : at+4 : at+4]
			a, b, c, d, at = a+int32(four[0])*weight, b+int32(four[1])*weight, c+int32(four[2])*weight, d+int32(four[3])*weight, at+len(into)
		}
		*(*[4]uint8)(into[i:]) = [4]uint8{rounded(a), rounded(b), rounded(c), rounded(d)}
	}
	for ; i < len(into); i++ {
		var sum int32
		for j, weight := range w.fixed {
			sum += int32(runs[j*len(into)+i]) * weight
		}
		into[i] = rounded(sum)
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
