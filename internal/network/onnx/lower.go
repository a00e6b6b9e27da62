package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

const (
	oldestOpset = 7
	// newestOpset is the last whose changes to the operators below are known.
	newestOpset = 29
)

// operators lower one node each. Split, with its several results, is apart.
var operators = map[string]func(*node) *tensor{
	"Conv": spatial(conv), "ConvTranspose": spatial(convTranspose), "Resize": spatial(resize), "Upsample": spatial(resize),
	"Gemm": gemm, "MatMul": matMul, "Einsum": einsum, "Attention": attention,
	"MaxPool": spatial(pool), "AveragePool": spatial(pool), "GlobalMaxPool": spatial(globalPool), "GlobalAveragePool": spatial(globalPool),
	"ReduceMean": reduce, "ReduceMax": reduce, "ReduceSum": reduce, "ReduceL2": reduce,
	"BatchNormalization": batchNormalization, "LayerNormalization": layerNormalization,
	"GroupNormalization": groupNormalization, "InstanceNormalization": groupNormalization,

	"Add": arithmetic, "Sum": arithmetic, "Sub": arithmetic, "Mul": arithmetic, "Div": divide, "Max": arithmetic, "Min": arithmetic,
	"Pow": power, "Neg": function, "Sqrt": function, "Reciprocal": function, "Erf": function, "IsNaN": function, "Where": where,
	"Relu": activation, "LeakyRelu": leakyReLU, "PRelu": leakyReLU, "Clip": activation, "Sigmoid": activation, "Tanh": activation,
	"Gelu": activation, "Swish": activation, "HardSwish": activation, "HardSigmoid": activation, "Elu": activation, "Selu": activation,
	"Softplus": activation, "Mish": mish, "Softmax": softmax, "LogSoftmax": softmax,

	"Identity": identity, "Dropout": dropout, "Cast": cast, "CastLike": cast,
	"Reshape": reshape, "Flatten": flatten, "Squeeze": squeeze, "Unsqueeze": unsqueeze,
	"Transpose": transpose, "Slice": slice, "Pad": pad, "Gather": gather, "Concat": concat, "Expand": expand, "Tile": tile,
	"DepthToSpace": shufflePixels, "SpaceToDepth": shufflePixels,

	"Constant": constant, "ConstantOfShape": constantOfShape, "Shape": shape, "ReduceProd": product, "Range": sequence, "ScatterND": scatter,
	"GatherND": gatherND, "CumSum": runningSum,
	"Floor": function, "Ceil": function, "Not": function, "Abs": function, "Exp": function, "Log": function, "Sin": function, "Cos": function,
	"Mod": foldBinary, "Equal": foldBinary, "Less": foldBinary, "Greater": greater, "LessOrEqual": foldBinary,
	"GreaterOrEqual": foldBinary, "And": foldBinary, "Or": foldBinary,
}

// lowering is the state of one walk over a graph.
type lowering struct {
	file             *file
	builder          *plan.Builder
	pixels           plan.Value // the image
	opset            int
	batch            int // the first dimension of every variable, unless it is 1
	budget           int // elements that may still be allocated
	work             int // elements and operations that folding may still take
	tensors          map[string]*tensor
	initializers     map[string]*pb.TensorProto
	writers          map[string]*pb.NodeProto
	layouts          map[[2]int][]int32
	final            map[*pb.NodeProto]bool
	misread, widened bool // see Model
	// scalars is set once a variable without axes has been given one.
	scalars bool
	// disputed is a reason to leave the model to ONNX Runtime although it has a plan.
	disputed *UnsupportedError
}

// lower fills in a model's plan. It first follows the batch along the first axis,
// which shows that no operator mixes samples. A graph that only moves that axis, as
// attention often does, is then read as a function of a batch of one.
func lower(f *file, model *Model, final map[*pb.NodeProto]bool) error {
	err := lowerBatch(f, model, final, cmp.Or(model.Input.Batch, freeBatch))
	if refusal, ok := errors.AsType[*UnsupportedError](err); ok && refusal.movesBatch && model.Input.Batch == 0 {
		return lowerBatch(f, model, final, 1)
	}
	return err
}

// lowerBatch turns the panics of node.malformed and node.unsupported into errors,
// which spares every operator a check after each attribute and operand.
func lowerBatch(f *file, model *Model, final map[*pb.NodeProto]bool, batch int) (err error) {
	graph := f.proto.GetGraph()
	builder, image := plan.NewBuilder(model.Input.Image)
	n := &node{lowering: &lowering{
		file: f, builder: builder, pixels: image, batch: batch, final: final, writers: writers(graph),
		budget:  baseBudget + 2*f.bytes + budgetPerPixel*min(model.Input.Image.Size(), 1<<20),
		tensors: map[string]*tensor{}, initializers: map[string]*pb.TensorProto{}, layouts: map[[2]int][]int32{},
	}}
	n.work = workPerBudget * n.budget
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
	if len(graph.GetSparseInitializer()) > 0 {
		n.unsupported("the model has sparse weights")
	}
	for _, t := range graph.GetInitializer() {
		n.initializers[t.GetName()] = t
	}
	dims := append([]int{batch}, model.Input.Dims...)
	if n.tensors[model.Input.Name] = n.inOrder(image, dims...); model.Input.ChannelsFirst {
		n.tensors[model.Input.Name] = n.channelsFirst(image).reshaped(dims...)
	}
	nodes, lastReader := neededNodes(graph, model.Outputs), map[string]*pb.NodeProto{}
	for _, proto := range nodes {
		for _, name := range proto.GetInput() {
			lastReader[name] = proto
		}
	}
	for _, proto := range nodes {
		(&node{lowering: n.lowering, NodeProto: proto}).lower()
		for _, name := range proto.GetInput() {
			if lastReader[name] == proto {
				n.release(name)
			}
		}
	}
	p, err := builder.Finish(n.joinOutputs(model.Outputs), n.ports(model.Outputs)...)
	if err == nil {
		p, err = fuse(p)
	}
	if err != nil { // such as a mask of infinities
		return &UnsupportedError{Reason: err.Error()}
	}
	if n.disputed != nil {
		model.Disputed = p
		return n.disputed
	}
	model.Plan, model.Misread, model.Widened = p, n.misread, n.widened
	return nil
}

func (n *node) results() []*tensor {
	operator := operators[n.OpType]
	switch {
	case !standard(n.Domain):
		n.unsupported("operators of the domain %q are not supported", n.Domain)
	case n.OpType == "Split":
		return split(n)
	case operator == nil:
		n.unsupported("this operator is not supported")
	}
	return []*tensor{n.traced(operator)}
}

func (n *node) lower() {
	var results []*tensor
	if slices.ContainsFunc(n.Input, n.isVariable) {
		results = n.results()
	} else {
		results = n.fold()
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
	for i, output := range outputs {
		t := n.computed(n.lookUp(output.Name))
		n.require(t.variable(), "output %q does not depend on the image", output.Name)
		outputs[i].Dims = t.stored()
		parts = append(parts, t.reshaped(n.batch, len(t.places)))
	}
	joined := n.join(parts, 1)
	value := n.arrange(joined.value, joined.places, vector(len(joined.places)))
	if value == n.pixels {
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
