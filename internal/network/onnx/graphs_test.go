package onnx

import (
	"math"
	"slices"
	"strings"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
	"google.golang.org/protobuf/proto"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

// chain is a model in which each node reads the one before it. Its input is "x".
type chain struct {
	*pb.ModelProto
	last string
}

// newChain takes the input's dimensions, with 0 for a free one.
func newChain(dims ...int64) *chain {
	shape := &pb.TensorShapeProto{}
	for _, dim := range dims {
		shape.Dim = append(shape.Dim, &pb.TensorShapeProto_Dimension{Value: &pb.TensorShapeProto_Dimension_DimValue{DimValue: dim}})
	}
	kind := &pb.TypeProto_Tensor{ElemType: int32(pb.TensorProto_FLOAT), Shape: shape}
	input := &pb.ValueInfoProto{Name: "x", Type: &pb.TypeProto{Value: &pb.TypeProto_TensorType{TensorType: kind}}}
	return &chain{last: "x", ModelProto: &pb.ModelProto{
		OpsetImport:   []*pb.OperatorSetIdProto{{Version: 18}},
		Graph:         &pb.GraphProto{Input: []*pb.ValueInfoProto{input}},
		MetadataProps: []*pb.StringStringEntryProto{{Key: "sigma", Value: "0.25"}},
	}}
}

// then adds a node, whose further arguments are attributes, constants and names.
func (c *chain) then(op string, arguments ...any) *chain {
	n := &pb.NodeProto{OpType: op, Input: []string{c.last}}
	c.last += "'"
	n.Output = []string{c.last}
	for i, argument := range arguments {
		switch argument := argument.(type) {
		case *pb.AttributeProto:
			n.Attribute = append(n.Attribute, argument)
		case *pb.TensorProto:
			argument.Name = c.last + strings.Repeat("w", i+1)
			c.Graph.Initializer, n.Input = append(c.Graph.Initializer, argument), append(n.Input, argument.Name)
		case string:
			n.Input = append(n.Input, argument)
		}
	}
	c.Graph.Node = append(c.Graph.Node, n)
	return c
}

func (c *chain) opset(version int64) *chain {
	c.OpsetImport[0].Version = version
	return c
}

func (c *chain) backwards() *chain {
	slices.Reverse(c.Graph.Node)
	return c
}

func (c *chain) load(t *testing.T, image plan.Shape) (*Model, error) {
	c.Graph.Output = []*pb.ValueInfoProto{{Name: c.last}}
	data, err := proto.Marshal(c.ModelProto)
	check(t, err)
	f, err := parse(data, "")
	if err != nil {
		return nil, err
	}
	return f.model(image)
}

func attribute(name string, values ...int64) *pb.AttributeProto {
	return &pb.AttributeProto{Name: name, I: values[0], Ints: values}
}

func list(values ...int64) *pb.TensorProto {
	return &pb.TensorProto{DataType: int32(pb.TensorProto_INT64), Dims: []int64{int64(len(values))}, Int64Data: values}
}

func filled(value float64, dims ...int64) *pb.TensorProto {
	data := slices.Repeat([]float32{float32(value)}, size(integers(dims)))
	return &pb.TensorProto{DataType: int32(pb.TensorProto_FLOAT), Dims: dims, FloatData: data}
}

var tinyImage = plan.Shape{H: 2, W: 3, C: 1}

var oneToSix = []float64{1, 2, 3, 4, 5, 6}

func tiny() *chain { return newChain(0, 1, 2, 3) }

// The image is 1 2 3 over 4 5 6.
func TestOperatorsOnAWorkedExample(t *testing.T) {
	window, lower := attribute("kernel_shape", 2, 2), &pb.AttributeProto{Name: "auto_pad", S: []byte("SAME_LOWER")}
	oneHalf := &pb.TensorProto{DataType: int32(pb.TensorProto_FLOAT16), Int32Data: []int32{0x3800}}
	for name, c := range map[string]struct {
		model *chain
		want  []float64
	}{
		"no work":        {newChain(0, 6).then("Identity"), []float64{1, 2, 3, 4, 5, 6}},
		"flat with ones": {newChain(0, 1, 6, 1, 1).then("Neg"), []float64{-1, -2, -3, -4, -5, -6}},
		"gemm of rows":   {tiny().opset(29).then("Gemm", filled(1, 2, 1), filled(1), attribute("transA", 1)), []float64{6, 8, 10}},
		"out of order":   {tiny().then("Neg").then("Add", filled(1)).backwards(), []float64{0, -1, -2, -3, -4, -5}},
		"half weights":   {tiny().then("Cast", attribute("to", 10)).then("Mul", oneHalf), []float64{0.5, 1, 1.5, 2, 2.5, 3}},
		"free sizes":     {newChain(0, 0, 0, 0).then("Transpose", attribute("perm", 0, 1, 3, 2)), []float64{1, 4, 2, 5, 3, 6}},
		"no channels":    {newChain(4, 2, 3).then("ReduceMean", list(1)), []float64{2.5, 3.5, 4.5}},
		"same lower":     {tiny().then("Conv", filled(1, 1, 1, 2, 2), lower), []float64{1, 3, 5, 5, 12, 16}},
		"ceil mode":      {tiny().then("AveragePool", window, attribute("strides", 2, 2), attribute("ceil_mode", 1)), []float64{3, 4.5}},
		"backwards":      {tiny().then("Slice", list(-1), list(math.MinInt64), list(3), list(-2)), []float64{3, 1, 6, 4}},
		"crop then pad":  {tiny().then("Pad", list(0, 0, -1, 0, 0, 0, 0, -1)).then("Pad", list(0, 0, 0, 0, 0, 0, 0, 1)), []float64{4, 5, 0}},
		"pad then add":   {tiny().then("Pad", list(0, 0, -1, 1, 0, 0, 0, 0)).then("Add", filled(1)), []float64{1, 5, 6, 7}},
		"read twice":     {tiny().then("Mul", filled(2)).then("Neg").then("Relu").then("Sub", "x'"), []float64{-2, -4, -6, -8, -10, -12}},
		"scaled sum":     {tiny().then("Mul", filled(2)).then("Add", "x").then("Mul", filled(2)), []float64{6, 12, 18, 24, 30, 36}},
		"doubled":        {tiny().then("Max", filled(3)).then("Add", "x'"), []float64{6, 6, 6, 8, 10, 12}},
	} {
		model, err := c.model.load(t, tinyImage)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := reference.Forward(model.Plan, oneToSix); reference.Distance(got, c.want) > 1e-7 {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAmbiguousLayout(t *testing.T) {
	for want, c := range map[bool]*chain{true: newChain(0, 3, 3, 3), false: newChain(0, 3, 3, 3).then("Transpose", attribute("perm", 0, 3, 1, 2))} {
		model, err := c.then("GlobalAveragePool").load(t, plan.Shape{H: 3, W: 3, C: 3})
		if err != nil || model.Input.ChannelsFirst != want {
			t.Errorf("got %+v and %v, want channels first: %t", model, err, want)
		}
	}
	model, err := newChain(0, 27).then("Relu").load(t, plan.Shape{H: 3, W: 3, C: 3})
	expectError(t, model, err, false, "order of the channels")
}

func TestMixingSamplesIsNeverLowered(t *testing.T) {
	for _, batch := range []int64{0, 2} {
		image := func() *chain { return newChain(batch, 1, 2, 3) }
		for _, c := range []*chain{
			image().then("Slice", list(-1), list(math.MinInt64), list(0), list(-1)),
			image().then("Slice", list(0), list(1)),
			image().then("Pad", list(1, 0, 0, 0, -1, 0, 0, 0)),
			image().then("Gather", list(1, 0)),
			image().then("Concat", "x", attribute("axis", 0)),
			image().then("ReduceMax"),
			image().then("Tile", list(2, 1, 1, 1)),
			image().then("LayerNormalization", filled(1), attribute("axis", 0)),
			image().then("Flatten").then("Softmax", attribute("axis", 0)),
			image().then("Flatten").then("Gemm", filled(1, 2, 6), attribute("transA", 1)),
			image().then("Add", filled(1, 2, 1, 1, 1)),
			image().then("ReduceMean", list(1, 2, 3), attribute("keepdims", 0)).then("Add", "x"),
		} {
			model, err := c.load(t, tinyImage)
			expectError(t, model, err, true, "may mix the samples")
		}
	}
}

func TestAMovedBatchIsABatchOfOne(t *testing.T) {
	for _, move := range []func(*chain) *chain{
		func(c *chain) *chain { return c.then("Reshape", list(1, -1)) },
		func(c *chain) *chain { return c.then("Reshape", list(-1, 3)).then("Relu") },
		func(c *chain) *chain { return c.then("Flatten", attribute("axis", 0)) },
		func(c *chain) *chain { return c.then("Transpose", attribute("perm", 2, 1, 0, 3)) },
	} {
		for _, batch := range []int64{0, 1} {
			model, err := move(newChain(batch, 1, 2, 3)).load(t, tinyImage)
			check(t, err)
			if got := reference.Forward(model.Plan, oneToSix); !slices.Equal(got, oneToSix) {
				t.Errorf("got %v", got)
			}
		}
		model, err := move(newChain(2, 1, 2, 3)).load(t, tinyImage)
		expectError(t, model, err, true, "a free batch, or a batch of 1")
	}
}

func TestOnlyTheWholeOfAnActivationIsRecognised(t *testing.T) {
	gated := func(factor float64) *chain {
		return tiny().then("Mul", filled(factor)).then("Sigmoid").then("Mul", "x")
	}
	for c, want := range map[*chain]plan.ActivationKind{
		gated(1): plan.SiLU, gated(1.001): plan.Identity,
		tiny().then("Min", filled(1000)).then("Sigmoid").then("Mul", "x'"): plan.SiLU,
		tiny().then("Sigmoid").then("Mul", "x").then("Min", filled(1000)):  plan.Clip,
	} {
		model, err := c.load(t, tinyImage)
		check(t, err)
		last := model.Plan.Steps[len(model.Plan.Steps)-2] // before the flattening
		if last.Activation.Kind != want {
			t.Errorf("%s ends in %v, not %v", stepsOf(model.Plan), last.Activation.Kind, want)
		}
	}
}

func TestEndingsBehindOtherOperators(t *testing.T) {
	flat := func() *chain { return tiny().then("Flatten") }
	for c, want := range map[*chain]plan.Ending{
		flat().then("Softmax").then("Identity"):                                 plan.SoftmaxEnding,
		flat().then("Softmax").then("Cast", attribute("to", 1)):                 plan.ProbabilityEnding,
		flat().then("Sigmoid").then("Concat", "x''", attribute("axis", 1)):      plan.ProbabilityEnding,
		flat().then("Softmax").then("Gather", list(2, 0), attribute("axis", 1)): plan.ProbabilityEnding,
		flat().then("LogSoftmax").then("Exp"):                                   plan.ProbabilityEnding,
		flat().then("Sigmoid").then("Concat", "x'", attribute("axis", 1)):       "",
		flat().then("Sigmoid").then("Mul", filled(5)):                           "",
	} {
		if model, err := c.load(t, tinyImage); model == nil || model.Outputs[0].Ending() != want {
			t.Errorf("%v: got %+v and %v, want the ending %q", c.Graph.Node, model, err, want)
		}
	}
}

// Two columns are left unread here, which is the fewest that count as disputed.
func TestSamePaddingWithALongStride(t *testing.T) {
	same := &pb.AttributeProto{Name: "auto_pad", S: []byte("SAME_UPPER")}
	model, err := tiny().then("Conv", filled(1, 1, 1, 1, 1), same, attribute("strides", 1, 3)).load(t, tinyImage)
	expectError(t, model, err, true, "SAME padding")
	if got := reference.Forward(model.Disputed, oneToSix); !slices.Equal(got, []float64{1, 4}) {
		t.Errorf("the standard's plan gives %v", got)
	}
}

func TestUnsupportedModelsKeepTheirMetadata(t *testing.T) {
	for want, c := range map[string]*chain{
		`node "x''" (Erf): this operator`: tiny().then("Relu").then("Erf"),
		"only as the last operator":       tiny().then("Flatten").then("LogSoftmax").then("Neg"),
		"over the whole of that output":   tiny().then("Softmax"),
		"both of its inputs":              tiny().then("Neg").then("Max", "x"),
		"(Erf): this operator":            tiny().then("Erf").then("Mul", "x").then("Flatten"),
		"NaN or infinite":                 tiny().then("Gelu").then("Add", filled(math.Inf(-1))),
		"pad with zeros":                  tiny().then("Pad", list(0, 0, 0, 1, 0, 0, 0, 1), filled(1)),
		"too large for the size":          tiny().then("Pad", list(0, 0, 0, 0, 0, 0, 9000, 9000)),
		"opset 6":                         tiny().opset(6).then("Relu"),
	} {
		model, err := c.load(t, tinyImage)
		if expectError(t, model, err, true, want); model != nil && model.Metadata["sigma"] != "0.25" {
			t.Errorf("got the metadata %v", model.Metadata)
		}
	}
}

func TestMalformedModelsNameTheNode(t *testing.T) {
	one := func() *pb.TensorProto { return filled(1, 1) }
	vast := filled(1, 1)
	vast.Dims = []int64{1 << 40, 1 << 40}
	for want, c := range map[string]*chain{
		`node "x'" (Conv): its bias has 3 values for 2`:  tiny().then("Conv", filled(1, 2, 1, 1, 1), filled(0, 3)),
		`node "x''" (Gemm): its bias has 3 values for 2`: tiny().then("Flatten").then("Gemm", filled(1, 6, 2), filled(0, 3)),
		"weights take 7 values, and its input has 6":     tiny().then("Flatten").then("MatMul", filled(1, 7, 2)),
		"do not fit an input of 1 channels":              tiny().then("Conv", filled(1, 2, 3, 1, 1)),
		"window of 3×3 does not fit":                     tiny().then("Conv", filled(1, 1, 1, 3, 3)),
		"strides [0 1]":                                  tiny().then("Conv", filled(1, 1, 1, 1, 1), attribute("strides", 0, 1)),
		"training mode":                                  tiny().then("BatchNormalization", one(), one(), one(), one(), attribute("training_mode", 1)),
		"the variance -1":                                tiny().then("BatchNormalization", one(), one(), one(), filled(-1, 1)),
		"dropout is switched on":                         tiny().then("Dropout", "", filled(1)),
		"holds NaN":                                      tiny().then("Erf").then("Add", filled(math.NaN())),
		`"y" is read before`:                             tiny().then("Add", "y"),
		"do not fill":                                    tiny().then("Add", vast),
		"passes the limit":                               tiny().then("Pad", list(0, 0, 0, 0, 0, 0, 1<<20, 1<<20)),
		"does not depend on the image":                   tiny().then("Shape"),
	} {
		model, err := c.load(t, tinyImage)
		expectError(t, model, err, false, want)
	}
}
