package crown

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

const leaves = 6

// heads reads columns from all over an output: a softmax and two sigmoids.
func heads(p *plan.Plan) []device.Head {
	last := p.OutputSize() - 1
	return []device.Head{
		{Columns: []int{0, last / 3, last / 2, last, 1}, Leaves: []int{3, 2, 1, 0, -1}, Temperature: 0.5},
		{Columns: []int{last / 2, last}, Leaves: []int{4, 5}, Activation: device.Sigmoid, Temperature: 2},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bounds(t testing.TB, b *Bounder, leaf int, pixels []float32, radius float64) (lower, upper []float64) {
	t.Helper()
	lower, upper = make([]float64, leaves), make([]float64, leaves)
	if err := b.BoundsFor(leaf, pixels, radius, lower, upper); err != nil {
		t.Error(err)
	}
	return lower, upper
}

func referenceLeaves(p *plan.Plan, image []float64) []float64 {
	return reference.Leaves(&device.Job{Heads: heads(p), Leaves: leaves}, reference.Forward(p, image))
}

// attack climbs sign·leaf by projected gradient steps from a random point on
// the sphere, and visits the leaves at each point.
func attack(p *plan.Plan, centre []float64, radius float64, leaf int, sign float64, random *rand.Rand, visit func([]float64)) {
	job, gradient := &device.Job{Heads: heads(p), Leaves: leaves}, must(plan.Gradient(p))
	move := mapAll(centre, func(float64) float64 { return random.NormFloat64() })
	for range 4 {
		floats.Scale(radius/floats.Norm(move, 2), move)
		image := floats.AddTo(make([]float64, len(centre)), centre, move)
		logits := reference.Forward(p, image)
		values := reference.Leaves(job, logits)
		visit(values)
		derivative := make([]float64, len(logits))
		for _, column := range job.Heads[0].Columns {
			nudged := slices.Clone(logits)
			nudged[column] += 1e-6
			derivative[column] = sign * (reference.Leaves(job, nudged)[leaf] - values[leaf])
		}
		if slope := reference.Forward(gradient, image, derivative); floats.Norm(slope, 2) > 0 {
			floats.AddScaled(move, 5*radius/floats.Norm(slope, 2), slope)
		}
	}
}

func TestBoundsHoldUnderAttack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	grouped := slices.DeleteFunc(plantest.ModernForward(1), func(c plantest.Case) bool {
		return len(c.Plan.Steps) > 1 || c.Plan.Steps[0].Op != plan.GroupedConv
	})
	for _, c := range append(plantest.Forward(1), grouped...) {
		p := must(c.Plan.Normalized([]float64{0.5}, []float64{0.4}))
		b, pixels := must(New(p, heads(p), 0)), plantest.Inputs(p, 1, 1)[0]
		for _, radius := range []float64{0.003, 0.1, 3} {
			focus := random.IntN(leaves) - 2
			lower, upper := bounds(t, b, focus, pixels, radius)
			if radius < 0.01 && !(floats.Distance(lower, upper, math.Inf(1)) < 0.05) {
				t.Errorf("%s: bounds %v and %v are needlessly wide", c.Name, lower, upper)
			}
			for _, sign := range []float64{-1, 1} {
				attack(p, widen(pixels), radius, random.IntN(leaves), sign, random, func(values []float64) {
					for leaf, value := range values {
						if !(lower[leaf] <= value && value <= upper[leaf]) {
							t.Fatalf("%s, radius %g: leaf %d is %g, outside [%g, %g]", c.Name, radius, leaf, value, lower[leaf], upper[leaf])
						}
					}
				})
			}
		}
	}
}

// With two pixels the disc can be searched through, so that a small fault in
// a relaxation has no room to hide.
func TestBoundsHoldAllOverADisc(t *testing.T) {
	for seed := range uint64(120) {
		n, a := plantest.NewNet(seed, plan.Shape{H: 1, W: 2, C: 1}), plantest.Activations[seed%6]
		x := n.Conv(n.Image, 2, plan.Square(2, 1, 1), plan.None, a)
		x = n.Pool(plan.MaxPool, n.Affine(x, x, plantest.Activations[seed/6%2]), plan.Square(2, 1, 0))
		p := n.Plan(n.Dense(x, 7, plan.None, plan.Activation{}))
		radius := []float64{0.2, 1, 5}[seed/12%3]
		lower, upper := bounds(t, must(New(p, heads(p), 0)), -1, []float32{0.25, 0.5}, radius)
		for i := range 400 {
			r, angle := radius*min(1, float64(i)/300), 2.4*float64(i)
			for leaf, value := range referenceLeaves(p, []float64{0.25 + r*math.Cos(angle), 0.5 + r*math.Sin(angle)}) {
				if !(lower[leaf] <= value && value <= upper[leaf]) {
					t.Fatalf("seed %d: leaf %d is %g, outside [%g, %g]", seed, leaf, value, lower[leaf], upper[leaf])
				}
			}
		}
	}
}

func TestEnvelopesEncloseActivations(t *testing.T) {
	ends := []float64{-1e18, -40, -2, -0.3, 0, 0.1, 0.9, 3, 50, 1e18}
	for _, a := range plantest.Activations[1:] {
		for i, low := range ends {
			for _, high := range ends[i:] {
				e, slack := relax(a, low, high), 1e-15*max(1, -low, high)
				for step := range 101 {
					x := min(high, low+(high-low)*float64(step)/100)
					if y := a.At(x); !(e.below.slope*x+e.below.offset-slack <= y && y <= e.above.slope*x+e.above.offset+slack) {
						t.Fatalf("%+v over [%g, %g] leaves %+v at %g", a, low, high, e, x)
					}
				}
			}
		}
	}
}

func TestRadiusZeroIsThePassAndTinyBallsHoldIt(t *testing.T) {
	for _, c := range plantest.Forward(2) {
		b, pixels := must(New(c.Plan, heads(c.Plan), 0)), plantest.Inputs(c.Plan, 1, 2)[0]
		values, same := bounds(t, b, -1, pixels, 0)
		if d := reference.Distance(values, referenceLeaves(c.Plan, widen(pixels))); d > 1e-13 || !slices.Equal(values, same) {
			t.Errorf("%s: off by %g", c.Name, d)
		}
		lower, upper := bounds(t, b, -1, pixels, 1e-300)
		for leaf, value := range values {
			if !(lower[leaf] < value && value < upper[leaf] && upper[leaf]-lower[leaf] < 1e-6) {
				t.Errorf("%s: %g has the bounds [%g, %g]", c.Name, value, lower[leaf], upper[leaf])
			}
		}
	}
}

func TestExactForALinearNetwork(t *testing.T) {
	var none plan.Activation
	n := plantest.NewNet(3, plan.Shape{H: 5, W: 4, C: 2})
	x := n.Conv(n.Affine(n.Image, plan.None, none), 2, plan.Square(3, 1, 1), n.Image, none)
	x = n.Dense(n.Pool(plan.AveragePool, x, plan.Square(2, 1, 0)), 4, plan.None, none)
	step := plan.Unchanged("into [0, 1]", x, 4)
	step.Weights[3], step.Bias[3] = 0.01, 0.5
	p := n.Plan(n.Add(step, n.Shape(x)))
	const radius, first = 0.7, 10
	pixels := plantest.Inputs(p, 1, 3)[0]
	lower, upper := bounds(t, must(New(p, []device.Head{
		{Columns: []int{first, first + 1}, Leaves: []int{0, -1}, Temperature: 2},
		{Columns: []int{first + 2}, Leaves: []int{1}, Activation: device.Sigmoid, Temperature: 0.5},
		{Columns: []int{first + 3}, Leaves: []int{2}, Activation: device.Probability},
	}, first)), -1, pixels, radius)

	extreme := func(sign float64, factors ...float64) float64 {
		slope := reference.Forward(must(plan.Gradient(p)), widen(pixels), factors)
		return floats.Dot(factors, reference.Forward(p, widen(pixels))) + sign*radius*floats.Norm(slope, 2)
	}
	for sign, got := range map[float64][]float64{-1: lower, 1: upper} {
		want := []float64{sigmoid(extreme(sign, 1, -1, 0, 0) / 2), sigmoid(2 * extreme(sign, 0, 0, 1, 0)), extreme(sign, 0, 0, 0, 1)}
		if reference.Distance(got[:3], want) > 1e-9 {
			t.Errorf("got %v, want %v", got[:3], want)
		}
	}
}

func TestFirstLayerIntervalsUseTheBall(t *testing.T) {
	n := plantest.NewNet(4, plan.Shape{H: 3, W: 3, C: 2})
	p := n.Plan(n.Dense(n.Image, 1, plan.None, plan.Activation{}))
	want := 0.5 * 4 * floats.Norm(widen(p.Steps[0].Weights), 2)
	p = must(p.Normalized([]float64{1}, []float64{0.25}))
	if got := must(newNetwork(p)).propagate(make([]float64, 18), 0.5).values[p.Output].spread; reference.Distance(got, []float64{want}) > 1e-9 {
		t.Errorf("got the spread %v, want %g", got, want)
	}
}

// Four copies of a pixel move together: their sum moves by 4 radii, not by √4.
func TestCopiesOfAPixelAreNoBall(t *testing.T) {
	n := plantest.NewNet(0, plan.Shape{H: 1, W: 1, C: 1})
	x := n.Add(plan.Step{Op: plan.Gather, In: []plan.Value{n.Image}, Index: make([]int32, 4)}, plan.Shape{H: 1, W: 1, C: 4})
	p := n.Plan(n.Add(plan.Step{Op: plan.Dense, In: []plan.Value{x}, Weights: []float32{1, 1, 1, 1}, Bias: []float32{0}}, n.Shape(n.Image)))
	if got := must(newNetwork(p)).propagate([]float64{0}, 1).largest(0, -1); !(got >= 4 && got < 4.001) {
		t.Errorf("got %g, want 4", got)
	}
}

// (x + 2⁴⁰) − 2⁴⁰ is x to a linear bound, but the pass rounds it to a multiple of 2⁻¹².
func TestBoundsAllowForRounding(t *testing.T) {
	n := plantest.NewNet(0, plan.Shape{H: 1, W: 1, C: 1})
	x := n.Image
	for _, bias := range []float32{0x1p40, -0x1p40} {
		x = n.Add(plan.Step{Op: plan.Affine, In: []plan.Value{x}, Weights: []float32{1}, Bias: []float32{bias}}, n.Shape(x))
	}
	b := must(New(n.Plan(x), []device.Head{{Columns: []int{0}, Leaves: []int{0}, Activation: device.Probability}}, 0))
	lower, upper := bounds(t, b, -1, []float32{0.3}, 1e-6)
	if value, _ := bounds(t, b, -1, []float32{0.3}, 0); !(lower[0] <= value[0] && value[0] <= upper[0]) {
		t.Errorf("%g is outside [%g, %g]", value[0], lower[0], upper[0])
	}
}

func TestConcurrentCallsAgree(t *testing.T) {
	p := plantest.ResNet(8, plantest.Padded, 1)
	b, pixels := must(New(p, heads(p), 0)), plantest.Inputs(p, 1, 1)[0]
	want, _ := bounds(t, b, 0, pixels, 1e-6)
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			if got, _ := bounds(t, b, 0, pixels, 1e-6); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
	group.Wait()
}

func TestExtremeInputs(t *testing.T) {
	p := plantest.Forward(1)[0].Plan
	b, pixels := must(New(p, heads(p), 0)), plantest.Inputs(p, 1, 1)[0]
	for _, radius := range []float64{1e100, math.Inf(1)} {
		if lower, upper := bounds(t, b, 1, pixels, radius); slices.Max(lower) != 0 || slices.Min(upper) != 1 {
			t.Errorf("radius %g gives %v and %v", radius, lower, upper)
		}
	}
	room := make([]float64, leaves)
	if b.Bounds(pixels, math.NaN(), room, room) == nil || b.Bounds(pixels[1:], 1, room, room) == nil {
		t.Error("a NaN radius or a short image was accepted")
	}
	if pixels[0] = float32(math.NaN()); b.Bounds(pixels, 1, room, room) == nil {
		t.Error("a NaN output was accepted")
	}
	if _, err := New(p, heads(p), 1); err == nil {
		t.Error("another model's column was accepted")
	}
}

func BenchmarkBounds(b *testing.B) {
	n, relu := plantest.NewNet(1, plan.Shape{H: 32, W: 32, C: 3}), plantest.Activations[plan.ReLU]
	x := n.Conv(n.Conv(n.Image, 16, plan.Square(4, 2, 1), plan.None, relu), 32, plan.Square(4, 2, 1), plan.None, relu)
	p := n.Plan(n.Dense(n.Dense(x, 128, plan.None, relu), 12, plan.None, plan.Activation{}))
	classes := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	bounder := must(New(p, []device.Head{{Columns: classes, Leaves: classes, Temperature: 1}}, 0))
	pixels, lower, upper := plantest.Inputs(p, 1, 1)[0], make([]float64, 12), make([]float64, 12)
	for name, leaf := range map[string]int{"every class": -1, "one class": 0} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := bounder.BoundsFor(leaf, pixels, 0.1, lower, upper); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
