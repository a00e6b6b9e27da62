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

// image returns a variable of [batch, C, H, W] as a channels-last value.
func (n *node) image(t *tensor) (plan.Value, plan.Shape) {
	if len(t.dims) != 4 {
		n.unsupported("its input is %s; only one or two spatial axes are supported", describeDims(t.dims))
	}
	if t.dims[0] != n.batch {
		n.unsupported("its input %s holds several images a sample", describeDims(t.dims))
	}
	shape := plan.Shape{H: t.dims[2], W: t.dims[3], C: t.dims[1]}
	places := n.layout(shape.H*shape.W, shape.C)
	if n.builder.Shape(t.value) == shape && slices.Equal(t.places, places) {
		return t.value, shape
	}
	index := make([]int32, n.spend(len(places)))
	for i, place := range places {
		index[place] = t.places[i]
	}
	return n.arrange(t.value, index, shape), shape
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
	case len(t.dims) > 2 && (len(t.dims) != 4 || t.dims[0] != n.batch):
		return n.rows(t)
	case len(t.dims) != 4:
		return n.flat(t)
	}
	last := plan.Shape{H: t.dims[1], W: t.dims[2], C: t.dims[3]}
	if _, ok := asSlice(t.places, n.builder.Shape(t.value), last); ok {
		return n.inOrder(n.arrange(t.value, t.places, last), t.dims...)
	}
	value, _ := n.image(t)
	return n.channelsFirst(value)
}

// flat returns t as a view of a vector, in which each element is its own channel.
func (n *node) flat(t *tensor) *tensor {
	return n.inOrder(n.arrange(t.value, t.places, vector(len(t.places))), t.dims...)
}

// rows returns t as a view, in order, of a value whose channels are t's last axis.
func (n *node) rows(t *tensor) *tensor {
	dims := append([]int{1}, t.stored()...)
	last := len(dims) - 1
	shape := n.builder.Shape(t.value)
	if shape.C != dims[last] || shape.Size() != len(t.places) {
		shape = plan.Shape{H: size(dims[:last-1]), W: dims[last-1], C: dims[last]}
	}
	return n.inOrder(n.arrange(t.value, t.places, shape), t.dims...)
}

// alongAxes moves some axes, in rising order, to the end and joins them. It applies
// f, which must keep the dimensions, and then undoes the move.
func (n *node) alongAxes(t *tensor, axes []int, f func(*tensor) *tensor) *tensor {
	n.keepBatch(axes[0] > 0)
	order := append(otherAxes(axes, len(t.dims)), axes...)
	moved, kept := n.transposed(t, order...), len(order)-len(axes)
	result := f(moved.reshaped(append(slices.Clone(moved.dims[:kept]), size(moved.dims[kept:]))...))
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return n.transposed(result.reshaped(moved.dims...), back...)
}

func axisRange(from, to int) []int {
	var axes []int
	for axis := from; axis < to; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

func otherAxes(axes []int, rank int) []int {
	return slices.DeleteFunc(axisRange(0, rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

// lifted returns t as a variable. A constant becomes zeros plus a bias.
func (n *node) lifted(t *tensor) *tensor {
	if t.variable() {
		return t
	}
	if len(t.dims) == 0 || len(t.data) == 0 || t.integer && max(slices.Max(t.data), -slices.Min(t.data)) > exactIntegers {
		n.unsupported("it needs a tensor of floats where it has a constant of %v", t.dims)
	}
	n.moveBatch(false)
	zeros := &tensor{dims: t.dims, value: n.pixels, places: slices.Repeat([]int32{-1}, n.spend(t.dims...))}
	return n.affine(n.flat(zeros), scalar(1), t)
}

// compact returns the smallest value that, repeated along its axes of length 1,
// lies as a's value does and holds b. The view a is exact, and has b's dimensions.
func (n *node) compact(b, a *tensor) plan.Value {
	shape := n.builder.Shape(a.value)
	index := make([]int32, len(a.places))
	for i, place := range a.places {
		index[place] = b.places[i]
	}
	stride := 1
	for _, length := range []*int{&shape.C, &shape.W, &shape.H} {
		if once, ok := withoutRepeats(index, stride, *length); ok {
			index, *length = once, 1
		}
		stride *= *length
	}
	return n.arrange(b.value, index, shape)
}

// withoutRepeats cuts an axis down to its first position, if all are the same.
func withoutRepeats(index []int32, stride, length int) ([]int32, bool) {
	var once []int32
	for span := range slices.Chunk(index, stride*length) {
		if !slices.Equal(span[stride:], span[:len(span)-stride]) {
			return nil, false
		}
		once = append(once, span[:stride]...)
	}
	return once, true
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
	result.places = interleave(moved, size(parts[0].stored()[:axis]))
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
