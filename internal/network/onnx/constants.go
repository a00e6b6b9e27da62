package onnx

import (
	"cmp"
	"math"
	"slices"
)

func constant(n *node) *tensor {
	n.require(len(n.Attribute) == 1, "it has %d attributes", len(n.Attribute))
	switch a := n.Attribute[0]; a.GetName() {
	case "value":
		return n.decode(a.GetT())
	case "value_float":
		return &tensor{data: []float64{float64(a.GetF())}}
	case "value_floats":
		return &tensor{dims: []int{len(a.GetFloats())}, data: appendAll(nil, a.GetFloats())}
	case "value_int":
		return &tensor{data: []float64{float64(a.GetI())}, integer: true}
	case "value_ints":
		return &tensor{dims: []int{len(a.GetInts())}, data: appendAll(nil, a.GetInts()), integer: true}
	default:
		n.unsupported("the attribute %q is not supported", a.GetName())
		return nil
	}
}

func constantOfShape(n *node) *tensor {
	fill := &tensor{data: []float64{0}}
	if a := n.attribute("value"); a != nil {
		fill = n.decode(a.GetT())
	}
	n.require(len(fill.data) == 1, "it has %d values", len(fill.data))
	return n.broadcast(fill.reshaped(), integers(n.constantInput(0).data))
}

func shape(n *node) *tensor {
	dims := n.ranked(n.input(0)).dims
	t := &tensor{dims: []int{len(dims)}, data: appendAll(nil, dims), integer: true}
	return n.rearrange(t, []walk{strided(0, len(dims), n.int("start", 0), n.int("end", len(dims)), 1)})
}

// product is ReduceProd of a list, such as part of a shape.
func product(n *node) *tensor {
	t := n.numbers(0)
	if len(t.dims) != 1 || n.int("noop_with_empty_axes", 0) != 0 {
		n.unsupported("it must multiply out a list")
	}
	result := &tensor{data: []float64{1}, integer: t.integer}
	for _, x := range t.data {
		result.data[0] *= x
	}
	if n.int("keepdims", 1) != 0 {
		result.dims = []int{1}
	}
	return result
}

// sequence is Range.
func sequence(n *node) *tensor {
	integer, start, step := n.input(0).integer, n.scalar("", 0, 0), n.scalar("", 2, 0)
	length := math.Ceil((n.scalar("", 1, 0) - start) / step)
	n.require(length <= maxElements, "its range has no end, or passes the limit of %d elements", maxElements)
	t := &tensor{dims: []int{int(max(length, 0))}, integer: integer}
	for i := range n.spend(t.dims...) {
		t.data = append(t.data, start+float64(i)*step)
	}
	return t
}

// rowsAt reads the indices of ScatterND and GatherND, which pick rows of t that span its last axes.
func (n *node) rowsAt(t, indices *tensor) (rows, span []int) {
	depth := slices.Concat([]int{0}, indices.dims)[len(indices.dims)]
	n.require(depth > 0 && depth <= len(t.dims), "its indices of %v do not fit %v", indices.dims, t.dims)
	for index := range slices.Chunk(integers(indices.data), depth) {
		row := 0
		for axis, i := range index {
			n.require(-t.dims[axis] <= i && i < t.dims[axis], "index %d is outside an axis of %d", i, t.dims[axis])
			row = row*t.dims[axis] + (i+t.dims[axis])%t.dims[axis]
		}
		rows = append(rows, row)
	}
	return rows, t.dims[depth:]
}

// scatter is ScatterND, with which exporters fill in masks.
func scatter(n *node) *tensor {
	t, updates := n.numbers(0), n.numbers(2).data
	if cmp.Or(n.text("reduction"), "none") != "none" {
		n.unsupported("it must have no reduction")
	}
	rows, span := n.rowsAt(t, n.numbers(1))
	length := size(span)
	n.require(len(updates) == len(rows)*length, "it has %d updates for %d indices", len(updates), len(rows))
	n.spend(t.dims...)
	result := &tensor{dims: t.dims, data: slices.Clone(t.data), integer: t.integer}
	for i, row := range rows {
		copy(result.data[row*length:], updates[i*length:][:length])
	}
	return result
}

func gatherND(n *node) *tensor {
	t, indices := n.numbers(0), n.numbers(1)
	if n.int("batch_dims", 0) != 0 {
		n.unsupported("it must have no batch_dims")
	}
	rows, span := n.rowsAt(t, indices)
	table := t.reshaped(size(t.dims[:len(t.dims)-len(span)]), size(span))
	picked := n.rearrange(table, []walk{{0, len(rows), func(i int) int { return rows[i] }}, whole(1, size(span))})
	return n.withDims(picked, slices.Concat(indices.dims[:len(indices.dims)-1], span))
}

// runningSum is CumSum, with which positions are numbered.
func runningSum(n *node) *tensor {
	t := n.numbers(0)
	if n.int("exclusive", 0) != 0 || n.int("reverse", 0) != 0 {
		n.unsupported("it must be neither exclusive nor reversed")
	}
	axis := n.axis(int(n.scalar("", 1, 0)), len(t.dims))
	stride, sums := size(t.dims[axis+1:]), slices.Clone(t.data)
	for i := range sums {
		if i/stride%t.dims[axis] > 0 {
			sums[i] += sums[i-stride]
		}
	}
	return n.mapped(&tensor{dims: t.dims, data: sums}, t.integer, func(x float64) float64 { return x })
}

func foldWhere(n *node) *tensor {
	condition, yes, no := n.numbers(0), n.constantInput(1), n.constantInput(2)
	dims := n.broadcastDims(condition.dims, n.broadcastDims(yes.dims, no.dims))
	n.spend(dims...)
	result := &tensor{dims: dims, data: slices.Clone(n.broadcast(no, dims).data), integer: no.integer}
	yes = n.broadcast(yes, dims)
	for i, holds := range n.broadcast(condition, dims).data {
		if holds != 0 {
			result.data[i] = yes.data[i]
		}
	}
	return result
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// givesTruth reports an operator whose result is boolean, even if its operands are floats.
func givesTruth(op string) bool {
	return slices.Contains([]string{"IsNaN", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, op)
}

var unary = map[string]func(float64) float64{
	"Sqrt": math.Sqrt, "Floor": math.Floor, "Ceil": math.Ceil, "Abs": math.Abs,
	"Exp": math.Exp, "Log": math.Log, "Sin": math.Sin, "Cos": math.Cos, "Erf": math.Erf,
	"IsNaN":      func(x float64) float64 { return truth(math.IsNaN(x)) },
	"Neg":        func(x float64) float64 { return -x },
	"Reciprocal": func(x float64) float64 { return 1 / x },
	"Not":        func(x float64) float64 { return truth(x == 0) },
}

var binaries = map[string]func(x, y float64) float64{
	"Max": math.Max, "Min": math.Min, "Pow": math.Pow,
	"Add":            func(x, y float64) float64 { return x + y },
	"Sum":            func(x, y float64) float64 { return x + y },
	"Sub":            func(x, y float64) float64 { return x - y },
	"Mul":            func(x, y float64) float64 { return x * y },
	"Div":            func(x, y float64) float64 { return x / y },
	"Mod":            func(x, y float64) float64 { return x - y*math.Floor(x/y) },
	"Equal":          func(x, y float64) float64 { return truth(x == y) },
	"Less":           func(x, y float64) float64 { return truth(x < y) },
	"And":            func(x, y float64) float64 { return truth(x != 0 && y != 0) },
	"Or":             func(x, y float64) float64 { return truth(x != 0 || y != 0) },
	"LessOrEqual":    func(x, y float64) float64 { return truth(x <= y) },
	"GreaterOrEqual": func(x, y float64) float64 { return truth(x >= y) },
	"Greater":        func(x, y float64) float64 { return truth(x > y) },
}

func foldUnary(n *node) *tensor {
	t := n.numbers(0)
	return n.mapped(t, t.integer || givesTruth(n.OpType), unary[n.OpType])
}

func foldBinary(n *node) *tensor {
	a, b, f := n.numbers(0), n.numbers(1), binaries[n.OpType]
	if n.int("fmod", 0) != 0 {
		f = math.Mod
	}
	dims := n.broadcastDims(a.dims, b.dims)
	right := n.broadcast(b, dims).data
	return n.mapped(n.broadcast(a, dims), a.integer || givesTruth(n.OpType), func(x float64) float64 {
		x, right = f(x, right[0]), right[1:]
		return x
	})
}

// mapped applies f to each element in order, and rounds to an integer or to
// float32 as the model's own arithmetic would.
func (n *node) mapped(t *tensor, integer bool, f func(float64) float64) *tensor {
	result := &tensor{dims: t.dims, data: make([]float64, n.spend(t.dims...)), integer: integer}
	for i, x := range t.data {
		y := f(x)
		if math.IsNaN(y) {
			n.malformed("it gives NaN")
		}
		if result.data[i] = float64(float32(y)); integer {
			result.data[i] = math.Trunc(y)
		}
	}
	return result
}
