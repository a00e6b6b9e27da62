package onnx

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

// piece is an elementwise node. Its second operand is a number, the graph's input "x", or nil.
type piece struct {
	op      string
	operand any
}

// spellings are activations as exporters write them.
var spellings = map[plan.ActivationKind][][]piece{
	plan.SiLU: {
		{{"Sigmoid", nil}, {"Mul", "x"}},
		{{"Neg", nil}, {"Exp", nil}, {"Add", 1.0}, {"Reciprocal", nil}, {"Mul", "x"}},
		{{"Mul", 0.5}, {"Tanh", nil}, {"Add", 1.0}, {"Mul", "x"}, {"Div", 2.0}},
	},
	plan.GELU: {
		{{"Div", math.Sqrt2}, {"Erf", nil}, {"Add", 1.0}, {"Mul", "x"}, {"Mul", 0.5}},
		{{"Mul", -math.Sqrt2 / 2}, {"Erf", nil}, {"Neg", nil}, {"Mul", "x"}, {"Add", "x"}, {"Mul", 0.5}},
	},
	plan.TanhGELU: {
		{{"Pow", 3.0}, {"Mul", 0.044715}, {"Add", "x"}, {"Mul", 0.7978846}, {"Tanh", nil}, {"Add", 1.0}, {"Mul", 0.5}, {"Mul", "x"}},
	},
	plan.HardSwish: {
		{{"Add", 3.0}, {"Relu", nil}, {"Min", 6.0}, {"Mul", "x"}, {"Div", 6.0}},
		{{"Div", 6.0}, {"Add", 0.5}, {"Min", 1.0}, {"Max", 0.0}, {"Mul", "x"}},
	},
}

// lowerPieces compares a plan with its pieces' own arithmetic, all over [−8, 8]. It is nil
// for a graph that is left to ONNX Runtime.
func lowerPieces(t *testing.T, pieces []piece) *Model {
	const count = 641
	xs := make([]float64, count)
	for i := range xs {
		xs[i] = float64(i)/40 - 8
	}
	c, want := newChain(0, count), slices.Clone(xs)
	for _, p := range pieces {
		ys := xs
		switch operand := p.operand.(type) {
		case nil:
			c.then(p.op)
		case string:
			c.then(p.op, operand)
		case float64:
			c.then(p.op, filled(operand))
			ys = slices.Repeat([]float64{float64(float32(operand))}, count)
		}
		for i, x := range want {
			if kind, ok := plainActivations[p.op]; ok {
				want[i] = plan.Activation{Kind: kind}.At(x)
			} else if p.operand == nil {
				want[i] = unary[p.op](x)
			} else {
				want[i] = binaries[p.op](x, ys[i])
			}
		}
	}
	model, err := c.then("Mul", filled(1, count)).load(t, plan.Shape{H: 1, W: count, C: 1})
	if err != nil {
		return nil
	}
	for i, got := range reference.Forward(model.Plan, xs) {
		// Near a pole, rounding is no guide.
		if math.Abs(want[i]) < 100 && !(math.Abs(got-want[i]) <= 2e-5*max(1, want[i]*want[i])) {
			t.Fatalf("%v became %s, which at %g gives %g, not %g", pieces, stepsOf(model.Plan), xs[i], got, want[i])
		}
	}
	return model
}

func TestEverySpellingOfAnActivationIsOneStep(t *testing.T) {
	for kind, all := range spellings {
		for _, pieces := range all {
			if model := lowerPieces(t, pieces); model == nil || model.Plan.Steps[0].Activation.Kind != kind || model.Misread {
				t.Errorf("%v is not seen as %v", pieces, kind)
			}
		}
	}
	rounded := []piece{{"Div", 1.414}, {"Erf", nil}, {"Add", 1.0}, {"Mul", "x"}}
	if lowerPieces(t, rounded) == nil {
		t.Error("a GELU with rounded constants is not native")
	}
}

func TestAClipJustAboveAnActivationsMinimumIsKept(t *testing.T) {
	for kind, floor := range map[plan.ActivationKind]float64{plan.SiLU: -0.27, plan.GELU: -0.165, plan.TanhGELU: -0.165, plan.HardSwish: -0.37} {
		for _, floor := range []float64{floor, floor - 0.02, floor + 0.02} {
			model := lowerPieces(t, append(slices.Clone(spellings[kind][0]), piece{"Max", floor}))
			if band := droppedFloors[kind]; model.Misread != (float64(band[0]) < floor && floor < float64(band[1])) {
				t.Errorf("%v clipped at %g: Misread is %t", kind, floor, model.Misread)
			}
		}
	}
}

func TestNearlyAnActivationIsNeverTakenForOne(t *testing.T) {
	random, native := rand.New(rand.NewPCG(1, 1)), 0
	const trials = 1500
	for range trials {
		pieces := slices.Clone(oneOf(random, spellings[oneOf(random, []plan.ActivationKind{plan.SiLU, plan.GELU, plan.TanhGELU, plan.HardSwish})]))
		for range 1 + random.IntN(2) {
			at := random.IntN(len(pieces))
			if number, ok := pieces[at].operand.(float64); ok && random.IntN(2) == 0 {
				pieces[at].operand = number * oneOf(random, []float64{1.001, 0.9, -1, 2})
				continue
			}
			pieces = slices.Insert(pieces, at+random.IntN(2), oneOf(random, []piece{
				{"Max", -0.4 * random.Float64()}, {"Max", -7 * random.Float64()}, {"Min", 7 * random.Float64()}, {"Relu", nil}, {"Neg", nil},
				{"Add", 1e-3}, {"Mul", 1.001}, {"Mul", "x"}, {"Sub", "x"}, {"Pow", 2.0}, {"Tanh", nil},
			}))
		}
		if lowerPieces(t, pieces) != nil {
			native++
		}
	}
	if native < trials/2 {
		t.Errorf("only %d graphs of %d were lowered", native, trials)
	}
}

func TestAUniformConstantStillBroadcasts(t *testing.T) {
	for _, op := range []string{"Pow", "Add", "Mul", "Div", "Max", "Min"} {
		model, err := tiny().then(op, filled(2, 4, 1, 1)).then("ReduceSum", list(1, 2, 3)).load(t, tinyImage)
		check(t, err)
		want := 0.0
		for _, x := range oneToSix {
			want += 4 * binaries[op](x, 2)
		}
		if got := reference.Forward(model.Plan, oneToSix); reference.Distance(got, []float64{want}) > 1e-6 || model.Misread != (op == "Pow") {
			t.Errorf("%s: got %v, want %g; Misread is %t", op, got, want, model.Misread)
		}
	}
}

func TestOnlyAMaskOfFloatsIsAddedToAttention(t *testing.T) {
	numbers := func(values ...float32) *pb.TensorProto {
		return &pb.TensorProto{Name: fmt.Sprint(values), DataType: int32(pb.TensorProto_FLOAT), Dims: []int64{2}, FloatData: values}
	}
	compared := tiny().opset(23).then("Attention", "x", "x", "mask")
	compared.Graph.Initializer = append(compared.Graph.Initializer, numbers(0, 2), numbers(1, 1))
	compared.Graph.Node = append(compared.Graph.Node, &pb.NodeProto{OpType: "Greater", Input: []string{"[0 2]", "[1 1]"}, Output: []string{"mask"}})
	for _, c := range []*chain{tiny().opset(23).then("Attention", "x", "x", list(1, 3)), compared} {
		model, err := c.load(t, tinyImage)
		expectError(t, model, err, true, "must be of floats")
	}
	_, err := tiny().opset(23).then("Attention", "x", "x", list(1, 1)).load(t, tinyImage)
	check(t, err)
}

func TestAScalarIsNeverTakenForAList(t *testing.T) {
	model, err := newChain(1, 6).then("ReduceMax", attribute("keepdims", 0)).then("Unsqueeze", list(0)).load(t, tinyImage)
	expectError(t, model, err, true, "may be a scalar")
}
