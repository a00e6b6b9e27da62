package onnx

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/device/reference"
)

func allFixtures(t testing.TB) (fixtures [][]byte) {
	paths, err := filepath.Glob("testdata/*.onnx")
	check(t, err)
	modern, err := filepath.Glob("testdata/modern/*.onnx")
	check(t, err)
	for _, path := range append(paths, modern...) {
		fixtures = append(fixtures, readFixture(t, strings.TrimPrefix(path, "testdata/")))
	}
	return fixtures
}

// lowerAnything checks that a file gives a plan that runs, or an error that was meant.
func lowerAnything(t *testing.T, f *file) {
	model, err := f.model(fixtureImage)
	if errors.Is(err, ErrInternal) {
		t.Fatalf("%v, in %v", err, f.proto.GetGraph().GetNode())
	}
	if err == nil && model.Plan.FLOPs() < 1e7 {
		check(t, model.Plan.Validate())
		reference.Forward(model.Plan, make([]float64, fixtureImage.Size()))
	}
}

func FuzzLoad(f *testing.F) {
	for _, data := range allFixtures(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := parse(data, "testdata/dynamo_mlp.onnx"); err == nil {
			lowerAnything(t, file)
		}
	})
}

// Changed bytes seldom get past the protobuf parser, so this changes the graph.
func TestDamagedGraphs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ops := append(slices.Sorted(maps.Keys(operators)), "Split")
	number := func() int64 {
		return oneOf(random, []int64{-2, -1, 0, 1, 2, 3, 5, 40, 1 << 31, math.MinInt64, math.MaxInt64, freeBatch})
	}
	numbers := func() []int64 { return []int64{number(), number(), number(), number()}[:random.IntN(5)] }
	for _, data := range allFixtures(t) {
		for range 60 {
			f, err := parse(data, "testdata/dynamo_mlp.onnx")
			check(t, err)
			graph := f.proto.GetGraph()
			for range 1 + random.IntN(2) {
				n, other := oneOf(random, graph.Node), oneOf(random, graph.Node)
				switch kind := random.IntN(6); {
				case kind == 0 && len(n.Input) > 0:
					n.Input[random.IntN(len(n.Input))] = oneOf(random, slices.Concat(other.Input, other.Output))
				case kind == 1:
					n.Input = n.Input[:len(n.Input)/2]
				case kind == 2 && len(n.Attribute) > 0:
					a := oneOf(random, n.Attribute)
					a.I, a.Ints = number(), numbers()
				case kind == 3 && len(n.Input) > 0:
					damaged := list(numbers()...)
					damaged.Name = oneOf(random, n.Input) + "'"
					n.Input[random.IntN(len(n.Input))] = damaged.Name
					graph.Initializer = append(graph.Initializer, damaged)
				case kind == 4 && len(graph.Initializer) > 0:
					weights := oneOf(random, graph.Initializer)
					*weights = pb.TensorProto{Name: weights.Name, DataType: weights.DataType, Dims: numbers()}
				default:
					n.OpType = oneOf(random, ops)
				}
			}
			lowerAnything(t, f)
		}
	}
}

func oneOf[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }
