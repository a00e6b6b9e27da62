//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import "colep/internal/network/plan"

// mapKernels names the kernels of map.cu.
var mapKernels = map[plan.Op]struct {
	name string
	wide bool // whether it has a form for eight channels a thread
}{
	plan.Affine: {"affine", true}, plan.MaxPool: {"max_pool", true}, plan.AveragePool: {"average_pool", true},
	plan.Slice: {"slice", true}, plan.Gather: {"gather", false}, plan.ActivationGradient: {"activation_gradient", false},
	plan.MaxPoolGradient: {"max_pool_gradient", false}, plan.AveragePoolGradient: {"average_pool_gradient", false},
}

func (b *builder) mapStep(m *model, step *plan.Step) {
	second := m.at(step.Residual)
	if len(step.In) > 1 {
		second = m.tensors[step.In[1]]
	}
	b.mapTensors(step, m.tensors[step.In[0]], second, m.tensors[step.Out])
}

func (b *builder) mapTensors(step *plan.Step, in, second, out *tensor) {
	arguments := C.MapArguments{
		window: windowOf(step.Window), activation: b.activation(step.Activation),
		weights: upload(b, step.Weights), bias: upload(b, step.Bias), index: upload(b, step.Index),
		count_padding: flag(step.CountPadding), channel_offset: i32(step.ChannelOffset),
	}
	if step.Op == plan.ActivationGradient {
		arguments.activation = b.activation(step.Of)
	}
	k := lookUp(b, mapKernels, step.Op)
	b.addMap(k.name, k.wide, arguments, in, second, out)
}

// place copies a tensor into the channels of another from an offset on, an
// equal share into each pixel.
func (b *builder) place(in, out *tensor, offset int) {
	share := in.Size() / (out.H * out.W)
	b.addMap("place", share%8 == 0, C.MapArguments{channel_offset: i32(offset), share: i32(share)}, in, nil, out)
}

// addMap gives each thread eight channels if the kernel has a wide form and the
// tensors allow it.
func (b *builder) addMap(name string, wide bool, arguments C.MapArguments, in, second, out *tensor) {
	wide = wide && arguments.channel_offset%8 == 0
	for _, t := range []*tensor{in, second, out} {
		wide = wide && (t == nil || t.half && t.C%8 == 0)
	}
	threads, suffix := out.elements(), "_1"
	if wide {
		threads, suffix = threads/8, "_8"
	}
	k := b.kernel(name + suffix)
	b.add(operation{name: name, reads: []*tensor{in, second}, writes: []*tensor{out}, launch: func(on batch) error {
		a := arguments
		a.in, a.second, a.out, a.samples = on.view(in), on.view(second), on.view(out), i32(on.samples)
		return launch(on, k, threadsFor(on.samples*threads), &a)
	}})
}
