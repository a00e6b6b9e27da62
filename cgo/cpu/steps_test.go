package cpu

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
	kernels "colep/kernels/cpu"
)

// The self-test has the forward steps, and the steps that only gradients have.
func TestGradientsOfModernSteps(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		for _, c := range plantest.ModernForward(1) {
			if err := selftest.Network(d, must(plan.Gradient(c.Plan)), 2); err != nil {
				t.Errorf("%s: %v", c.Name, err)
			}
		}
	})
}

// The reference's tolerance is relative to a whole tensor, and would hide a poor
// fit of a small value.
func TestActivationsAreNearlyExactEverywhere(t *testing.T) {
	inputs := []float32{0, 1e-20, -1e-20, 87, -87, 89, -89, 1e4, -1e4, 1e12, -1e12, 3e38, -3e38}
	for x := float32(-20); x < 20; x += 0.0031 {
		inputs = append(inputs, x)
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		for _, activation := range plantest.ModernActivations {
			n := plantest.NewNet(1, vector(1))
			step := plan.Unchanged("activation", n.Image, 1)
			step.Activation = activation
			network := must(d.Load(n.Plan(n.Add(step, vector(1)))))
			defer network.Close()
			for i, got := range must(network.Forward(inputs)) {
				x := float64(inputs[i])
				if want := activation.At(x); !(math.Abs(float64(got)-want) <= 3e-7*max(math.Abs(want), min(1, math.Abs(x)))) {
					t.Fatalf("%v(%v) is %v, not %v", activation.Kind, x, got, want)
				}
			}
			if got := must(network.Forward([]float32{float32(math.NaN())})); got[0] == got[0] {
				t.Errorf("%v(NaN) is %v", activation.Kind, got)
			}
		}
	})
}

// These are wide enough for several bands and strips, and padded past their windows.
func TestRandomDepthwiseConvolutions(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		random := rand.New(rand.NewPCG(7, 8))
		for seed := range uint64(120) {
			w := plan.Window{H: 1 + random.IntN(7), W: 1 + random.IntN(7), StrideH: 1 + random.IntN(3), StrideW: 1 + random.IntN(3)}
			if seed%2 == 0 {
				w.W, w.StrideW = 3+2*random.IntN(3), 1+random.IntN(2)
			}
			w.PadTop, w.PadLeft = random.IntN(w.H+2), random.IntN(w.W+2)
			in := plan.Shape{H: w.H + random.IntN(9), W: w.W + random.IntN(24), C: 1 + random.IntN(40)}
			n := plantest.NewNet(seed, plan.Shape{H: in.H, W: in.W, C: 1 + random.IntN(30)})
			activation := []plan.Activation{identity, relu, {Kind: plan.SiLU}}[seed%3]
			// A convolution just before is run by the depthwise one.
			side := 1 + 2*random.IntN(3)
			x := n.Conv(n.Image, in.C, plan.Square(side, 1, side/2), plan.None, activation)
			if seed%5 == 0 {
				x = n.Affine(x, plan.None, identity)
			}
			if x = n.GroupedConv(x, in.C, in.C, w, plan.None, activation); seed%4 == 1 {
				x = n.Multiply(x, n.GlobalAverage(x))
			}
			if err := selftest.Network(d, n.Plan(x), 1); err != nil {
				t.Errorf("%v under %+v: %v", in, w, err)
			}
		}
	})
}

// The output is past LARGE_OUTPUT at any width, and ends in a partial band and strip.
func TestStreamedDepthwiseConvolution(t *testing.T) {
	n := plantest.NewNet(1, plan.Shape{H: 200, W: 137, C: 29})
	p := n.Plan(n.GroupedConv(n.Image, 29, 29, plan.Square(3, 1, 1), plan.None, relu))
	eachDevice(t, func(t *testing.T, d device.Device) {
		if err := selftest.Network(d, p, 1); err != nil {
			t.Error(err)
		}
	})
}

// largeBlocks has tensors that are cut into stripes: with a residual from inside
// and one from outside the chain, a repeated factor, and a mean over all stripes.
func largeBlocks() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 301, W: 50, C: 3})
	pointwise, silu := plan.Square(1, 1, 0), plan.Activation{Kind: plan.SiLU}
	stem := n.Conv(n.Image, 23, plan.Square(3, 2, 1), plan.None, silu)
	x := n.Conv(n.GroupedConv(stem, 23, 23, plan.Square(3, 1, 1), plan.None, relu), 23, pointwise, stem, identity)
	x = n.GroupedConv(n.Conv(x, 25, pointwise, plan.None, silu), 25, 25, plan.Square(5, 1, 2), plan.None, silu)
	x = n.Multiply(x, n.Conv(n.GlobalAverage(x), 25, pointwise, plan.None, silu))
	x = n.Norm(n.Conv(x, 25, pointwise, plan.None, identity), 0, plan.None, identity)
	small := n.GroupedConv(x, 25, 25, plan.Window{H: 4, W: 3, StrideH: 3, StrideW: 2, PadTop: 2}, plan.None, identity)
	x = n.Conv(n.Conv(small, 140, pointwise, plan.None, silu), 25, pointwise, small, identity)
	return n.Plan(x)
}

func TestStripes(t *testing.T) {
	p := largeBlocks()
	striped := 0
	for stages := stagesOf(p, p.LastReads()); len(stages) > 0; {
		chain, stripes := firstChain(p, stages, p.LastReads(), 4)
		if stages = stages[len(chain):]; stripes != nil {
			striped += len(chain)
		}
	}
	if striped != 10 {
		t.Errorf("%d stages are run in stripes", striped)
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		if err := errors.Join(selftest.Network(d, p, 1), selftest.Network(d, must(plan.Gradient(p)), 1)); err != nil {
			t.Error(err)
		}
	})
}

// modernNet has each family of steps that a plain convolutional network lacks.
func modernNet() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 64, W: 48, C: 3})
	x := n.GroupedConv(n.Conv(n.Image, 30, plan.Square(1, 1, 0), plan.None, relu), 30, 30, plan.Square(3, 1, 1), plan.None, relu)
	x = n.Conv(n.Multiply(x, n.GlobalAverage(x)), 24, plan.Square(4, 4, 0), plan.None, plan.Activation{Kind: plan.GELU})
	x = n.Attention(n.Norm(x, 0, plan.None, identity), 2, 24)
	return n.Plan(n.Dense(x, 40, plan.None, plan.Activation{Kind: plan.SiLU}))
}

func TestEqualBytesOfModernSteps(t *testing.T) {
	job := jobOf(modernNet())
	images, draws := randomImages(3, job.Image), device.Draws{To: 7}
	eachSet(t, func(t *testing.T, set kernels.Kernels) {
		var want []float32
		for _, options := range []device.Options{{Threads: 1, Batch: 1}, {Threads: 1}, {Threads: 2, Batch: 18}} {
			sampler := must(must(open(options, set)).Sampler(job))
			defer sampler.Close()
			if got := must(sampler.Logits(someNoise, images, draws)); want == nil {
				want = got
			} else if !slices.Equal(got, want) {
				t.Errorf("%+v changes the results", options)
			}
		}
	})
}
