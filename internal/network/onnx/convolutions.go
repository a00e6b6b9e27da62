package onnx

import (
	"slices"

	"colep/internal/network/plan"
)

// maxDilatedWindow bounds the zeros that dilation becomes in the weights. Past this span
// they would cost more than ONNX Runtime does.
const maxDilatedWindow = 15

// kernel reads weights as a convolution from so many channels. It returns the step,
// without its operand, strides and pads, and its number of output channels.
func (n *node) kernel(kernel *tensor, channels int) (plan.Step, int) {
	dims, groups, dilations := kernel.dims, n.int("group", 1), n.pairs("dilations", 1, 1)
	declared := n.ints("kernel_shape")
	if n.oneAxis && len(dims) == 3 {
		dims = []int{dims[0], dims[1], 1, dims[2]}
	}
	n.require(len(dims) == 4 && len(kernel.data) > 0 && groups > 0 && dims[1]*groups == channels && dims[0]%groups == 0,
		"its weights of %v in %d group(s) do not fit an input of %d channels", kernel.dims, groups, channels)
	n.require(len(declared) == 0 || slices.Equal(declared, kernel.dims[2:]), "its kernel_shape %v is not that of its weights", declared)
	outputs, depth := dims[0], dims[1]
	h, w := (dims[2]-1)*dilations[0]+1, (dims[3]-1)*dilations[1]+1
	if (h > dims[2] || w > dims[3]) && max(h, w) > maxDilatedWindow {
		n.unsupported("a dilated window may span at most %d, and this spans %d×%d", maxDilatedWindow, h, w)
	}
	step := plan.Step{
		Op: plan.Conv, Name: n.name(), Window: plan.Window{H: h, W: w},
		Weights: make([]float32, n.spend(outputs, h, w, depth)), Bias: make([]float32, outputs),
	}
	if groups > 1 {
		step.Op, step.Groups = plan.GroupedConv, groups
	}
	next := kernel.data
	for o := range outputs {
		for c := range depth {
			for y := 0; y < h; y += dilations[0] {
				for x := 0; x < w; x += dilations[1] {
					step.Weights[((o*h+y)*w+x)*depth+c], next = float32(next[0]), next[1:]
				}
			}
		}
	}
	return step, outputs
}

func (n *node) bias(outputs int) []float64 {
	if !n.has(2) {
		return make([]float64, outputs)
	}
	bias := n.numbers(2)
	n.require(slices.Equal(bias.dims, []int{outputs}), "its bias has %d values for %d output channels", len(bias.data), outputs)
	return bias.data
}

func conv(n *node, t *tensor) *tensor {
	value, in := n.image(t)
	step, outputs := n.kernel(n.numbers(1), in.C)
	window, out, _ := n.window(in, step.Window.H, step.Window.W)
	step.In, step.Window, out.C = []plan.Value{value}, window, outputs
	for o, x := range n.bias(outputs) {
		step.Bias[o] = float32(x)
	}
	return n.channelsFirst(n.emit(step, out))
}

// convTranspose has the weights of the convolution from its output to its input.
func convTranspose(n *node, t *tensor) *tensor {
	value, in := n.image(t)
	weights := n.numbers(1)
	n.require(len(weights.dims) > 2, "its weights of %v have no window", weights.dims)
	if mode := n.text("auto_pad"); mode != "" && mode != "NOTSET" || n.attribute("output_shape") != nil {
		n.unsupported("it must give its pads, not auto_pad or output_shape")
	}
	out := plan.Shape{C: weights.dims[1] * n.int("group", 1)}
	step, inputs := n.kernel(weights, out.C)
	n.require(inputs == in.C, "its weights of %v do not fit an input of %d channels", weights.dims, in.C)
	strides, pads, extra := n.pairs("strides", 1, 1), n.pairs("pads", 2, 0), n.pairs("output_padding", 1, 0)
	w := &step.Window
	w.StrideH, w.StrideW, w.PadTop, w.PadLeft = strides[0], strides[1], pads[0], pads[1]
	out.H, out.W = (in.H-1)*w.StrideH+w.H-pads[0]-pads[2]+extra[0], (in.W-1)*w.StrideW+w.W-pads[1]-pads[3]+extra[1]
	n.require(n.spend(out.H, out.W, out.C) > 0, "its result is empty")
	n.spend(in.H, w.StrideH, in.W, w.StrideW, in.C)    // the input, spread out
	n.spend(w.H+w.StrideH, w.W+w.StrideW, in.C, out.C) // the weights, by phase
	result := n.channelsFirst(n.builder.Transposed(&step, value, out))
	return n.affine(result, scalar(1), n.byChannel(n.bias(out.C), result))
}
