// Package interpret runs a plan in float64, slowly and plainly. It folds the
// constants of a model, and is what kernels are checked against.
package interpret

import (
	"fmt"
	"math"

	"colep/internal/network/plan"
)

// Values runs a valid plan on one sample, and returns every value's tensor.
func Values(p *plan.Plan, inputs ...[]float64) [][]float64 {
	values := make([][]float64, len(p.Shapes))
	for i, input := range p.Inputs {
		values[input] = inputs[i]
	}
	for i := range p.Steps {
		step := &p.Steps[i]
		out := operate(p, step, values)
		for j := range out {
			if step.Residual != plan.None {
				out[j] += values[step.Residual][j]
			}
			out[j] = step.Activation.At(out[j])
		}
		values[step.Out] = out
	}
	return values
}

// operate computes a step's Op, before its residual and activation.
func operate(p *plan.Plan, s *plan.Step, values [][]float64) []float64 {
	in, inShape, outShape := values[s.In[0]], p.Shapes[s.In[0]], p.Shapes[s.Out]
	out := make([]float64, outShape.Size())
	switch s.Op {
	case plan.Conv:
		convolve(s, 1, in, inShape, out, outShape)
	case plan.GroupedConv:
		convolve(s, s.Groups, in, inShape, out, outShape)
	case plan.LayerNorm, plan.GroupNorm:
		normalize(s, in, inShape, out)
	case plan.LayerNormGradient, plan.GroupNormGradient:
		normalizeGradient(s, in, values[s.In[1]], inShape, out)
	case plan.Multiply:
		multiply(in, values[s.In[1]], p.Shapes[s.In[1]], out, outShape)
	case plan.MatMul:
		matMul(s.Product, in, inShape, values[s.In[1]], p.Shapes[s.In[1]], out, outShape)
	case plan.Softmax:
		softmax(in, inShape, out)
	case plan.Resample:
		resample(s, in, inShape, out, outShape)
	case plan.Dense:
		for i := range out {
			out[i] = float64(s.Bias[i]) + dot(s.Weights[i*len(in):], in)
		}
	case plan.Affine:
		for i, x := range in {
			out[i] = float64(s.Weights[i%inShape.C])*x + float64(s.Bias[i%inShape.C])
		}
	case plan.MaxPool:
		eachPool(s.Window, inShape, outShape, func(i int, under []int) { out[i] = in[firstLargest(in, under)] })
	case plan.AveragePool:
		eachPool(s.Window, inShape, outShape, func(i int, under []int) {
			for _, j := range under {
				out[i] += in[j] / divisor(s, under)
			}
		})
	case plan.Slice:
		slice(s, in, inShape, out, outShape)
	case plan.Gather:
		for i, j := range s.Index {
			if j >= 0 {
				out[i] = in[j]
			}
		}
	case plan.Concat:
		out = out[:0]
		rows := outShape.H * outShape.W
		for row := range rows {
			for _, input := range s.In {
				share := len(values[input]) / rows
				out = append(out, values[input][row*share:(row+1)*share]...)
			}
		}
	case plan.ActivationGradient:
		for i, at := range values[s.In[1]] {
			out[i] = in[i] * slope(s.Of, at)
		}
	case plan.MaxPoolGradient:
		eachPool(s.Window, outShape, inShape, func(i int, under []int) {
			out[firstLargest(values[s.In[1]], under)] += in[i]
		})
	case plan.AveragePoolGradient:
		eachPool(s.Window, outShape, inShape, func(i int, under []int) {
			for _, j := range under {
				out[j] += in[i] / divisor(s, under)
			}
		})
	default:
		panic(fmt.Sprint("unknown operation ", s.Op))
	}
	return out
}

func dot(weights []float32, in []float64) float64 {
	sum := 0.0
	for i, x := range in {
		sum += float64(weights[i]) * x
	}
	return sum
}

// pixel is the place of the first channel under tap (ky, kx) of the window of
// an output pixel, or false in the padding.
func pixel(w plan.Window, in, out plan.Shape, outPixel, ky, kx int) (int, bool) {
	y := outPixel/out.W*w.StrideH - w.PadTop + ky
	x := outPixel%out.W*w.StrideW - w.PadLeft + kx
	return (y*in.W + x) * in.C, y >= 0 && y < in.H && x >= 0 && x < in.W
}

func convolve(s *plan.Step, groups int, in []float64, inShape plan.Shape, out []float64, outShape plan.Shape) {
	w, depth := s.Window, inShape.C/groups
	for i := range out {
		out[i] = float64(s.Bias[i%outShape.C])
	}
	for outPixel := range outShape.H * outShape.W {
		for tap := range w.H * w.W {
			at, inside := pixel(w, inShape, outShape, outPixel, tap/w.W, tap%w.W)
			if !inside {
				continue
			}
			for c := range outShape.C {
				group := c / (outShape.C / groups)
				out[outPixel*outShape.C+c] += dot(s.Weights[(c*w.H*w.W+tap)*depth:], in[at+group*depth:][:depth])
			}
		}
	}
}

func slice(s *plan.Step, in []float64, inShape plan.Shape, out []float64, outShape plan.Shape) {
	for i := range out {
		at, inside := pixel(s.Window, inShape, outShape, i/outShape.C, 0, 0)
		if c := i%outShape.C + s.ChannelOffset; inside && c >= 0 && c < inShape.C {
			out[i] = in[at+c]
		}
	}
}

func resample(s *plan.Step, in []float64, inShape plan.Shape, out []float64, outShape plan.Shape) {
	for i := range out {
		y, x, c := coordinates(i, outShape)
		for _, row := range s.Rows[y] {
			for _, column := range s.Columns[x] {
				out[i] += float64(row.Weight) * float64(column.Weight) * in[place(int(row.From), int(column.From), c, inShape)]
			}
		}
	}
}

func coordinates(i int, s plan.Shape) (y, x, c int) { return i / s.C / s.W, i / s.C % s.W, i % s.C }

func place(y, x, c int, s plan.Shape) int { return (y*s.W+x)*s.C + c }

// eachPool visits every output of a pool with the inputs under it, row by row.
func eachPool(w plan.Window, in, out plan.Shape, visit func(output int, under []int)) {
	var under []int
	for i := range out.Size() {
		under = under[:0]
		for tap := range w.H * w.W {
			if at, inside := pixel(w, in, out, i/out.C, tap/w.W, tap%w.W); inside {
				under = append(under, at+i%out.C)
			}
		}
		visit(i, under)
	}
}

// firstLargest treats NaN as largest, so that a pool passes it on.
func firstLargest(values []float64, among []int) int {
	best := among[0]
	for _, i := range among {
		if values[i] > values[best] || math.IsNaN(values[i]) {
			best = i
		}
	}
	return best
}

func divisor(s *plan.Step, under []int) float64 {
	if s.CountPadding {
		return float64(s.Window.H * s.Window.W)
	}
	return float64(len(under))
}
