package crown

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/network/plan"
)

// linear is the part of a step that multiplies one operand, less the bias.
type linear interface {
	// apply adds W·in to out.
	apply(in, out []float64)
	// transpose adds Wᵀ·out to in.
	transpose(out, in []float64)
	// mapped has f of each weight in its place.
	mapped(f func(float64) float64) linear
}

// patches is a convolution or, with one patch, a dense layer.
type patches struct {
	weights [][]float64 // a row for each output channel
	runs    [][]run     // by output pixel: the parts of its patch that are not padding
}

// run is one row of a window, which is contiguous in the input.
type run struct{ input, patch, length int }

func newPatches(s *plan.Step, in, out plan.Shape) patches {
	p := patches{weights: slices.Collect(slices.Chunk(widen(s.Weights), len(s.Weights)/len(s.Bias)))}
	if s.Op == plan.Dense {
		p.runs = [][]run{{{length: in.Size()}}}
		return p
	}
	p.runs = make([][]run, out.H*out.W)
	for pixel := range p.runs {
		top, left := corner(s.Window, out, pixel)
		from, to := max(left, 0), min(left+s.Window.W, in.W)
		for y := max(top, 0); y < min(top+s.Window.H, in.H) && from < to; y++ {
			p.runs[pixel] = append(p.runs[pixel], run{
				input: (y*in.W + from) * in.C, patch: ((y-top)*s.Window.W + from - left) * in.C, length: (to - from) * in.C,
			})
		}
	}
	return p
}

func corner(w plan.Window, out plan.Shape, pixel int) (top, left int) {
	return pixel/out.W*w.StrideH - w.PadTop, pixel%out.W*w.StrideW - w.PadLeft
}

func (p patches) apply(in, out []float64) {
	patch := make([]float64, len(p.weights[0]))
	for pixel, runs := range p.runs {
		clear(patch)
		for _, r := range runs {
			copy(patch[r.patch:], in[r.input:][:r.length])
		}
		for channel, row := range p.weights {
			out[pixel*len(p.weights)+channel] += floats.Dot(row, patch)
		}
	}
}

func (p patches) transpose(out, in []float64) {
	patch := make([]float64, len(p.weights[0]))
	for pixel, runs := range p.runs {
		clear(patch)
		for channel, row := range p.weights {
			if factor := out[pixel*len(p.weights)+channel]; factor != 0 { // often 0, behind a ReLU
				floats.AddScaled(patch, factor, row)
			}
		}
		for _, r := range runs {
			floats.Add(in[r.input:][:r.length], patch[r.patch:][:r.length])
		}
	}
}

func (p patches) mapped(f func(float64) float64) linear {
	result := patches{runs: p.runs}
	for _, row := range p.weights {
		result.weights = append(result.weights, mapAll(row, f))
	}
	return result
}

// sparse lists the entries of a matrix: that of a scale, a copy or an average.
type sparse []entry

type entry struct {
	out, in int32
	weight  float64
}

func (s sparse) apply(in, out []float64) {
	for _, e := range s {
		out[e.out] += e.weight * in[e.in]
	}
}

func (s sparse) transpose(out, in []float64) {
	for _, e := range s {
		in[e.in] += e.weight * out[e.out]
	}
}

func (s sparse) mapped(f func(float64) float64) linear {
	result := slices.Clone(s)
	for i := range result {
		result[i].weight = f(result[i].weight)
	}
	return result
}

// readsOnce reports whether no two outputs share an input.
func (s sparse) readsOnce(inputs int) bool {
	seen := make([]bool, inputs)
	for _, e := range s {
		if seen[e.in] {
			return false
		}
		seen[e.in] = true
	}
	return true
}

func scaling(weights []float32, size int) sparse {
	s := make(sparse, size)
	for i := range s {
		s[i] = entry{int32(i), int32(i), float64(weights[i%len(weights)])}
	}
	return s
}

func copying(index []int32) sparse {
	var s sparse
	for out, in := range index {
		if in >= 0 {
			s = append(s, entry{int32(out), in, 1})
		}
	}
	return s
}

// placing copies one input of a Concat to its channels of the output.
func placing(size int, out plan.Shape, offset int) sparse {
	s, share := make(sparse, size), size/(out.H*out.W)
	for i := range s {
		s[i] = entry{int32(i/share*out.C + offset + i%share), int32(i), 1}
	}
	return s
}

func averaging(step *plan.Step, in, out plan.Shape) sparse {
	var s sparse
	for i, under := range windows(step.Window, in, out) {
		count := len(under)
		if step.CountPadding {
			count = step.Window.H * step.Window.W
		}
		for _, j := range under {
			s = append(s, entry{int32(i), j, 1 / float64(count)})
		}
	}
	return s
}

// windows lists the inputs under each output of a pool.
func windows(w plan.Window, in, out plan.Shape) [][]int32 {
	all := make([][]int32, out.Size())
	for i := range all {
		top, left := corner(w, out, i/out.C)
		for y := max(top, 0); y < min(top+w.H, in.H); y++ {
			for x := max(left, 0); x < min(left+w.W, in.W); x++ {
				all[i] = append(all[i], int32((y*in.W+x)*in.C+i%out.C))
			}
		}
	}
	return all
}

func widen(values []float32) []float64 {
	wide := make([]float64, len(values))
	for i, value := range values {
		wide[i] = float64(value)
	}
	return wide
}

func mapAll(values []float64, f func(float64) float64) []float64 {
	result := make([]float64, len(values))
	for i, value := range values {
		result[i] = f(value)
	}
	return result
}
