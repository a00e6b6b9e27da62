package onnx

import (
	"slices"

	"colep/internal/network/plan"
)

const (
	// freeBatch stands for a batch size that the file leaves free. It is a
	// prime above any real dimension, and below the 2³¹−1 that exporters write
	// for "to the end".
	freeBatch = 999_999_937
	maxRank   = 8
	// maxElements limits one constant or view.
	maxElements = 1 << 27
	// baseBudget is how many elements lowering may allocate beyond what the
	// sizes of the file and the image explain.
	baseBudget     = 1 << 25
	budgetPerPixel = 1024
)

// tensor is an ONNX tensor: a constant, or a variable that depends on the image.
//
// A variable is a view of a plan's value: element i of a sample, in ONNX's order,
// is element places[i] of the value, or zero where that is negative. Its first
// axis is the batch, unless the batch is a single sample.
type tensor struct {
	dims []int

	data    []float64
	integer bool

	value  plan.Value
	places []int32
	// curves give a variable as a function of earlier ones, element by element.
	curves []curve
	// lacks is why a variable that is known only by its curves cannot be computed.
	lacks *UnsupportedError
}

func (t *tensor) variable() bool { return t.places != nil }

// stored are the dimensions that data or places spans: a variable has one sample.
func (t *tensor) stored() []int {
	dims := slices.Clone(t.dims)
	if t.variable() {
		dims[0] = len(t.places) / size(dims[1:])
	}
	return dims
}

func (t *tensor) reshaped(dims ...int) *tensor {
	result := *t
	result.dims, result.curves = dims, nil
	return &result
}

// over is the same view of another value of the same shape.
func (t *tensor) over(value plan.Value) *tensor {
	return &tensor{dims: t.dims, value: value, places: t.places}
}

func size(dims []int) int {
	total := 1
	for _, dim := range dims {
		total *= dim
	}
	return total
}

func vector(size int) plan.Shape { return plan.Shape{H: 1, W: 1, C: size} }

// count is the size of dimensions that come from the file, within the limits.
func (n *node) count(dims ...int) int {
	n.require(len(dims) <= maxRank, "a tensor has %d axes, and the limit is %d", len(dims), maxRank)
	extent := 1
	for _, dim := range dims {
		n.require(dim >= 0, "a tensor has the dimensions %v", dims)
		n.useBatchSize(dim == freeBatch, "it makes a tensor that grows with the batch")
		n.require(dim <= maxElements/extent, "a tensor of %v passes the limit of %d elements", dims, maxElements)
		extent *= max(dim, 1)
	}
	return size(dims)
}

// spend is count for elements that are about to be allocated.
func (n *node) spend(dims ...int) int {
	elements := n.count(dims...)
	if n.budget -= elements; n.budget < 0 {
		n.unsupported("the model's tensors are too large for the size of its file and its image")
	}
	return elements
}

// inOrder views a value's elements as they lie.
func (n *node) inOrder(value plan.Value, dims ...int) *tensor {
	return &tensor{dims: dims, value: value, places: n.layout(n.builder.Shape(value).Size(), 1)}
}

// channelsFirst views a value as ONNX's convolutions do.
func (n *node) channelsFirst(value plan.Value) *tensor {
	s := n.builder.Shape(value)
	return &tensor{dims: []int{n.batch, s.C, s.H, s.W}, value: value, places: n.layout(s.H*s.W, s.C)}
}

// layout lists, column by column, the places of a row-major matrix. Most layers
// of a network share a few of these.
func (n *node) layout(rows, columns int) []int32 {
	key := [2]int{rows, columns}
	if n.layouts[key] == nil {
		places := make([]int32, 0, n.spend(rows, columns))
		for column := range columns {
			for row := range rows {
				places = append(places, int32(row*columns+column))
			}
		}
		n.layouts[key] = places
	}
	return n.layouts[key]
}

// walk is one axis of a rearranged tensor: position i along it reads position
// at(i) along the source's axis, or zero if that is negative.
type walk struct {
	axis, length int
	at           func(i int) int
}

func whole(axis, length int) walk { return walk{axis, length, func(i int) int { return i }} }

// walks leave a tensor as it is.
func (t *tensor) walks() []walk {
	var walks []walk
	for axis, length := range t.stored() {
		walks = append(walks, whole(axis, length))
	}
	return walks
}

// rearrange serves every operator that only moves elements. It leaves a batch
// of several samples to its first walk, which must be whole.
func (n *node) rearrange(t *tensor, walks []walk) *tensor {
	result := &tensor{integer: t.integer, value: t.value}
	for _, w := range walks {
		result.dims = append(result.dims, w.length)
	}
	if n.spend(result.dims...) == 0 {
		if t.variable() {
			n.unsupported("its result is empty")
		}
		return result
	}
	sources, from := []int32{0}, t.stored()
	for _, w := range walks {
		stride := size(from[w.axis+1:])
		next := make([]int32, 0, len(sources)*w.length)
		for _, source := range sources {
			for i := range w.length {
				if at := w.at(i); source < 0 || at < 0 {
					next = append(next, -1)
				} else {
					next = append(next, source+int32(at*stride))
				}
			}
		}
		sources = next
	}
	if t.variable() {
		result.dims[0], result.places = result.dims[0]*n.batch, pick(t.places, sources, -1)
	} else {
		result.data = pick(t.data, sources, 0)
	}
	return result
}

func pick[T any](from []T, sources []int32, zero T) []T {
	picked := make([]T, len(sources))
	for i, source := range sources {
		picked[i] = zero
		if source >= 0 {
			picked[i] = from[source]
		}
	}
	return picked
}

// broadcastDims are the dimensions to which two tensors broadcast.
func (n *node) broadcastDims(a, b []int) []int {
	if len(a) < len(b) {
		a, b = b, a
	}
	dims := slices.Clone(a)
	for i, dim := range b {
		at := &dims[len(a)-len(b)+i]
		n.require(dim == *at || dim == 1 || *at == 1, "%s and %s do not broadcast", describeDims(a), describeDims(b))
		if dim != 1 {
			*at = dim
		}
	}
	return dims
}

// broadcast repeats a tensor to dimensions from broadcastDims.
func (n *node) broadcast(t *tensor, dims []int) *tensor {
	if slices.Equal(t.dims, dims) {
		return t
	}
	n.keepBatch(!t.variable() || len(dims) == len(t.dims) && dims[0] == t.dims[0])
	t = t.reshaped(append(slices.Repeat([]int{1}, len(dims)-len(t.dims)), t.dims...)...)
	walks := t.walks()
	for axis, dim := range dims {
		if t.dims[axis] != dim {
			walks[axis] = walk{axis, dim, func(int) int { return 0 }}
		}
	}
	return n.rearrange(t, walks)
}
