package onnx

import (
	"math"
	"slices"

	"colep/internal/network/plan"
)

func gemm(n *node) *tensor {
	t := n.variableInput(0)
	n.require(len(t.dims) == 2 || n.opset >= 29, "its input %s is not a matrix", describeDims(t.dims))
	if n.int("transA", 0) != 0 && len(t.dims) > 1 {
		n.keepBatch(len(t.dims) > 2)
		t = n.swapped(t)
	}
	t = n.dense(t, n.numbers(1), n.int("transB", 0) != 0, n.float("alpha", 1))
	if !n.has(2) {
		return t
	}
	bias, beta, outputs := n.numbers(2), n.float("beta", 1), t.dims[len(t.dims)-1]
	n.require(len(bias.dims) == 0 || slices.Contains([]int{1, outputs}, bias.dims[len(bias.dims)-1]),
		"its bias has %d values for %d outputs", len(bias.data), outputs)
	return n.affine(n.spreadOver(bias, t), scalar(1), n.mapped(bias, false, func(x float64) float64 { return beta * x }))
}

func matMul(n *node) *tensor {
	a, b := n.input(0), n.input(1)
	switch {
	case !b.variable() && len(b.dims) == 2:
		return n.dense(n.lifted(a), b, false, 1)
	case min(len(a.dims), len(b.dims)) < 2:
		n.unsupported("it multiplies by a vector")
	case !a.variable() && len(a.dims) == 2:
		return n.swapped(n.dense(n.swapped(n.lifted(b)), a, true, 1))
	}
	return n.product(n.lifted(a), n.lifted(b), 1)
}

// swapped exchanges the last two axes.
func (n *node) swapped(t *tensor) *tensor {
	last := len(t.dims) - 1
	return n.transposed(t, append(axisRange(0, last-1), last, last-1)...)
}

// dense multiplies each row of t by a constant matrix. If a sample has one row, the
// order of the view, such as that of a flattened image, is folded into the weights.
// Several rows are the pixels of a 1×1 convolution.
func (n *node) dense(t, matrix *tensor, transposed bool, alpha float64) *tensor {
	last := len(t.dims) - 1
	n.keepBatch(last > 0)
	if len(matrix.dims) != 2 || len(matrix.data) == 0 {
		n.unsupported("its weights of %v are not a matrix", matrix.dims)
	}
	inputs, outputs := matrix.dims[0], matrix.dims[1]
	inStride, outStride := outputs, 1
	if transposed {
		inputs, outputs = outputs, inputs
		inStride, outStride = 1, inputs
	}
	n.require(inputs == t.dims[last], "its weights take %d values, and its input has %d (is the image size the one that it was made for?)",
		inputs, t.dims[last])
	step := plan.Step{Op: plan.Dense, Weights: make([]float32, n.spend(outputs, inputs)), Bias: make([]float32, outputs)}
	out := vector(outputs)
	if inputs == len(t.places) {
		t = n.settled(t)
	} else {
		t = n.rows(t)
		in := n.builder.Shape(t.value)
		step.Op, step.Window, out.H, out.W = plan.Conv, plan.Square(1, 1, 0), in.H, in.W
	}
	for o := range outputs {
		for i, place := range t.places[:inputs] {
			step.Weights[o*inputs+int(place)] = float32(alpha * matrix.data[i*inStride+o*outStride])
		}
	}
	step.In = []plan.Value{t.value}
	return n.inOrder(n.emit(step, out), append(slices.Clone(t.dims[:last]), outputs)...)
}

// product multiplies two stacks of matrices.
func (n *node) product(a, b *tensor, scale float64) *tensor {
	n.keepBatch(len(a.dims) > 2 && len(a.dims) == len(b.dims))
	a, aScale := a.unscaled()
	b, bScale := b.unscaled()
	aStack, aMatrix := a.dims[:len(a.dims)-2], a.dims[len(a.dims)-2:]
	bStack, bMatrix := b.dims[:len(b.dims)-2], b.dims[len(b.dims)-2:]
	n.require(aMatrix[1] == bMatrix[0], "it cannot multiply %s by %s", describeDims(a.dims), describeDims(b.dims))
	stack := n.broadcastDims(aStack, bStack)
	p := plan.Product{Heads: 1, Scale: float32(scale * aScale * bScale)}
	in := make([]plan.Value, 2)
	in[0], p.A = n.matrices(n.broadcast(a, slices.Concat(stack, aMatrix)), false)
	in[1], p.B = n.matrices(n.broadcast(b, slices.Concat(stack, bMatrix)), true)

	// Weighted sums of attention's values lie as those do, ready for the next layer.
	values := n.builder.Shape(in[1])
	if !p.B.Transposed {
		p.Heads = p.B.Heads
	}
	result, count := p.Out(), p.B.Count(values)
	out := plan.Shape{H: count / p.Heads, W: result.Rows, C: p.Heads * result.Columns}
	if !p.B.Transposed && result.Rows == p.B.Rows {
		out.H, out.W = values.H, values.W
	}
	value := n.emit(plan.Step{Op: plan.MatMul, In: in, Product: p}, out)
	return &tensor{dims: append(stack, result.Rows, result.Columns), value: value, places: placesOf(result, out)}
}

// matrices finds t's last two axes in its value, or else in a copy.
func (n *node) matrices(t *tensor, mayTranspose bool) (plan.Value, plan.Matrices) {
	shape, rows, columns := n.builder.Shape(t.value), t.dims[len(t.dims)-2], t.dims[len(t.dims)-1]
	count := len(t.places) / (rows * columns)
	guesses := []plan.Matrices{{Rows: rows, Columns: columns}}
	if mayTranspose {
		guesses = append(guesses, plan.Matrices{Rows: columns, Columns: rows, Transposed: true})
	}
	for _, m := range guesses {
		m.Heads, m.Offset = count*m.Rows/(shape.H*shape.W), int(t.places[0])
		if m.Fits(shape) && slices.Equal(t.places, placesOf(m, shape)) {
			return t.value, m
		}
	}
	return n.arrange(t.value, t.places, plan.Shape{H: count, W: rows, C: columns}), plan.Matrices{Rows: rows, Columns: columns, Heads: 1}
}

func placesOf(m plan.Matrices, shape plan.Shape) []int32 {
	rows, columns := m.Dims()
	places := make([]int32, 0, m.Count(shape)*rows*columns)
	for matrix := range m.Count(shape) {
		for row := range rows {
			for column := range columns {
				places = append(places, int32(m.Place(shape, matrix, row, column)))
			}
		}
	}
	return places
}

func attention(n *node) *tensor {
	if n.int("is_causal", 0) != 0 || n.float("softcap", 0) != 0 || n.int("left_window_size", -1) >= 0 ||
		n.int("right_window_size", -1) >= 0 || n.has(4) || n.has(5) || n.has(6) {
		n.unsupported("causal, capped and windowed attention, and caches, are not supported")
	}
	heads := func(input int, count string) *tensor {
		t := n.variableInput(input)
		if len(t.dims) == 3 {
			heads := max(1, n.int(count, 1))
			t = n.transposed(n.withDims(t, []int{t.dims[0], t.dims[1], heads, t.dims[2] / heads}), 0, 2, 1, 3)
		}
		n.require(len(t.dims) == 4, "its input %s has no heads", describeDims(t.dims))
		return t
	}
	q, k, v := heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads")
	if q.dims[1] != k.dims[1] && k.dims[1] != 1 {
		n.unsupported("groups of queries that share their keys are not supported")
	}
	scores := n.product(q, n.swapped(k), n.float("scale", 1/math.Sqrt(float64(q.dims[3]))))
	if n.has(3) {
		mask := n.input(3)
		switch {
		case len(mask.dims) == 0 || mask.dims[len(mask.dims)-1] != k.dims[2]:
			n.unsupported("its mask must have a value for each key")
		case mask.integer && slices.ContainsFunc(mask.data, func(x float64) bool { return x != 1 }):
			n.unsupported("a mask that hides or weighs keys must be of floats")
		case mask.integer: // whether true or added, ones change nothing
		case mask.variable():
			scores = n.sum(scores, mask)
		default:
			scores = n.affine(n.spreadOver(mask, scores), scalar(1), mask)
		}
	}
	t := n.product(n.softmaxOfRows(scores), v, 1)
	if len(n.input(0).dims) == 3 {
		return n.transposed(t, 0, 2, 1, 3).reshaped(t.dims[0], t.dims[2], t.dims[1]*t.dims[3])
	}
	return t
}
