package onnx

import (
	"errors"
	"math"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

// fromConstant begins a chain at a constant "w" of these values, rather than at the image.
func fromConstant(values []float32, dims ...int64) *chain {
	c := tiny()
	c.Graph.Initializer, c.last = []*pb.TensorProto{{Name: "w", DataType: int32(pb.TensorProto_FLOAT), Dims: dims, FloatData: values}}, "w"
	return c
}

func TestWeightsThatAreComputedAreFolded(t *testing.T) {
	rows := func() *chain { return fromConstant([]float32{0, 3, 4, 2, 1, 2}, 2, 3) }
	indices := list(1, 0, 0, 2, 0, 1)
	indices.Dims = []int64{3, 2}
	spread, training := math.Sqrt(26.0/9), attribute("training_mode", 1)
	for name, c := range map[string]struct {
		weights *chain
		want    []float64
	}{
		"normalised": {rows().then("ReduceL2", list(1)).then("Reciprocal").then("Mul", "w"), []float64{0, 0.6, 0.8, 2.0 / 3, 1.0 / 3, 2.0 / 3}},
		"standardised": {
			rows().then("Reshape", list(1, 2, 3)).then("BatchNormalization", filled(1, 2), filled(0, 2), filled(0, 2), filled(1, 2), training),
			[]float64{-7 / spread / 3, 2 / spread / 3, 5 / spread / 3, math.Sqrt2 / 2, -math.Sqrt2, math.Sqrt2 / 2},
		},
		"multiplied":  {rows().then("MatMul", filled(1, 3, 3)), []float64{7, 7, 7, 5, 5, 5}},
		"to a scalar": {rows().then("ReduceSum", attribute("keepdims", 0)).then("Unsqueeze", list(0)).then("Tile", list(3)), []float64{12, 12, 12, 12, 12, 12}},
		"as integers": {rows().then("Cast", attribute("to", 7)).then("ReduceMean", list(1)).then("Cast", attribute("to", 1)), []float64{2, 2, 2, 1, 1, 1}},
		"looked up":   {rows().then("GatherND", indices), []float64{2, 4, 3, 2, 4, 3}},
		"summed up":   {rows().then("CumSum", list(1)), []float64{0, 3, 7, 2, 3, 5}},
	} {
		model, err := c.weights.then("Mul", "x").load(t, tinyImage)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := reference.Forward(model.Plan, []float64{1, 1, 1, 1, 1, 1}); reference.Distance(got, c.want) > 1e-4 || len(model.Plan.Steps) > 2 {
			t.Errorf("%s: %s gives %v, want %v", name, stepsOf(model.Plan), got, c.want)
		}
	}
}

func TestOnlyConstantsGoToTheEvaluator(t *testing.T) {
	for op, want := range map[string]int{"Atan": 1, "RandomUniformLike": 0} {
		c, calls := fromConstant([]float32{1}, 1).then(op).then("Mul", "x"), 0
		c.Graph.Output = []*pb.ValueInfoProto{{Name: c.last}}
		model, err := (&file{proto: c.ModelProto, evaluate: func([]byte, []string) ([]Constant, error) {
			calls++
			return []Constant{{Dims: []int{1}, Data: []float64{2}}}, nil
		}}).model(tinyImage)
		if calls != want || (err == nil) != (want == 1) || err == nil && reference.Forward(model.Plan, oneToSix)[5] != 12 {
			t.Errorf("%s: got %v after %d calls", op, err, calls)
		}
	}
}

func TestACycleOfUnknownOperatorsIsRefused(t *testing.T) {
	c := fromConstant([]float32{1}, 1).then("Xor", "w'").then("Mul", "x")
	c.Graph.Output = []*pb.ValueInfoProto{{Name: c.last}}
	model, err := (&file{proto: c.ModelProto, sha256: "any", evaluate: func([]byte, []string) ([]Constant, error) { return nil, errors.New("a cycle") }}).model(tinyImage)
	expectError(t, model, err, true, "Xor")
}

func TestSoftplusMishAndSlopesByChannel(t *testing.T) {
	soft := plan.Activation{Kind: plan.Softplus}.At
	guarded := func(threshold float64) *chain {
		c := tiny().then("Mul", filled(2)).then("Softplus").then("Div", filled(2))
		result := c.last
		c.then("Greater", filled(threshold)).then("Where", "x", result).Graph.Node[3].Input[0] = "x'"
		return c
	}
	slopes := filled(0, 2, 1)
	slopes.FloatData = []float32{-0.5, 3}
	image := []float64{-1, 2, -30, -4, 15, -0.5}
	for c, want := range map[*chain]func(i int, x float64) float64{
		tiny().then("Softplus"):      func(_ int, x float64) float64 { return math.Log(1 + math.Exp(x)) },
		guarded(20):                  func(_ int, x float64) float64 { return soft(2*x) / 2 },
		tiny().then("Mish"):          func(_ int, x float64) float64 { return x * math.Tanh(soft(x)) },
		tiny().then("PRelu", slopes): func(i int, x float64) float64 { return max(x, 0) + []float64{-0.5, 3}[i/3]*min(x, 0) },
	} {
		model, err := c.load(t, tinyImage)
		check(t, err)
		for i, got := range reference.Forward(model.Plan, image) {
			if !(math.Abs(got-want(i, image[i])) <= 1e-9) {
				t.Errorf("%v: got %g at %g", c.Graph.Node, got, image[i])
			}
		}
	}
	model, err := guarded(2).load(t, tinyImage)
	expectError(t, model, err, true, "Greater")
}
