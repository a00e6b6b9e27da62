package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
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
			if err := selftest.Network(d, n.Plan(n.GroupedConv(x, in.C, in.C, w, plan.None, activation)), 1); err != nil {
				t.Errorf("%v under %+v: %v", in, w, err)
			}
		}
	})
}
