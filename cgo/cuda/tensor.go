//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import "colep/internal/network/plan"

// tensor is one sample's share of a batch of tensors, channels last.
type tensor struct {
	plan.Shape
	pitch int // elements from one pixel to the next
	half  bool
	// A tensor that is written straight into a concatenation lies within it,
	// from the element start.
	within *tensor
	start  int
}

// dense is a float32 tensor without padding, as the host holds them.
func dense(shape plan.Shape) *tensor { return &tensor{Shape: shape, pitch: shape.C} }

func vector(size int) plan.Shape { return plan.Shape{H: 1, W: 1, C: size} }

// root is the tensor that owns the memory.
func (t *tensor) root() *tensor {
	if t.within != nil {
		return t.within
	}
	return t
}

// elements counts the padding too.
func (t *tensor) elements() int { return t.H * t.W * t.pitch }

// stride is the number of elements from one sample to the next.
func (t *tensor) stride() int { return t.root().elements() }

func (t *tensor) elementBytes() int {
	if t.half {
		return 2
	}
	return 4
}

// address is where the batch's first sample of a tensor lies.
func (on batch) address(t *tensor) address {
	return on.stream.arena.start + address(on.offsets[t.root()]*on.capacity+t.start*t.elementBytes())
}

// view describes a tensor, or the lack of one, to a kernel.
func (on batch) view(t *tensor) C.Tensor {
	if t == nil {
		return C.Tensor{}
	}
	return C.Tensor{
		data: on.address(t), height: i32(t.H), width: i32(t.W), channels: i32(t.C),
		pitch: i32(t.pitch), stride: i32(t.stride()), is_half: flag(t.half),
	}
}

// viewAs reads a tensor's elements, padding included, in another shape.
func (on batch) viewAs(t *tensor, shape plan.Shape) C.Tensor {
	view := on.view(t)
	view.height, view.width, view.channels, view.pitch = i32(shape.H), i32(shape.W), i32(shape.C), i32(shape.C)
	return view
}

func i32(value int) C.int32_t { return C.int32_t(value) }

func flag(set bool) C.int32_t {
	if set {
		return 1
	}
	return 0
}

func windowOf(w plan.Window) C.Window {
	return C.Window{
		height: i32(w.H), width: i32(w.W), stride_h: i32(w.StrideH), stride_w: i32(w.StrideW),
		pad_top: i32(w.PadTop), pad_left: i32(w.PadLeft),
	}
}
