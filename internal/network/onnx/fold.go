package onnx

import (
	"errors"
	"math"
	"slices"
	"strings"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
	"google.golang.org/protobuf/proto"

	"colep/internal/network/interpret"
	"colep/internal/network/plan"
)

// A node that reads only constants is folded, whatever its operator. It is lowered like
// any other, but to a plan of its own, which is run at once. What cannot be lowered
// goes to an Evaluator.

const (
	// workPerBudget limits the time of all folding, as the budget does its memory.
	workPerBudget = 32
	// exactIntegers bounds the integers that a plan's weights hold exactly.
	exactIntegers = 1 << 24
	// largeConstant is the size above which a constant is dropped after its last reader.
	largeConstant = 1 << 12
)

// UnreadInput names the one input of an Evaluator's model, a float that nothing reads.
// ONNX Runtime's binding cannot run a model without one.
const UnreadInput = "colep.unread"

// Evaluator runs a serialised model, and returns the named outputs.
type Evaluator func(model []byte, outputs []string) ([]Constant, error)

// Constant is a tensor that an Evaluator computed.
type Constant struct {
	Dims    []int
	Data    []float64
	Integer bool // or boolean
}

func (n *node) isVariable(name string) bool {
	return n.tensors[name] != nil && n.tensors[name].variable()
}

// release gives back the memory of a constant that no later node reads.
func (n *node) release(name string) {
	if t := n.tensors[name]; t != nil && len(t.data) > largeConstant {
		n.budget += len(t.data)
		n.tensors[name] = &tensor{}
	}
}

func (n *node) spendWork(work int64) {
	if n.work -= int(work); n.work < 0 {
		n.unsupported("the model's constants take too long to compute for the size of its file")
	}
}

func (n *node) fold() []*tensor {
	results, refusal := n.interpreted()
	if refusal != nil {
		results = n.evaluated(refusal)
	}
	for _, t := range results {
		n.spend(t.dims...)
	}
	return results
}

// interpreted returns a refusal only if an Evaluator might do better.
func (n *node) interpreted() (results []*tensor, refusal *UnsupportedError) {
	own := *n.lowering
	own.builder, own.pixels = plan.NewBuilder(vector(1))
	own.batch, own.final, own.layouts, own.scalars, own.disputed = 1, nil, map[[2]int][]int32{}, false, nil
	defer func() {
		if cause := recover(); cause != nil {
			if refusal, _ = cause.(*UnsupportedError); refusal == nil || refusal.movesBatch || own.budget < 0 || n.work < 0 {
				panic(cause)
			}
		}
	}()
	results = (&node{lowering: &own, NodeProto: n.NodeProto}).results()
	n.spendWork(int64(max(0, n.budget-own.budget)))
	for i, t := range results {
		if !t.variable() {
			continue
		}
		p, err := own.builder.Finish(t.value)
		if err != nil {
			return nil, n.refusal("%v", err)
		}
		n.spendWork(p.FLOPs())
		results[i] = &tensor{dims: t.dims, data: pick(interpret.Values(p, []float64{0})[p.Output], t.places, 0), integer: n.input(0).integer}
		for j, x := range results[i].data {
			if x = float64(float32(x)); math.IsNaN(x) || results[i].integer && math.Abs(x) > exactIntegers {
				return nil, n.refusal("it gives %g", x)
			} else if results[i].integer {
				x = math.Trunc(x)
			}
			results[i].data[j] = x
		}
		if own.scalars {
			results[i].dims = nil
		}
	}
	return results, own.disputed
}

// evaluated hands the node, with all that it rests on, to the file's Evaluator.
func (n *node) evaluated(refusal *UnsupportedError) []*tensor {
	floats := &pb.TypeProto{Value: &pb.TypeProto_TensorType{TensorType: &pb.TypeProto_Tensor{ElemType: int32(pb.TensorProto_FLOAT)}}}
	graph := &pb.GraphProto{Name: "constants", Input: []*pb.ValueInfoProto{{Name: UnreadInput, Type: floats}}}
	if n.file.evaluate == nil || !n.addTo(graph, n.NodeProto, map[string]bool{"": true}) {
		panic(refusal)
	}
	names := slices.DeleteFunc(slices.Clone(n.Output), func(name string) bool { return name == "" })
	for _, name := range names {
		graph.Output = append(graph.Output, &pb.ValueInfoProto{Name: name})
	}
	model, err := proto.Marshal(&pb.ModelProto{IrVersion: max(n.file.proto.GetIrVersion(), 4), OpsetImport: n.file.proto.GetOpsetImport(), Graph: graph})
	const workPerCall = 1 << 20
	n.spendWork(int64(len(model)) + workPerCall)
	constants, failure := n.file.evaluate(model, names)
	if errors.Join(err, failure) != nil {
		panic(refusal)
	}
	results := slices.Repeat([]*tensor{{dims: []int{0}}}, len(n.Output))
	for i, c := range constants {
		results[slices.Index(n.Output, names[i])] = &tensor{dims: c.Dims, data: c.Data, integer: c.Integer}
	}
	return results
}

// addTo appends a node to a graph, after what it reads. It reports false if the node's
// result is not the same each time.
func (n *node) addTo(graph *pb.GraphProto, added *pb.NodeProto, known map[string]bool) bool {
	op := added.GetOpType()
	hasSubgraph := slices.ContainsFunc(added.GetAttribute(), func(a *pb.AttributeProto) bool { return a.GetG() != nil })
	if !standard(added.GetDomain()) || hasSubgraph || strings.HasPrefix(op, "Random") || op == "Bernoulli" || op == "Multinomial" {
		return false
	}
	for _, name := range added.GetOutput() {
		known[name] = true // first, so that a cycle ends
	}
	for _, name := range added.GetInput() {
		switch writer := n.writers[name]; {
		case known[name]:
		case n.initializers[name] != nil:
			graph.Initializer = append(graph.Initializer, n.initializers[name])
		case standardOp(writer) == "Shape":
			t := n.lookUp(name)
			n.useBatchSize(slices.Contains(t.data, freeBatch), "it computes with the size of the batch")
			shape := &pb.TensorProto{Name: name, DataType: int32(pb.TensorProto_INT64), Dims: []int64{int64(len(t.data))}}
			for _, dim := range t.data {
				shape.Int64Data = append(shape.Int64Data, int64(dim))
			}
			graph.Initializer = append(graph.Initializer, shape)
		case writer == nil || !n.addTo(graph, writer, known):
			return false
		}
		known[name] = true
	}
	graph.Node = append(graph.Node, added)
	return true
}
