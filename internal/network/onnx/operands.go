package onnx

import (
	"math"
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
)

func (n *node) has(i int) bool { return i < len(n.Input) && n.Input[i] != "" }

func (n *node) input(i int) *tensor { return n.computed(n.operand(i)) }

// operand is input for a caller that may need only its curves.
func (n *node) operand(i int) *tensor {
	n.require(n.has(i), "it lacks input %d", i+1)
	return n.lookUp(n.Input[i])
}

func (n *node) computed(t *tensor) *tensor {
	if t.lacks != nil {
		panic(t.lacks)
	}
	return t
}

// lookUp decodes weights anew at each use, so that only one layer's are held
// in float64 at a time.
func (n *node) lookUp(name string) *tensor {
	if proto := n.initializers[name]; proto != nil {
		return n.decode(proto)
	}
	t, written := n.tensors[name]
	n.require(written, "%q is read before any node writes it", name)
	if t == nil {
		n.unsupported("it reads %q, a further result of another node", name)
	}
	return t
}

func (n *node) variableInput(i int) *tensor { return n.lifted(n.input(i)) }

func (n *node) constantInput(i int) *tensor {
	t := n.input(i)
	if t.variable() {
		n.unsupported("input %d must not depend on the image", i+1)
	}
	return t
}

// numbers is a constant input to be computed with. The size of a free batch is
// not such a number: a sample's result must not depend on it.
func (n *node) numbers(i int) *tensor {
	t := n.constantInput(i)
	n.useBatchSize(t.integer && slices.Contains(t.data, freeBatch), "it computes with the size of the batch")
	return t
}

// scalar is a number that older opsets give as an attribute, and newer ones as
// input i.
func (n *node) scalar(name string, i int, otherwise float64) float64 {
	if !n.has(i) {
		return n.float(name, otherwise)
	}
	data := n.numbers(i).data
	if len(data) == 0 || slices.Min(data) != slices.Max(data) {
		n.unsupported("input %d must be a single number", i+1)
	}
	return data[0]
}

// list is to integers what scalar is to a number.
func (n *node) list(name string, i int) []int {
	if !n.has(i) {
		return n.ints(name)
	}
	return integers(n.constantInput(i).data)
}

// integers limits its results, so that sums of them cannot overflow.
func integers[T int64 | float64](values []T) []int {
	list := make([]int, len(values))
	for i, value := range values {
		list[i] = int(min(max(value, math.MinInt32), math.MaxInt32))
	}
	return list
}

func (n *node) attribute(name string) *pb.AttributeProto {
	for _, attribute := range n.GetAttribute() {
		if attribute.GetName() == name {
			return attribute
		}
	}
	return nil
}

func (n *node) ints(name string) []int { return integers(n.attribute(name).GetInts()) }

func (n *node) int(name string, otherwise int) int {
	if attribute := n.attribute(name); attribute != nil {
		return integers([]int64{attribute.GetI()})[0]
	}
	return otherwise
}

func (n *node) float(name string, otherwise float64) float64 {
	if attribute := n.attribute(name); attribute != nil {
		return float64(attribute.GetF())
	}
	return otherwise
}

func (n *node) text(name string) string { return string(n.attribute(name).GetS()) }

// axis counts a negative axis from the end.
func (n *node) axis(axis, rank int) int {
	n.require(-rank <= axis && axis < rank, "axis %d is outside a tensor of rank %d", axis, rank)
	return (axis + rank) % rank
}

func (n *node) axes(list []int, rank int) []int {
	var axes []int
	for _, axis := range list {
		axis = n.axis(axis, rank)
		n.require(!slices.Contains(axes, axis), "it repeats axis %d", axis)
		axes = append(axes, axis)
	}
	return axes
}

func (n *node) decode(proto *pb.TensorProto) *tensor {
	kind := pb.TensorProto_DataType(proto.GetDataType())
	encoding, known := encodings[kind]
	if !known {
		n.unsupported("tensor %q has the type %v", proto.GetName(), kind)
	}
	raw := proto.GetRawData()
	held := len(raw)/encoding.width + len(proto.GetFloatData()) + len(proto.GetDoubleData()) +
		len(proto.GetInt32Data()) + len(proto.GetInt64Data())
	t := &tensor{dims: integers(proto.GetDims()), integer: encoding.integer}
	n.require(declaredBytes(proto) == float64(held*encoding.width),
		"tensor %q has %d values, which do not fill %v", proto.GetName(), held, t.dims)

	t.data = make([]float64, 0, n.spend(t.dims...))
	for ; len(raw) >= encoding.width; raw = raw[encoding.width:] {
		t.data = append(t.data, encoding.decode(raw))
	}
	t.data = appendAll(appendAll(t.data, proto.GetFloatData()), proto.GetDoubleData())
	t.data = appendAll(t.data, proto.GetInt64Data())
	for _, value := range proto.GetInt32Data() {
		if kind == pb.TensorProto_FLOAT16 { // the list holds their bits
			t.data = append(t.data, half(uint16(value)))
		} else {
			t.data = append(t.data, float64(value))
		}
	}
	return t
}

func appendAll[T int | int32 | int64 | float32 | float64](data []float64, values []T) []float64 {
	for _, value := range values {
		data = append(data, float64(value))
	}
	return data
}
