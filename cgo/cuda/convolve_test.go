//go:build gpu

package cuda

import (
	"math/rand/v2"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// randomConvolution favours the channel counts at which the kernel or the layout changes.
func randomConvolution(seed uint64) *plan.Plan {
	random := rand.New(rand.NewPCG(seed, 3))
	pick := func(values ...int) int { return values[random.IntN(len(values))] }
	w := plan.Window{H: pick(1, 1, 2, 3, 3, 5), W: pick(1, 1, 2, 3, 3, 4), StrideH: pick(1, 1, 2, 3), StrideW: pick(1, 1, 2, 3, 4)}
	if random.IntN(4) == 0 {
		w.H, w.W = 1, 1
	}
	w.PadTop, w.PadLeft = random.IntN(w.H+1), random.IntN(w.W+1)
	image := plan.Shape{H: w.H + random.IntN(12), W: w.W + random.IntN(20), C: pick(1, 3, 3, 4, 7, 16, 24, 40, 72, 200)}
	n := plantest.NewNet(seed, image)
	channels := pick(2, 4, 9, 16, 24, 32, 50, 64, 72, 136)
	activation := plantest.Activations[random.IntN(len(plantest.Activations))]
	residual := plan.None
	if random.IntN(4) == 0 {
		residual = n.Conv(n.Image, channels, w, plan.None, identity)
	}
	x := n.Conv(n.Image, channels, w, residual, activation)
	if shape := n.Shape(x); shape.H > 1 && shape.W > 1 && random.IntN(2) == 0 {
		x = n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0))
	}
	// The last step writes float32, so one more makes the others write fp16.
	return n.Plan(n.Affine(x, plan.None, identity))
}

func TestRandomConvolutions(t *testing.T) {
	count := uint64(400)
	if onStandIn() || testing.Short() {
		count = 60
	}
	for _, precision := range precisions {
		g := open(t, device.Options{Precision: precision})
		for seed := range count {
			p := randomConvolution(seed)
			if err := selftest.Sampler(g, p, 2); err != nil {
				t.Errorf("%s, seed %d, shapes %v, window %+v: %v", precision, seed, p.Shapes, p.Steps[0].Window, err)
			}
		}
	}
}

func TestWholeNetworks(t *testing.T) {
	networks := map[string]*plan.Plan{
		"small":      smallCNN(),
		"signs":      signCNN(24),
		"resnet":     plantest.ResNet(8, plantest.Padded, 1),
		"bottleneck": bottleneckResNet(28, 2, 1),
	}
	if !onStandIn() && !testing.Short() {
		networks["resnet56"] = plantest.ResNet(56, plantest.Projected, 1)
		networks["resnet14 at 112"] = bottleneckResNet(112, 1, 1, 1, 1)
	}
	for _, precision := range precisions {
		g := open(t, device.Options{Precision: precision})
		for name, p := range networks {
			if err := selftest.Sampler(g, p, 1); err != nil {
				t.Errorf("%s in %s: %v", name, precision, err)
			}
		}
	}
}

// Wide windows leave room for few outputs in a tile, and at last for none.
func TestLargeWindows(t *testing.T) {
	network := func(side, stride int) *plan.Plan {
		n := plantest.NewNet(1, plan.Shape{H: side + stride, W: side + stride, C: 5})
		return n.Plan(n.Conv(n.Image, 3, plan.Square(side, stride, 0), plan.None, relu))
	}
	g := open(t, device.Options{})
	for _, p := range []*plan.Plan{network(11, 4), network(16, 16), network(48, 1)} {
		if err := selftest.Sampler(g, p, 1); err != nil {
			t.Errorf("window %+v: %v", p.Steps[0].Window, err)
		}
	}
	_, err := g.Sampler(classJob(network(80, 1)))
	wantError(t, err, "precision: fp32")
}

// Groups of eight channels take the kernels that move 16 bytes at once.
func TestAlignedCopies(t *testing.T) {
	n := plantest.NewNet(1, plan.Shape{H: 5, W: 7, C: 16})
	x := n.Affine(n.Affine(n.Image, plan.None, relu), n.Image, plantest.Activations[plan.Tanh])
	shifted := n.Add(plan.Step{Op: plan.Slice, In: []plan.Value{x}, Window: plan.Square(1, 1, 1), ChannelOffset: -8}, plan.Shape{H: 5, W: 7, C: 24})
	x = n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{shifted, x}}, plan.Shape{H: 5, W: 7, C: 40})
	x = n.Pool(plan.AveragePool, n.Pool(plan.MaxPool, x, plan.Square(3, 1, 1)), plan.Square(3, 2, 1))
	if err := selftest.Sampler(open(t, device.Options{}), n.Plan(n.Affine(x, plan.None, identity)), 2); err != nil {
		t.Error(err)
	}
}

// Each block runs with a residual, with and without a fused pool.
func TestEveryBlock(t *testing.T) {
	g, used := open(t, device.Options{}), map[string]bool{}
	for i, c := range []struct{ size, stride, channels int }{
		{3, 1, 16}, {3, 1, 24}, {3, 2, 32}, {3, 1, 56}, {1, 1, 64}, {3, 2, 40}, {3, 1, 136}, {1, 1, 136},
	} {
		for _, pooled := range []bool{false, true} {
			n := plantest.NewNet(uint64(i), plan.Shape{H: 4 * c.stride, W: 10 * c.stride, C: 72})
			w := plan.Square(c.size, c.stride, c.size/2)
			x := n.Conv(n.Image, c.channels, w, n.Conv(n.Image, c.channels, w, plan.None, relu), plantest.Activations[i%4])
			if pooled {
				x = n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0))
			}
			p := n.Plan(n.Affine(x, plan.None, identity))
			if err := selftest.Sampler(g, p, 1); err != nil {
				t.Errorf("%+v, pooled %t: %v", c, pooled, err)
			}
		}
	}
	for name := range g.kernels {
		if strings.HasPrefix(name, "convolve_mma") {
			used[name] = true
		}
	}
	if len(used) != 8 {
		t.Errorf("the cases reach only the kernels %v", used)
	}
}

func TestPoolsAndConcatenationAreFused(t *testing.T) {
	s := newSampler(t, open(t, device.Options{}), classJob(signCNN(24)))
	var copies []string
	for _, o := range s.forward.operations {
		if strings.HasPrefix(o.name, "max_pool") || strings.HasPrefix(o.name, "place") {
			copies = append(copies, o.name)
		}
	}
	if strings.Join(copies, " ") != "place_1" {
		t.Errorf("the operations %v copy tensors, where only the logits need it", copies)
	}
}
