package ort

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
	"google.golang.org/protobuf/proto"

	"colep/internal/device/reference"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

// randomGraph is a chain of nodes with random attributes and operands. Many are invalid.
type randomGraph struct {
	*rand.Rand
	*pb.GraphProto
	last string
	dims []int // of last
}

func pick[T any](g *randomGraph, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *randomGraph) between(low, high, count int) (list []int64) {
	for range count {
		list = append(list, int64(low+g.IntN(high-low+1)))
	}
	return list
}

func (g *randomGraph) axis() int64 { return g.between(-len(g.dims), len(g.dims)-1, 1)[0] }

func (g *randomGraph) constant(t *pb.TensorProto) string {
	t.Name, g.Initializer = fmt.Sprint("c", len(g.Initializer)), append(g.Initializer, t)
	return t.Name
}

func (g *randomGraph) list(values ...int64) string {
	return g.constant(&pb.TensorProto{DataType: int32(pb.TensorProto_INT64), Dims: []int64{int64(len(values))}, Int64Data: values})
}

// floats repeats the values, or draws them if there are none.
func (g *randomGraph) floats(dims []int, values ...float32) string {
	t, count := &pb.TensorProto{DataType: int32(pb.TensorProto_FLOAT)}, 1
	for _, dim := range dims {
		t.Dims, count = append(t.Dims, int64(dim)), count*dim
	}
	for i := range count {
		if t.FloatData = append(t.FloatData, float32(g.NormFloat64())); values != nil {
			t.FloatData[i] = values[i%len(values)]
		}
	}
	return g.constant(t)
}

// spread are dimensions that broadcast with the last tensor's, in either direction.
func (g *randomGraph) spread() []int {
	dims := slices.Clone(g.dims[g.IntN(len(g.dims)+1):])
	for i, dim := range dims {
		if dims[i] = pick(g, 1, dim); dim == 1 && len(dims)-i < len(g.dims) {
			dims[i] = pick(g, 1, 2)
		}
	}
	return dims
}

// with has a node's attributes. Each is left out a third of the time, unless its name ends in "!".
type with map[string]any

func (g *randomGraph) then(op string, attributes with, operands ...string) {
	n := &pb.NodeProto{OpType: op, Input: append([]string{g.last}, operands...), Output: []string{g.last + "'"}}
	for n.Input[len(n.Input)-1] == "" { // ONNX Runtime crashes on some of these
		n.Input = n.Input[:len(n.Input)-1]
	}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		a := &pb.AttributeProto{Name: strings.TrimSuffix(name, "!")}
		switch value := attributes[name].(type) {
		case int:
			a.Type, a.I = pb.AttributeProto_INT, int64(value)
		case int64:
			a.Type, a.I = pb.AttributeProto_INT, value
		case []int64:
			a.Type, a.Ints = pb.AttributeProto_INTS, value
		case float64:
			a.Type, a.F = pb.AttributeProto_FLOAT, float32(value)
		case string:
			a.Type, a.S = pb.AttributeProto_STRING, []byte(value)
		}
		if a.Name != name || g.IntN(3) > 0 {
			n.Attribute = append(n.Attribute, a)
		}
	}
	g.Node, g.last = append(g.Node, n), n.Output[0]
}

func (g *randomGraph) addNode() {
	rank, flag := len(g.dims), func() int { return g.IntN(2) }
	spatial, channels, width := max(1, rank-2), g.dims[min(1, rank-1)], g.dims[rank-1]
	window := with{"strides": g.between(1, 3, spatial), "pads": g.between(0, 1, 2*spatial)}
	if flag() == 0 {
		window = with{"strides": window["strides"], "auto_pad": pick(g, "SAME_UPPER", "SAME_LOWER", "VALID")}
	}
	kernel := []int{pick(g, 1, 2, 3), pick(g, 1, 2, 3)}[:min(2, spatial)]
	switch g.IntN(22) {
	case 0:
		g.then(pick(g, "Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"), nil, pick(g, g.floats(g.spread()), g.floats(g.spread(), 0.3), g.last))
		if n := g.Node[len(g.Node)-1]; flag() == 0 && n.OpType != "Div" {
			slices.Reverse(n.Input)
		}
	case 1:
		g.then("Pow", nil, g.floats(g.spread(), pick[float32](g, 1, 2, 3)))
	case 2:
		g.then(pick(g, "LeakyRelu", "Elu", "Selu", "HardSigmoid"), with{"alpha": pick(g, -0.5, 0, 0.3, 2)})
	case 3:
		g.then(pick(g, "Softplus", "Mish", "HardSwish", "Gelu", "Relu", "Tanh", "Neg", "Sign", "Atan", "Round"), nil)
	case 4:
		g.then("Clip", nil, pick(g, "", g.floats(nil)), pick(g, "", g.floats(nil)))
	case 5:
		groups := pick(g, 1, channels)
		window["group!"], window["dilations"] = groups, g.between(1, 2, spatial)
		g.then("Conv", window, g.floats(append([]int{2 * groups, channels / groups}, kernel...)), pick(g, "", g.floats([]int{2 * groups})))
	case 6:
		if window["dilations"] = g.between(1, 2, spatial); flag() == 0 {
			delete(window, "strides")
			window["strides!"], window["output_padding"] = g.between(2, 3, spatial), g.between(0, 1, spatial)
		}
		g.then("ConvTranspose", window, g.floats(append([]int{channels, 2}, kernel...)), g.floats([]int{2}))
	case 7, 8:
		op := pick(g, "MaxPool", "AveragePool")
		if window["kernel_shape!"], window["ceil_mode"] = g.between(1, 3, spatial), flag(); op == "AveragePool" {
			// ONNX Runtime miscounts padding that differs from side to side.
			delete(window, "auto_pad")
			window["count_include_pad"], window["pads"] = flag(), slices.Repeat(g.between(0, 1, 1), 2*spatial)
		}
		g.then(op, window)
	case 9:
		g.then(pick(g, "ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "ReduceMin"), with{"keepdims": flag(), "noop_with_empty_axes": flag()},
			g.list([]int64{g.axis(), g.axis()}[:g.IntN(3)]...))
	case 10:
		g.then("Softmax", with{"axis": g.axis()})
	case 11:
		g.then("LayerNormalization", with{"axis": g.axis(), "epsilon!": 0.1}, g.floats(g.spread()), pick(g, "", g.floats(g.spread())))
	case 12:
		operands := []string{g.floats([]int{channels}), g.floats([]int{channels})}
		if flag() == 0 {
			g.then("InstanceNormalization", with{"epsilon!": 0.1}, operands...)
		} else {
			g.then("GroupNormalization", with{"epsilon!": 0.1, "num_groups!": pick(g, 1, 2, channels)}, operands...)
		}
	case 13:
		var order []int64
		for _, axis := range g.Perm(rank) {
			order = append(order, int64(axis))
		}
		g.then("Transpose", with{"perm": order})
	case 14:
		g.then("Slice", nil, g.list(g.between(-7, 7, 1)...), g.list(pick(g, g.between(-7, 7, 1)[0], math.MaxInt64, math.MinInt64)), g.list(g.axis()), g.list(pick[int64](g, 1, 2, -1, -2)))
	case 15:
		// Outside these ranges, ONNX Runtime reads memory that is not the tensor's.
		mode, axis := pick(g, "constant", "edge", "reflect", "wrap"), g.IntN(rank)
		pads := g.between(0, min(2, g.dims[axis]-1), 2)
		if mode == "constant" {
			pads = g.between(-min(1, g.dims[axis]/3), 2, 2)
		}
		g.then("Pad", with{"mode!": mode}, g.list(pads...), pick(g, "", g.floats(nil, 0), g.floats(nil, 1)), g.list(int64(axis)))
	case 16:
		pick(g,
			func() { g.then("Gather", with{"axis": g.axis()}, g.list(g.between(-2, 1, 3)...)) },
			func() { g.then("Concat", with{"axis!": g.axis()}, pick(g, g.last, g.floats(g.dims))) },
			func() { g.then("Tile", nil, g.list(g.between(1, 2, rank)...)) },
			func() { g.then("Expand", nil, g.list(g.between(1, 2, g.IntN(6))...)) },
			func() { g.then("GatherND", nil, g.list(g.between(-1, 0, 1+flag())...)) },
			func() { g.then("CumSum", with{"reverse": flag()}, g.list(g.axis())) },
			func() { g.then("Trilu", with{"upper": flag()}) },
		)()
	case 17:
		pick(g,
			func() { g.then("Flatten", with{"axis": g.axis()}) },
			func() { g.then("Unsqueeze", nil, g.list(g.axis())) },
			func() { g.then("Squeeze", nil, g.list(g.axis())) },
			func() { g.then("Reshape", nil, g.list(0, -1, int64(width))) },
			func() { g.then("DepthToSpace", with{"blocksize!": 2, "mode": "CRD"}) },
			func() { g.then("SpaceToDepth", with{"blocksize!": 2}) },
		)()
	case 18:
		g.then("MatMul", nil, pick(g, g.floats([]int{width, 3}), g.floats([]int{1, width, 2}), g.last))
	case 19:
		g.then("Flatten", with{"axis!": -1})
		g.then("Gemm", with{"alpha": 0.5, "beta": 2.0, "transB": flag()}, g.floats([]int{width, width}), g.floats(pick(g, nil, []int{width}, []int{1, width})))
	case 20:
		scales := []float32{1, 1, pick[float32](g, 0.5, 1, 1.1, 1.5, 2), pick[float32](g, 0.7, 1, 1.1, 3)}
		g.then("Resize", with{
			"mode": pick(g, "nearest", "linear", "cubic"), "nearest_mode": pick(g, "floor", "ceil", "round_prefer_ceil"), "antialias": flag(), "exclude_outside": flag(),
			"coordinate_transformation_mode": pick(g, "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn"),
		}, "", g.floats([]int{rank}, scales...))
	case 21:
		g.then("Attention", with{"scale": 0.3}, g.last, g.last, pick(g, "", g.floats(slices.Repeat([]int{g.dims[max(0, rank-2)]}, 2))))
	}
}

// write ends the graph. A chain that began with a constant is multiplied by the input's mean.
func (g *randomGraph) write(t *testing.T, path string, batch int64) {
	floats := func(name string, dims ...int64) []*pb.ValueInfoProto {
		kind := &pb.TypeProto_Tensor{ElemType: int32(pb.TensorProto_FLOAT)}
		for _, dim := range dims {
			size := &pb.TensorShapeProto_Dimension{}
			if dim > 0 {
				size.Value = &pb.TensorShapeProto_Dimension_DimValue{DimValue: dim}
			}
			kind.Shape = &pb.TensorShapeProto{Dim: append(kind.GetShape().GetDim(), size)}
		}
		return []*pb.ValueInfoProto{{Name: name, Type: &pb.TypeProto{Value: &pb.TypeProto_TensorType{TensorType: kind}}}}
	}
	end := &randomGraph{g.Rand, proto.CloneOf(g.GraphProto), "x", nil}
	factor := end.floats(nil, 1)
	if !strings.HasPrefix(g.last, "x") {
		end.then("ReduceMean", with{"keepdims!": 0})
		factor = end.last
	}
	end.last = g.last
	end.then("Mul", nil, factor)
	end.Name, end.Input, end.Output = "random", floats("x", batch, 4, 6, 5), floats(end.last)
	data, err := proto.Marshal(&pb.ModelProto{IrVersion: 10, OpsetImport: []*pb.OperatorSetIdProto{{Version: 23}}, Graph: end.GraphProto})
	check(t, err)
	check(t, os.WriteFile(path, data, 0o666))
}

// Whatever both runners accept, they must compute alike: from the image, or from constants alone.
func TestRunnersAgreeOnRandomGraphs(t *testing.T) {
	load(t, fixtures+"/script_mlp.onnx")
	const trials = 200
	image, path, compared := plan.Shape{H: 6, W: 5, C: 4}, filepath.Join(t.TempDir(), "random.onnx"), 0
	for seed := range uint64(trials) {
		g := &randomGraph{rand.New(rand.NewPCG(seed, 1)), &pb.GraphProto{}, "x", []int{1, image.C, image.H, image.W}}
		batch, pixels := pick[int64](g, 0, 1), make([]float32, image.Size())
		for i := range pixels {
			pixels[i] = float32(0.5 + g.NormFloat64())
		}
		if g.IntN(3) == 0 {
			g.last, batch = g.floats(g.dims), 1
		}
		for range 4 {
			g.addNode()
			g.write(t, path, batch)
			model, err := onnx.LoadWith(path, image, Evaluate)
			if err != nil {
				break
			}
			model.Input.Batch = 1
			network, err := Open(model, Options{Threads: 1})
			if err != nil {
				break
			}
			want := forward(t, network, pixels)
			check(t, network.Close())
			if d := reference.Distance(want, reference.Batch(model.Plan, pixels)); d > 1e-4 {
				t.Errorf("seed %d: off by %g in %v on %v", seed, d, g.Node[len(g.Node)-1], g.dims)
				break
			}
			g.dims, compared = model.Outputs[0].Dims, compared+1
		}
	}
	if t.Logf("compared %d graphs", compared); compared < trials {
		t.Fail()
	}
}
