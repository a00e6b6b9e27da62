package onnx

import (
	"slices"

	"colep/internal/network/plan"
)

// Groups and dilation become zeros in dense weights. Past these sizes the zeros
// would cost more than ONNX Runtime does.
const (
	maxGroupedChannels = 64
	maxDilatedWindow   = 15
)

// pairs reads an attribute that has the given number of integers, none below
// its default.
func (n *node) pairs(name string, count, otherwise int) []int {
	list := n.ints(name)
	if len(list) == 0 {
		return slices.Repeat([]int{otherwise}, count)
	}
	n.require(len(list) == count && slices.Min(list) >= otherwise && slices.Max(list) <= plan.MaxTensor, "it has the %s %v", name, list)
	return list
}

// window reads the strides and padding of a window of h×w. It returns them with
// the output's shape and the padding as top, left, bottom and right.
func (n *node) window(in plan.Shape, h, w int) (plan.Window, plan.Shape, []int) {
	strides, pads := n.pairs("strides", 2, 1), n.pairs("pads", 4, 0)
	var out [2]int
	for i, extent := range []int{h, w} {
		dim, stride := []int{in.H, in.W}[i], strides[i]
		switch mode := n.text("auto_pad"); mode {
		case "SAME_UPPER", "SAME_LOWER":
			total := max(0, (dim-1)/stride*stride+extent-dim)
			if pads[i] = total / 2; mode == "SAME_LOWER" {
				pads[i] = total - total/2
			}
			pads[2+i] = total - pads[i]
		case "VALID":
			pads[i], pads[2+i] = 0, 0
		default:
			n.require(mode == "" || mode == "NOTSET", "it has the auto_pad %q", mode)
		}
		room := pads[i] + dim + pads[2+i] - extent
		if n.int("ceil_mode", 0) != 0 {
			room += stride - 1
		}
		n.require(room >= 0, "its window of %d×%d does not fit an input of %v", h, w, in)
		out[i] = room/stride + 1
		if n.int("ceil_mode", 0) != 0 && (out[i]-1)*stride >= pads[i]+dim {
			out[i]--
		}
	}
	window := plan.Window{H: h, W: w, StrideH: strides[0], StrideW: strides[1], PadTop: pads[0], PadLeft: pads[1]}
	return window, plan.Shape{H: out[0], W: out[1], C: in.C}, pads
}

func conv(n *node) *tensor {
	value, in := n.image(n.variableInput(0))
	kernel, groups, dilations := n.numbers(1), n.int("group", 1), n.pairs("dilations", 2, 1)
	n.require(len(kernel.dims) == 4 && len(kernel.data) > 0 && kernel.dims[1]*groups == in.C && kernel.dims[0]%groups == 0,
		"its weights of %v in %d group(s) do not fit an input of %d channels", kernel.dims, groups, in.C)
	outputs, perGroup, kh, kw := kernel.dims[0], kernel.dims[1], kernel.dims[2], kernel.dims[3]
	declared := n.ints("kernel_shape")
	n.require(len(declared) == 0 || slices.Equal(declared, kernel.dims[2:]), "its kernel_shape %v is not that of its weights", declared)
	h, w := (kh-1)*dilations[0]+1, (kw-1)*dilations[1]+1
	if groups > 1 && in.C > maxGroupedChannels {
		n.unsupported("a grouped convolution may have at most %d input channels, and this has %d", maxGroupedChannels, in.C)
	}
	if (h > kh || w > kw) && max(h, w) > maxDilatedWindow {
		n.unsupported("a dilated window may span at most %d, and this spans %d×%d", maxDilatedWindow, h, w)
	}
	window, out, _ := n.window(in, h, w)
	out.C = outputs
	step := plan.Step{
		Op: plan.Conv, In: []plan.Value{value}, Window: window,
		Weights: make([]float32, n.spend(outputs, h, w, in.C)), Bias: make([]float32, outputs),
	}
	next := kernel.data
	for o := range outputs {
		for i := range perGroup {
			c := o/(outputs/groups)*perGroup + i
			for y := 0; y < h; y += dilations[0] {
				for x := 0; x < w; x += dilations[1] {
					step.Weights[((o*h+y)*w+x)*in.C+c], next = float32(next[0]), next[1:]
				}
			}
		}
	}
	if n.has(2) {
		bias := n.numbers(2)
		n.require(slices.Equal(bias.dims, []int{outputs}), "its bias has %d values for %d output channels", len(bias.data), outputs)
		for o, x := range bias.data {
			step.Bias[o] = float32(x)
		}
	}
	return n.channelsFirst(n.emit(step, out))
}

func gemm(n *node) *tensor {
	t := n.variableInput(0)
	n.keepBatch(n.int("transA", 0) == 0)
	n.require(len(t.dims) == 2, "its input %s is not a matrix", describeDims(t.dims))
	t = n.dense(t, n.int("transB", 0) != 0, n.float("alpha", 1))
	if !n.has(2) {
		return t
	}
	bias, beta := n.numbers(2), n.float("beta", 1)
	n.require(len(bias.dims) == 0 || slices.Contains([]int{1, t.dims[1]}, bias.dims[len(bias.dims)-1]),
		"its bias has %d values for %d outputs", len(bias.data), t.dims[1])
	n.checkSpread(bias, t)
	return n.affine(t, scalar(1), n.mapped(bias, false, func(x float64) float64 { return beta * x }))
}

func matMul(n *node) *tensor {
	t := n.variableInput(0)
	n.keepBatch(len(t.dims) > 1)
	last := len(t.dims) - 1
	if t.dims[last] != len(t.places) {
		n.unsupported("its input %s has more than one row a sample", describeDims(t.dims))
	}
	result := n.dense(t, false, 1)
	return result.reshaped(append(slices.Clone(t.dims[:last]), result.dims[1])...)
}

// dense multiplies a sample by the matrix in input 1. The order of the view,
// such as that of a flattened image, is folded into the weights.
func (n *node) dense(t *tensor, transposed bool, alpha float64) *tensor {
	matrix := n.numbers(1)
	if len(matrix.dims) != 2 || len(matrix.data) == 0 {
		n.unsupported("its weights of %v are not a matrix", matrix.dims)
	}
	inputs, outputs := matrix.dims[0], matrix.dims[1]
	inStride, outStride := outputs, 1
	if transposed {
		inputs, outputs = outputs, inputs
		inStride, outStride = 1, inputs
	}
	n.require(inputs == len(t.places), "its weights take %d values, and its input has %d (is the image size the one that it was made for?)",
		inputs, len(t.places))
	t = n.settled(t)
	step := plan.Step{Op: plan.Dense, In: []plan.Value{t.value}, Weights: make([]float32, n.spend(outputs, inputs)), Bias: make([]float32, outputs)}
	for o := range outputs {
		for i, place := range t.places {
			step.Weights[o*inputs+int(place)] = float32(alpha * matrix.data[i*inStride+o*outStride])
		}
	}
	return n.inOrder(n.emit(step, vector(outputs)), outputs)
}

var pools = map[string]plan.Op{
	"MaxPool": plan.MaxPool, "GlobalMaxPool": plan.MaxPool, "ReduceMax": plan.MaxPool,
	"AveragePool": plan.AveragePool, "GlobalAveragePool": plan.AveragePool, "ReduceMean": plan.AveragePool,
}

func pool(n *node) *tensor {
	value, in := n.image(n.variableInput(0))
	n.require(len(n.ints("kernel_shape")) > 0, "it has no kernel_shape")
	extent := n.pairs("kernel_shape", 2, 1)
	if slices.Max(n.pairs("dilations", 2, 1)) > 1 {
		n.unsupported("a dilated pool is not supported")
	}
	w, out, pads := n.window(in, extent[0], extent[1])
	n.require(max(pads[0], pads[2]) < w.H && max(pads[1], pads[3]) < w.W, "its pads %v must be smaller than its window", pads)
	step := plan.Step{Op: pools[n.OpType], In: []plan.Value{value}, Window: w}
	step.CountPadding = n.int("count_include_pad", 0) != 0 && slices.Max(pads) > 0
	if floor := w.Over(in, pads[2], pads[3], in.C); step.CountPadding && (floor != out || w.H > in.H+pads[0]+pads[2] || w.W > in.W+pads[1]+pads[3]) {
		n.unsupported("it counts padding, and ceil_mode takes a window past that padding")
	}
	return n.channelsFirst(n.emit(step, out))
}

func globalPool(n *node) *tensor { return n.poolAll(n.variableInput(0)) }

func (n *node) poolAll(t *tensor) *tensor {
	value, in := n.image(t)
	step := plan.Step{Op: pools[n.OpType], In: []plan.Value{value}, Window: plan.Window{H: in.H, W: in.W, StrideH: 1, StrideW: 1}}
	return n.channelsFirst(n.emit(step, vector(in.C)))
}

// reduce is ReduceMean and ReduceMax: a global pool whose channels are the axes
// that remain.
func reduce(n *node) *tensor {
	t := n.variableInput(0)
	axes := n.axes(n.list("axes", 1), len(t.dims))
	if len(axes) == 0 && n.int("noop_with_empty_axes", 0) != 0 {
		return t
	}
	slices.Sort(axes)
	n.keepBatch(len(axes) > 0 && axes[0] > 0)
	var order, dims []int
	for axis, dim := range t.dims {
		if !slices.Contains(axes, axis) {
			order, dims = append(order, axis), append(dims, dim)
		} else if n.int("keepdims", 1) != 0 {
			dims = append(dims, 1)
		}
	}
	channels, width := size(dims[1:]), t.dims[axes[len(axes)-1]]
	image := n.transposed(t, append(order, axes...)...).reshaped(n.batch, channels, len(t.places)/channels/width, width)
	return n.poolAll(image).reshaped(dims...)
}
