package plan_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// croppedNet has random steps on tensors of one shape, and ends in a few random slices of them.
func croppedNet(seed uint64) *plan.Plan {
	random, n := rand.New(rand.NewPCG(seed, 2)), plantest.NewNet(seed, plan.Shape{H: 4, W: 5, C: 3})
	values := []plan.Value{n.Image}
	recent := func() plan.Value { return values[max(0, len(values)-1-random.IntN(2))] }
	for range 5 {
		residual := []plan.Value{plan.None, recent()}[random.IntN(2)]
		activation := plantest.Activations[random.IntN(len(plantest.Activations))]
		values = append(values, []plan.Value{
			n.Conv(recent(), 3, plan.Square(1, 1, 0), residual, activation), n.Conv(recent(), 3, plan.Square(3, 1, 1), residual, activation),
			n.Affine(recent(), residual, activation), n.Norm(recent(), random.IntN(2), residual, activation),
		}[random.IntN(4)])
	}
	joined, width := plan.Step{Op: plan.Concat}, 0
	for range 1 + random.IntN(2) {
		slice := plan.Step{Op: plan.Slice, In: []plan.Value{recent()}, ChannelOffset: random.IntN(6) / 5}
		slice.Window = plan.Window{H: 1, W: 1, StrideH: 1 + random.IntN(2), StrideW: 2, PadTop: 1 - random.IntN(4), PadLeft: -random.IntN(2)}
		out := plan.Shape{H: 2, W: 1 + random.IntN(3), C: 3 - random.IntN(6)/5}
		joined.In, width = append(joined.In, n.Add(slice, out)), width+out.Size()
	}
	return n.Plan(n.Add(joined, plan.Shape{H: 1, W: 1, C: width}))
}

func TestNarrowingKeepsTheFunction(t *testing.T) {
	cheaper := 0
	for seed := range uint64(500) {
		whole := croppedNet(seed)
		narrow := whole.Narrowed()
		if err := narrow.Validate(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		image := reference.Widen(plantest.Inputs(whole, 1, seed)[0])
		if got, want := reference.Forward(narrow, image), reference.Forward(whole, image); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
		if narrow.FLOPs() < whole.FLOPs() {
			cheaper++
		}
	}
	if cheaper == 0 {
		t.Error("no network was narrowed")
	}
}

func TestOnlyTheClassTokenPassesTheLastLayers(t *testing.T) {
	n, pointwise, none := plantest.NewNet(1, plan.Shape{H: 1, W: 7, C: 12}), plan.Square(1, 1, 0), plan.Activation{}
	mixed := n.Conv(n.Attention(n.Image, 2, 7), 12, pointwise, n.Image, none)
	hidden := n.Conv(n.Norm(mixed, 0, plan.None, none), 24, pointwise, plan.None, plan.Activation{Kind: plan.GELU})
	token := plan.Step{Op: plan.Slice, In: []plan.Value{n.Conv(hidden, 12, pointwise, mixed, none)}, Window: pointwise}
	narrow := n.Plan(n.Add(token, plan.Shape{H: 1, W: 1, C: 12})).Narrowed()
	if err := narrow.Validate(); err != nil {
		t.Fatal(err)
	}
	for _, step := range narrow.Steps {
		if shape := narrow.Shapes[step.Out]; step.Op.Weighted() && shape.W != 1 {
			t.Errorf("%s gives %v", step.Name, shape)
		}
	}
}
