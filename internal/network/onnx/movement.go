package onnx

import (
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
)

func identity(n *node) *tensor { return n.input(0) }

func dropout(n *node) *tensor {
	n.require(n.scalar("", 2, 0) == 0, "dropout is switched on; export the model in evaluation mode")
	return n.input(0)
}

// withDims gives a tensor's elements other dimensions.
func (n *node) withDims(t *tensor, dims []int) *tensor {
	stored := dims
	if t.variable() {
		n.moveBatch(len(dims) > 0 && dims[0] == n.batch && !slices.Contains(dims[1:], freeBatch))
		if len(dims) == 0 {
			dims, n.scalars = []int{1}, true // a variable keeps one axis
		}
		stored = append([]int{dims[0] / n.batch}, dims[1:]...)
	}
	n.require(n.count(stored...) == size(t.stored()), "%s cannot become %s", describeDims(t.dims), describeDims(dims))
	return t.reshaped(dims...)
}

// ranked is for an operator to which it matters that a scalar has no axis.
func (n *node) ranked(t *tensor) *tensor {
	if n.scalars && t.variable() && slices.Equal(t.dims, []int{1}) {
		n.disputed = n.refusal("its input may be a scalar that depends on the image")
	}
	return t
}

func reshape(n *node) *tensor {
	t, dims := n.input(0), integers(n.constantInput(1).data)
	for i, dim := range dims {
		if dim == 0 && n.int("allowzero", 0) == 0 {
			n.require(i < len(t.dims), "it copies a dimension that %s lacks", describeDims(t.dims))
			dims[i] = t.dims[i]
		}
	}
	if open := slices.Index(dims, -1); open >= 0 {
		dims[open] = 1
		known, total := dims, size(t.dims)
		if t.variable() && open > 0 && n.batch > 1 {
			n.moveBatch(dims[0] == n.batch)
			known, total = dims[1:], len(t.places)
		}
		dims[open] = total / max(1, n.count(known...))
		n.require(t.variable() || size(dims) == total, "%s cannot be divided so", describeDims(t.dims))
	}
	return n.withDims(t, dims)
}

func flatten(n *node) *tensor {
	t, axis := n.input(0), n.int("axis", 1)
	if axis != len(t.dims) {
		axis = n.axis(axis, len(t.dims))
	}
	return n.withDims(t, []int{size(t.dims[:axis]), size(t.dims[axis:])})
}

func squeeze(n *node) *tensor {
	t := n.input(0)
	axes := n.axes(n.list("axes", 1), len(t.dims))
	var dims []int
	for axis, dim := range t.dims {
		named := slices.Contains(axes, axis)
		n.moveBatch(!named || axis > 0 || !t.variable())
		n.require(!named || dim == 1, "axis %d of %s is not 1", axis, describeDims(t.dims))
		if !named && (len(axes) > 0 || dim != 1) {
			dims = append(dims, dim)
		}
	}
	return n.withDims(t, dims)
}

func unsqueeze(n *node) *tensor {
	t, axes := n.ranked(n.input(0)), n.list("axes", 1)
	n.require(len(axes) <= maxRank, "it adds %d axes", len(axes))
	dims := slices.Clone(t.dims)
	for _, axis := range slices.Sorted(slices.Values(n.axes(axes, len(dims)+len(axes)))) {
		dims = slices.Insert(dims, axis, 1)
	}
	return n.withDims(t, dims)
}

func transpose(n *node) *tensor {
	t := n.input(0)
	order := n.axes(n.ints("perm"), len(t.dims))
	if len(order) == 0 {
		for axis := range slices.Backward(t.dims) {
			order = append(order, axis)
		}
	}
	n.require(len(order) == len(t.dims), "it orders %d axes of %d", len(order), len(t.dims))
	return n.transposed(t, order...)
}

func (n *node) transposed(t *tensor, order ...int) *tensor {
	n.moveBatch(!t.variable() || order[0] == 0)
	if slices.IsSorted(order) {
		return t
	}
	var walks []walk
	for _, axis := range order {
		walks = append(walks, whole(axis, t.stored()[axis]))
	}
	return n.rearrange(t, walks)
}

// axesOrAll defaults to the first count axes.
func (n *node) axesOrAll(input, count, rank int) []int {
	axes := n.list("axes", input)
	if len(axes) == 0 {
		axes = axisRange(0, count)
	}
	return n.axes(axes, rank)
}

func slice(n *node) *tensor {
	t, starts, ends, steps := n.input(0), n.list("starts", 1), n.list("ends", 2), n.list("", 4)
	axes := n.axesOrAll(3, len(starts), len(t.dims))
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(axes))
	}
	n.require(len(starts) == len(axes) && len(ends) == len(axes) && len(steps) == len(axes) && !slices.Contains(steps, 0),
		"its starts, ends, axes and steps do not agree")
	walks := t.walks()
	for i, axis := range axes {
		w := strided(axis, t.dims[axis], starts[i], ends[i], steps[i])
		if axis == 0 && t.variable() {
			if n.keepBatch(w.length == n.batch && w.at(0) == 0); n.batch > 1 {
				continue
			}
		}
		n.useBatchSize(slices.Contains([]int{starts[i], ends[i], steps[i]}, freeBatch), "it slices by the size of the batch")
		walks[axis] = w
	}
	return n.rearrange(t, walks)
}

// strided clamps a range as ONNX's Slice does.
func strided(axis, dim, start, end, step int) walk {
	if start < 0 {
		start += dim
	}
	if end < 0 {
		end += dim
	}
	var length int
	if step > 0 {
		start, end = min(max(start, 0), dim), min(max(end, 0), dim)
		length = (end - start + step - 1) / step
	} else {
		start, end = min(max(start, 0), dim-1), min(max(end, -1), dim-1)
		length = (start - end - step - 1) / -step
	}
	return walk{axis, max(length, 0), func(i int) int { return start + i*step }}
}

func split(n *node) []*tensor {
	t, lengths := n.input(0), n.list("split", 1)
	axis := n.axis(n.int("axis", 0), len(t.dims))
	n.keepBatch(axis > 0 || !t.variable())
	dim, start := t.dims[axis], 0
	var parts []*tensor
	for i := range n.Output {
		length := min((dim+len(n.Output)-1)/len(n.Output), dim-start)
		if i < len(lengths) {
			length = lengths[i]
		}
		n.require(length >= 0 && start+length <= dim, "its parts do not fit in %d", dim)
		walks := t.walks()
		walks[axis] = strided(axis, dim, start, start+length, 1)
		parts = append(parts, n.rearrange(t, walks))
		start += length
	}
	return parts
}

func pad(n *node) *tensor {
	t, pads, mode := n.input(0), n.list("pads", 1), n.text("mode")
	axes := n.axesOrAll(3, len(t.dims), len(t.dims))
	n.require(len(pads) == 2*len(axes), "it has %d pads for %d axes", len(pads), len(axes))
	zeros := mode == "" || mode == "constant"
	if zeros && n.scalar("value", 2, 0) != 0 || !zeros && !slices.Contains([]string{"edge", "reflect", "wrap"}, mode) {
		n.unsupported("it must pad with zeros, or in the mode edge, reflect or wrap")
	}
	walks := t.walks()
	for i, axis := range axes {
		before, after, dim := pads[i], pads[len(axes)+i], walks[axis].length
		n.keepBatch(axis > 0 || !t.variable() || before == 0 && after == 0)
		if !zeros && (min(before, after) < 0 || max(before, after) >= dim) {
			n.unsupported("in the mode %s, pads must be between 0 and the size of their axis", mode)
		}
		walks[axis] = walk{axis, before + dim + after, func(i int) int { return padded(mode, i-before, dim) }}
	}
	return n.rearrange(t, walks)
}

// padded is the position that stands in for i along an axis of length dim.
func padded(mode string, i, dim int) int {
	switch {
	case i >= 0 && i < dim:
		return i
	case mode == "edge":
		return min(max(i, 0), dim-1)
	case mode == "wrap":
		return (i + dim) % dim
	case mode == "reflect":
		return min(max(i, -i), 2*(dim-1)-i)
	}
	return -1
}

func gather(n *node) *tensor {
	t, indices := n.input(0), n.numbers(1)
	axis := n.axis(n.int("axis", 0), len(t.dims))
	n.keepBatch(axis > 0 || !t.variable())
	dim, positions := t.dims[axis], integers(indices.data)
	for _, position := range positions {
		n.require(-dim <= position && position < dim, "index %d is outside an axis of %d", position, dim)
	}
	walks := t.walks()
	walks[axis] = walk{axis, len(positions), func(i int) int { return (positions[i] + dim) % dim }}
	return n.withDims(n.rearrange(t, walks), slices.Concat(t.dims[:axis], indices.dims, t.dims[axis+1:]))
}

func concat(n *node) *tensor {
	first := n.input(0)
	axis := n.axis(n.int("axis", 0), len(first.dims))
	result := &tensor{dims: slices.Clone(first.dims), integer: first.integer}
	result.dims[axis] = 0
	var parts []*tensor
	var data [][]float64
	for i := range n.Input {
		part := n.input(i)
		parts, data = append(parts, part), append(data, part.data)
	}
	variable := slices.ContainsFunc(parts, (*tensor).variable)
	for i, part := range parts {
		if variable {
			parts[i] = n.lifted(part)
		}
		n.require(len(part.dims) == len(first.dims) &&
			slices.Equal(part.dims[:axis], first.dims[:axis]) && slices.Equal(part.dims[axis+1:], first.dims[axis+1:]),
			"it cannot join %s to %s", describeDims(part.dims), describeDims(first.dims))
		result.dims[axis] += part.dims[axis]
	}
	if variable {
		n.keepBatch(axis > 0)
		return n.join(parts, axis)
	}
	n.spend(result.dims...)
	result.data = interleave(data, size(result.dims[:axis]))
	return result
}

func expand(n *node) *tensor {
	t := n.input(0)
	return n.broadcast(t, n.broadcastDims(t.dims, n.list("", 1)))
}

func tile(n *node) *tensor {
	t, repeats := n.input(0), integers(n.numbers(1).data)
	n.require(len(repeats) == len(t.dims) && n.count(repeats...) > 0, "it has the repeats %v for %s", repeats, describeDims(t.dims))
	n.keepBatch(!t.variable() || repeats[0] == 1)
	walks := t.walks()
	for axis, w := range walks {
		walks[axis] = walk{axis, w.length * repeats[axis], func(i int) int { return i % w.length }}
	}
	return n.rearrange(t, walks)
}

// shufflePixels is DepthToSpace and SpaceToDepth.
func shufflePixels(n *node) *tensor {
	t, side := n.variableInput(0), n.int("blocksize", 0)
	n.require(len(t.dims) == 4 && n.count(side, side) > 0, "it cannot cut %s into blocks of %d", describeDims(t.dims), side)
	batch, c, h, w, channelsFirst := t.dims[0], t.dims[1], t.dims[2], t.dims[3], n.text("mode") == "CRD"
	if n.OpType == "SpaceToDepth" {
		order := []int{0, 3, 5, 1, 2, 4}
		if channelsFirst {
			order = []int{0, 1, 3, 5, 2, 4}
		}
		return n.transposed(n.withDims(t, []int{batch, c, h / side, side, w / side, side}), order...).reshaped(batch, c*side*side, h/side, w/side)
	}
	c /= side * side
	dims, order := []int{batch, side, side, c, h, w}, []int{0, 3, 4, 1, 5, 2}
	if channelsFirst {
		dims, order = []int{batch, c, side, side, h, w}, []int{0, 1, 4, 2, 5, 3}
	}
	return n.transposed(n.withDims(t, dims), order...).reshaped(batch, c, h*side, w*side)
}

func cast(n *node) *tensor {
	to := pb.TensorProto_DataType(n.int("to", 0))
	if n.OpType == "CastLike" {
		if to = pb.TensorProto_FLOAT; n.input(1).integer {
			to = pb.TensorProto_INT64
		}
	}
	t := n.input(0)
	encoding, known := encodings[to]
	switch {
	case t.variable() && known && !encoding.integer: // the engine chooses the precision
		n.widened = n.widened || to == pb.TensorProto_FLOAT16
		return t
	case t.variable() || !known:
		n.unsupported("a cast to %v is not supported", to)
	case t.integer && encoding.integer && to != pb.TensorProto_BOOL:
		return t
	}
	return n.mapped(n.numbers(0), encoding.integer, func(x float64) float64 {
		if to == pb.TensorProto_BOOL {
			return truth(x != 0)
		}
		return x
	})
}
