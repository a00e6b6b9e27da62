package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

// pairs reads an attribute that has so many integers for each spatial axis, none
// below its default. A single spatial axis is given a height of 1.
func (n *node) pairs(name string, each, otherwise int) []int {
	list := n.ints(name)
	if len(list) == 0 {
		return slices.Repeat([]int{otherwise}, 2*each)
	}
	if n.oneAxis {
		for i := range slices.Backward(list) {
			list = slices.Insert(list, i, otherwise)
		}
	}
	n.require(len(list) == 2*each && slices.Min(list) >= otherwise && slices.Max(list) <= plan.MaxTensor, "it has the %s %v", name, n.ints(name))
	return list
}

// spatial lets an operator on images take sequences too, as images of height 1.
func spatial(operator func(*node, *tensor) *tensor) func(*node) *tensor {
	return func(n *node) *tensor {
		t := n.variableInput(0)
		if n.oneAxis = len(t.dims) == 3; !n.oneAxis {
			return operator(n, t)
		}
		t = operator(n, t.reshaped(t.dims[0], t.dims[1], 1, t.dims[2]))
		return t.reshaped(t.dims[0], t.dims[1], t.dims[3])
	}
}

// window reads the strides and padding of a window of h×w. It returns them with
// the output's shape and the padding as top, left, bottom and right.
func (n *node) window(in plan.Shape, h, w int) (plan.Window, plan.Shape, []int) {
	strides, pads := n.pairs("strides", 1, 1), n.pairs("pads", 2, 0)
	var out [2]int
	for i, extent := range []int{h, w} {
		dim, stride := []int{in.H, in.W}[i], strides[i]
		switch mode := n.text("auto_pad"); mode {
		case "SAME_UPPER", "SAME_LOWER":
			total := (dim-1)/stride*stride + extent - dim
			if total < -1 { // the standard pads nothing, and ONNX Runtime may crop
				n.disputed = n.refusal("with SAME padding and a stride of %d for a window of %d, ONNX Runtime may depart from the standard", stride, extent)
			}
			total = max(0, total)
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

var pools = map[string]plan.Op{
	"MaxPool": plan.MaxPool, "GlobalMaxPool": plan.MaxPool, "ReduceMax": plan.MaxPool,
	"AveragePool": plan.AveragePool, "GlobalAveragePool": plan.AveragePool, "ReduceMean": plan.AveragePool,
	"ReduceSum": plan.AveragePool, "ReduceL2": plan.AveragePool,
}

func pool(n *node, t *tensor) *tensor {
	value, in := n.image(t)
	n.require(len(n.ints("kernel_shape")) > 0, "it has no kernel_shape")
	extent := n.pairs("kernel_shape", 1, 1)
	if slices.Max(n.pairs("dilations", 1, 1)) > 1 {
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

func globalPool(n *node, t *tensor) *tensor {
	value, in := n.image(t)
	step := plan.Step{Op: pools[n.OpType], In: []plan.Value{value}, Window: plan.Window{H: in.H, W: in.W, StrideH: 1, StrideW: 1}}
	return n.channelsFirst(n.emit(step, vector(in.C)))
}

// reducedAxes are those of a Reduce operator, in rising order.
func (n *node) reducedAxes(rank int) []int {
	axes := n.axes(n.list("axes", 1), rank)
	if len(axes) == 0 && n.int("noop_with_empty_axes", 0) == 0 {
		return axisRange(0, rank)
	}
	slices.Sort(axes)
	return axes
}

// reduce is a global pool whose channels are the axes that remain. Sums go by
// way of means, which half precision can hold.
func reduce(n *node) *tensor {
	t := n.variableInput(0)
	axes := n.reducedAxes(len(t.dims))
	if len(axes) == 0 {
		if n.OpType == "ReduceL2" {
			n.unsupported("it has no axes")
		}
		return t
	}
	n.keepBatch(axes[0] > 0)
	var dims []int
	count := 1
	for axis, dim := range t.dims {
		if !slices.Contains(axes, axis) {
			dims = append(dims, dim)
		} else if count *= dim; n.int("keepdims", 1) != 0 {
			dims = append(dims, 1)
		}
	}
	if n.OpType == "ReduceL2" {
		t = n.multiply(t, t)
	}
	width := t.dims[axes[len(axes)-1]]
	image := n.transposed(t, append(otherAxes(axes, len(t.dims)), axes...)...).reshaped(n.batch, len(t.places)/count, count/width, width)
	t = n.withDims(globalPool(n, image), dims)
	switch n.OpType {
	case "ReduceSum":
		return n.affine(t, scalar(float64(count)), scalar(0))
	case "ReduceL2":
		return n.affine(n.raised(t, 0.5), scalar(math.Sqrt(float64(count))), scalar(0))
	}
	return t
}
