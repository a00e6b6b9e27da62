//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"slices"

	"github.com/x448/float16"

	"colep/internal/network/plan"
)

// mapKernels names the kernels of map.cu.
var mapKernels = map[plan.Op]string{
	plan.Affine: "affine", plan.MaxPool: "max_pool", plan.AveragePool: "average_pool", plan.Slice: "slice",
	plan.Gather: "gather", plan.Multiply: "multiply", plan.Resample: "resample", plan.ActivationGradient: "activation_gradient",
	plan.MaxPoolGradient: "max_pool_gradient", plan.AveragePoolGradient: "average_pool_gradient",
}

// operands are a step's tensors. The second is its residual, if it has one input.
func (m *model) operands(step *plan.Step) (in, second, out *tensor) {
	if second = m.at(step.Residual); len(step.In) > 1 {
		second = m.tensors[step.In[1]]
	}
	return m.tensors[step.In[0]], second, m.tensors[step.Out]
}

func (b *builder) mapArguments(step *plan.Step) C.MapArguments {
	arguments := C.MapArguments{
		window: windowOf(step.Window), activation: b.activation(step.Activation),
		weights: upload(b, step.Weights), bias: upload(b, step.Bias), index: upload(b, step.Index),
		count_padding: flag(step.CountPadding), channel_offset: i32(step.ChannelOffset),
		groups: i32(step.Groups), epsilon: C.float(step.Epsilon),
	}
	if step.Op == plan.ActivationGradient {
		of := step.Of
		if b.half { // a clip's output was rounded, and must still equal its limit
			of.Min, of.Max = float16.Fromfloat32(of.Min).Float32(), float16.Fromfloat32(of.Max).Float32()
		}
		arguments.activation = b.activation(of)
	}
	if step.Op == plan.Resample {
		starts, taps := []int32{0}, []C.Term{}
		for _, list := range slices.Concat(step.Rows, step.Columns) {
			for _, tap := range list {
				taps = append(taps, C.Term{source: C.int32_t(tap.From), coefficient: C.float(tap.Weight)})
			}
			starts = append(starts, int32(len(taps)))
		}
		arguments.index, arguments.weights = upload(b, starts), upload(b, taps)
	}
	return arguments
}

func (b *builder) mapTensors(step *plan.Step, in, second, out *tensor) {
	b.addMap(lookUp(b, mapKernels, step.Op), gathersWholeRuns(step.Index), b.mapArguments(step), in, second, out)
}

// gathersWholeRuns reports whether each eight outputs are all absent, or an
// aligned run of the input.
func gathersWholeRuns(index []int32) bool {
	for i, from := range index {
		first := index[i-i%8]
		if first < 0 && from >= 0 || first >= 0 && (first%8 != 0 || from != first+int32(i%8)) {
			return false
		}
	}
	return true
}

// activateApart adds a step that applies an activation, and returns the float32
// tensor that it reads.
func (b *builder) activateApart(activation plan.Activation, out *tensor) *tensor {
	sums := &tensor{Shape: out.Shape, pitch: out.pitch}
	step := plan.Unchanged("activation", plan.None, out.C)
	step.Activation = activation
	b.mapTensors(&step, sums, nil, out)
	return sums
}

// place copies a tensor into the channels of another from an offset on, an
// equal share into each pixel.
func (b *builder) place(in, out *tensor, offset int) {
	share := in.Size() / (out.H * out.W)
	b.addMap("place", share%8 == 0, C.MapArguments{channel_offset: i32(offset), share: i32(share)}, in, nil, out)
}

// areWide reports whether a thread can move eight channels of each tensor at once.
func areWide(tensors ...*tensor) bool {
	return !slices.ContainsFunc(tensors, func(t *tensor) bool { return t != nil && (!t.half || t.C%8 != 0) })
}

// ofWidth is the form of a kernel that takes eight channels at a time, or one.
func ofWidth(name string, wide bool) (string, int) {
	if wide {
		return name + "_8", 8
	}
	return name + "_1", 1
}

// addMap gives each thread eight channels if the step and the tensors allow it.
func (b *builder) addMap(name string, wide bool, arguments C.MapArguments, in, second, out *tensor) {
	name, width := ofWidth(name, wide && arguments.channel_offset%8 == 0 && areWide(in, second, out))
	b.addLaunch(name, arguments, in, second, out, func(samples int) grid { return threadsFor(samples * out.elements() / width) })
}

func (b *builder) addLaunch(name string, arguments C.MapArguments, in, second, out *tensor, gridFor func(samples int) grid) {
	k := b.kernel(name)
	b.add(operation{name: name, reads: []*tensor{in, second}, writes: []*tensor{out}, launch: func(on batch) error {
		a := arguments
		a.in, a.second, a.out, a.samples = on.view(in), on.view(second), on.view(out), i32(on.samples)
		return launch(on, k, gridFor(on.samples), &a)
	}})
}
