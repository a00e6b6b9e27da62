package onnx

import (
	"slices"

	"colep/internal/network/plan"
)

// arrange returns a value of the given shape whose element i is element
// index[i] of from. It emits nothing, a Slice or a Gather: the cheapest that serves.
func (n *node) arrange(from plan.Value, index []int32, shape plan.Shape) plan.Value {
	source := n.builder.Shape(from)
	if source == shape && slices.Equal(index, n.layout(len(index), 1)) {
		return from
	}
	step, ok := asSlice(index, source, shape)
	if !ok {
		step = plan.Step{Op: plan.Gather, Index: index}
	}
	step.In = []plan.Value{from}
	return n.emit(step, shape)
}

// asSlice guesses a Slice step from the first element that is copied and its
// neighbours, and then checks it on every element.
func asSlice(index []int32, in, out plan.Shape) (plan.Step, bool) {
	first := slices.IndexFunc(index, func(place int32) bool { return place >= 0 })
	if first < 0 {
		return plan.Step{}, false
	}
	y, x, c := coordinates(first, out)
	fromY, fromX, fromC := coordinates(int(index[first]), in)
	w := plan.Square(1, 1, 0)
	if below := first + out.W*out.C; y+1 < out.H && index[below] >= 0 {
		w.StrideH = max(1, int(index[below]-index[first])/(in.W*in.C))
	}
	if beside := first + out.C; x+1 < out.W && index[beside] >= 0 {
		w.StrideW = max(1, int(index[beside]-index[first])/in.C)
	}
	w.PadTop, w.PadLeft = y*w.StrideH-fromY, x*w.StrideW-fromX
	step := plan.Step{Op: plan.Slice, Window: w, ChannelOffset: fromC - c}
	return step, slices.Equal(index, step.SliceIndex(in, out))
}

func coordinates(place int, s plan.Shape) (y, x, c int) {
	return place / (s.W * s.C), place / s.C % s.W, place % s.C
}

// placed returns t as a value of the given shape, in which t's element i lies
// at places[i]. The places must fill the shape.
func (n *node) placed(t *tensor, places []int32, shape plan.Shape) plan.Value {
	if n.builder.Shape(t.value) == shape && slices.Equal(t.places, places) {
		return t.value
	}
	index := make([]int32, n.spend(len(places)))
	for i, place := range places {
		index[place] = t.places[i]
	}
	return n.arrange(t.value, index, shape)
}

// image returns a variable of [batch, C, H, W] as a channels-last value.
func (n *node) image(t *tensor) (plan.Value, plan.Shape) {
	if len(t.dims) != 4 {
		n.unsupported("its input is %s; only images with two spatial axes are supported", describeDims(t.dims))
	}
	shape := plan.Shape{H: t.dims[2], W: t.dims[3], C: t.dims[1]}
	return n.placed(t, n.layout(shape.H*shape.W, shape.C), shape), shape
}

// exact reports whether a view shows each element of its value just once. Work
// on such a view can be done on the value instead.
func (n *node) exact(t *tensor) bool {
	if len(t.places) != n.builder.Shape(t.value).Size() {
		return false
	}
	seen := make([]bool, len(t.places))
	for _, place := range t.places {
		if place < 0 || seen[place] {
			return false
		}
		seen[place] = true
	}
	return true
}

// settled returns t as an exact view, copying it if need be.
func (n *node) settled(t *tensor) *tensor {
	switch {
	case n.exact(t):
		return t
	case len(t.dims) != 4:
		return n.flat(t)
	}
	last := plan.Shape{H: t.dims[1], W: t.dims[2], C: t.dims[3]}
	if _, ok := asSlice(t.places, n.builder.Shape(t.value), last); ok {
		return n.inOrder(n.arrange(t.value, t.places, last), t.dims[1:]...)
	}
	value, _ := n.image(t)
	return n.channelsFirst(value)
}

// flat returns t as a view of a vector, in which each element is its own channel.
func (n *node) flat(t *tensor) *tensor {
	return n.inOrder(n.arrange(t.value, t.places, vector(len(t.places))), t.dims[1:]...)
}

// join concatenates variables. The step joins their values as they lie, and the
// view of its result puts the elements in order.
func (n *node) join(parts []*tensor, axis int) *tensor {
	if len(parts) == 1 {
		return parts[0]
	}
	step := plan.Step{Op: plan.Concat}
	var out plan.Shape
	total := 0
	for i := range parts {
		parts[i] = n.settled(parts[i])
		step.In = append(step.In, parts[i].value)
		total += len(parts[i].places)
		if s := n.builder.Shape(parts[i].value); i == 0 && len(parts[i].dims) == 4 {
			out = s
		} else if s.H != out.H || s.W != out.W {
			out = vector(0)
		}
	}
	out.C = total / (out.H * out.W)
	result := &tensor{dims: slices.Clone(parts[0].dims), value: n.emit(step, out)}
	result.dims[axis] = 0

	var moved [][]int32
	offset := 0
	for _, part := range parts {
		share := len(part.places) / (out.H * out.W)
		places := make([]int32, len(part.places))
		for i, place := range part.places {
			places[i] = int32(int(place)/share*out.C + offset + int(place)%share)
		}
		moved = append(moved, places)
		offset += share
		result.dims[axis] += part.dims[axis]
	}
	result.places = interleave(moved, size(result.dims[1:axis]))
	return result
}

// interleave concatenates row-major tensors that have so many rows before the
// axis of joining.
func interleave[T any](parts [][]T, rows int) []T {
	var joined []T
	for row := range rows {
		for _, part := range parts {
			share := len(part) / rows
			joined = append(joined, part[row*share:(row+1)*share]...)
		}
	}
	return joined
}
