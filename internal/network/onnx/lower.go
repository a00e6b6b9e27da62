package onnx

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

const (
	oldestOpset = 9
	// newestOpset is the last whose changes to the operators below are known.
	newestOpset = 29
)

// operators lower one node each. Split, with its several results, is apart.
var operators = map[string]func(*node) *tensor{
	"Conv": conv, "Gemm": gemm, "MatMul": matMul,
	"MaxPool": pool, "AveragePool": pool, "GlobalMaxPool": globalPool, "GlobalAveragePool": globalPool,
	"ReduceMean": reduce, "ReduceMax": reduce, "BatchNormalization": batchNormalization,

	"Add": arithmetic, "Sum": arithmetic, "Sub": arithmetic, "Mul": arithmetic, "Div": arithmetic,
	"Max": arithmetic, "Min": arithmetic, "Neg": negate,
	"Relu": activation, "LeakyRelu": activation, "PRelu": activation, "Clip": activation,
	"Sigmoid": activation, "Tanh": activation, "Softmax": softmax, "LogSoftmax": softmax,

	"Identity": identity, "Dropout": dropout, "Cast": cast, "CastLike": cast,
	"Reshape": reshape, "Flatten": flatten, "Squeeze": squeeze, "Unsqueeze": unsqueeze,
	"Transpose": transpose, "Slice": slice, "Pad": pad, "Gather": gather, "Concat": concat, "Expand": expand,

	"Constant": constant, "ConstantOfShape": constantOfShape, "Shape": shape, "ReduceProd": product,
	"Range": sequence, "Where": where, "Sqrt": foldUnary, "Reciprocal": foldUnary, "Floor": foldUnary,
	"Ceil": foldUnary, "Not": foldUnary, "Pow": foldBinary, "Mod": foldBinary, "Equal": foldBinary,
	"Less": foldBinary, "Greater": foldBinary,
}

// lowering is the state of one walk over a graph.
type lowering struct {
	builder      *plan.Builder
	opset        int
	batch        int // the first dimension of every variable
	budget       int // elements that may still be allocated
	tensors      map[string]*tensor
	initializers map[string]*pb.TensorProto
	layouts      map[[2]int][]int32
	final        map[*pb.NodeProto]bool
}

// lower turns the panics of node.malformed and node.unsupported into errors,
// which spares every operator a check after each attribute and operand.
func lower(f *file, model *Model, final map[*pb.NodeProto]bool) (p *plan.Plan, err error) {
	builder, image := plan.NewBuilder(model.Input.Image)
	n := &node{lowering: &lowering{
		builder: builder, batch: cmp.Or(model.Input.Batch, freeBatch), final: final,
		budget:  baseBudget + 2*f.bytes + 256*min(model.Input.Image.Size(), 1<<20),
		tensors: map[string]*tensor{}, initializers: map[string]*pb.TensorProto{}, layouts: map[[2]int][]int32{},
	}}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("%w: %w", ErrInternal, cause)
		case error:
			err = cause
		default:
			panic(cause)
		}
	}()

	for _, set := range f.proto.GetOpsetImport() {
		if standard(set.GetDomain()) {
			n.opset = int(set.GetVersion())
		}
	}
	n.require(n.opset > 0, "the model names no opset: the file may be cut short")
	if n.opset < oldestOpset || n.opset > newestOpset {
		n.unsupported("the model has opset %d, outside %d to %d", n.opset, oldestOpset, newestOpset)
	}
	graph := f.proto.GetGraph()
	if len(graph.GetSparseInitializer()) > 0 {
		n.unsupported("the model has sparse weights")
	}
	for _, t := range graph.GetInitializer() {
		n.initializers[t.GetName()] = t
	}
	if model.Input.ChannelsFirst {
		n.tensors[model.Input.Name] = n.channelsFirst(image)
	} else {
		n.tensors[model.Input.Name] = n.inOrder(image, model.Input.Dims...)
	}
	for _, proto := range neededNodes(graph) {
		(&node{lowering: n.lowering, NodeProto: proto}).lower()
	}
	if p, err = builder.Finish(n.joinOutputs(model.Outputs)); err != nil {
		return nil, err
	}
	p.Ports = n.ports(model.Outputs)
	return fuse(p)
}

// neededNodes leaves out the nodes on which no output depends.
func neededNodes(graph *pb.GraphProto) []*pb.NodeProto {
	needed := map[string]bool{}
	for _, output := range graph.GetOutput() {
		needed[output.GetName()] = true
	}
	var nodes []*pb.NodeProto
	for _, proto := range slices.Backward(graph.GetNode()) {
		if slices.ContainsFunc(proto.GetOutput(), func(name string) bool { return name != "" && needed[name] }) {
			nodes = append(nodes, proto)
			for _, name := range proto.GetInput() {
				needed[name] = true
			}
		}
	}
	slices.Reverse(nodes)
	return nodes
}

func (n *node) lower() {
	var results []*tensor
	switch operator := operators[n.OpType]; {
	case !standard(n.Domain):
		n.unsupported("operators of the domain %q are not supported", n.Domain)
	case n.OpType == "Split":
		results = split(n)
	case operator == nil:
		n.unsupported("this operator is not supported")
	default:
		results = []*tensor{operator(n)}
	}
	for i, name := range n.Output {
		if name == "" {
			continue
		}
		_, written := n.tensors[name]
		n.require(!written && n.initializers[name] == nil, "it writes %q a second time", name)
		n.tensors[name] = nil // such as a dropout's mask: refused only if it is read
		if i < len(results) {
			n.tensors[name] = results[i]
		}
	}
}

// joinOutputs puts the outputs side by side in one vector, written by a step.
func (n *node) joinOutputs(outputs []Output) plan.Value {
	var parts []*tensor
	for _, output := range outputs {
		t := n.lookUp(output.Name)
		n.require(t.variable(), "output %q does not depend on the image", output.Name)
		parts = append(parts, t.reshaped(n.batch, len(t.places)))
	}
	joined := n.join(parts, 1)
	value := n.arrange(joined.value, joined.places, vector(len(joined.places)))
	if value == 0 { // the image itself
		value = n.builder.Add(plan.Unchanged("output", value, len(joined.places)), n.builder.Shape(value))
	}
	return value
}

func (n *node) ports(outputs []Output) []plan.Port {
	var ports []plan.Port
	offset := 0
	for _, output := range outputs {
		width := len(n.tensors[output.Name].places)
		ports = append(ports, plan.Port{Name: output.Name, Offset: offset, Width: width, EndsIn: output.Ending()})
		offset += width
	}
	return ports
}

// node is the node being lowered. Its NodeProto is nil before the first and
// after the last.
type node struct {
	*lowering
	*pb.NodeProto
}

// name falls back on the node's output, since names are optional.
func (n *node) name() string {
	if n.GetName() == "" && len(n.GetOutput()) > 0 {
		return n.Output[0]
	}
	return n.GetName()
}

func (n *node) unsupported(format string, args ...any) {
	panic(&UnsupportedError{Node: n.name(), Op: n.GetOpType(), Reason: fmt.Sprintf(format, args...)})
}

func (n *node) malformed(format string, args ...any) {
	if n.NodeProto == nil {
		panic(fmt.Errorf(format, args...))
	}
	panic(fmt.Errorf("node %q (%s): %s", n.name(), n.OpType, fmt.Sprintf(format, args...)))
}

func (n *node) require(ok bool, format string, args ...any) {
	if !ok {
		n.malformed(format, args...)
	}
}

// keepBatch refuses a node that touches the batch axis.
func (n *node) keepBatch(ok bool) {
	if !ok {
		n.unsupported("it works across the batch axis, and so may mix the samples of a batch")
	}
}

// emit adds a step that carries the node's name.
func (n *node) emit(step plan.Step, out plan.Shape) plan.Value {
	n.spend(out.H, out.W, out.C)
	step.Name = n.name()
	return n.builder.Add(step, out)
}
