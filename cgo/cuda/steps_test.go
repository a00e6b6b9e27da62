//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var silu, gelu = plan.Activation{Kind: plan.SiLU}, plan.Activation{Kind: plan.GELU}

// inHalf ends a network in one more step. Only the last writes float32, so the
// others then take the kernels that are for fp16 alone.
func inHalf(n *plantest.Net, x plan.Value) *plan.Plan {
	return n.Plan(n.Affine(x, plan.None, identity))
}

// checkKernel compares a network with the reference, and checks that it uses a kernel.
func checkKernel(t *testing.T, g *gpu, kernel string, p *plan.Plan) {
	t.Helper()
	if err := selftest.Sampler(g, p, 1); err != nil {
		t.Errorf("%s on %v: %v", kernel, p.InputShape(), err)
	}
	s := newSampler(t, g, classJob(p))
	defer s.Close()
	if !slices.ContainsFunc(s.forward.operations, func(o *operation) bool { return strings.HasPrefix(o.name, kernel) }) {
		t.Errorf("the network on %v does not use %s", p.InputShape(), kernel)
	}
}

func TestStepsDepthwise(t *testing.T) {
	g := open(t, device.Options{})
	for i, activation := range slices.Concat(plantest.Activations[:4], plantest.ModernActivations) {
		width, stride := depthwiseWindows[i%len(depthwiseWindows)][0], depthwiseWindows[i%len(depthwiseWindows)][1]
		w := plan.Window{H: 2 + i%4, W: width, StrideH: 1 + i%2, StrideW: stride, PadTop: i % 3, PadLeft: (width - i%2) / 2}
		n := plantest.NewNet(uint64(i), plan.Shape{H: 6, W: 5 + 2*i, C: 8 + 8*(i%3)})
		channels := n.Shape(n.Image).C
		residual := n.GroupedConv(n.Image, channels, channels, w, plan.None, identity)
		x := n.GroupedConv(n.Image, channels, channels, w, residual, activation)
		checkKernel(t, g, fmt.Sprintf("depthwise_%d_stride_%d", width, stride), inHalf(n, x))
	}
}

func TestStepsAttention(t *testing.T) {
	g := open(t, device.Options{})
	for _, c := range []struct{ pixels, tokens, heads, width, kernel int }{
		{17, 17, 3, 8, 32}, {12, 4, 2, 32, 32}, {64, 64, 1, 40, 64}, {145, 145, 2, 64, 64}, {65, 65, 1, 80, 128},
	} {
		n := plantest.NewNet(uint64(c.width), plan.Shape{H: 1, W: c.pixels, C: 3 * c.heads * c.width})
		// Scores far apart make a later tile of keys rescale the earlier ones' sums.
		spread := plan.Unchanged("spread", n.Image, n.Shape(n.Image).C)
		for i := range spread.Weights {
			spread.Weights[i], spread.Bias[i] = 4, -2
		}
		x := n.Attention(n.Add(spread, n.Shape(n.Image)), c.heads, c.tokens)
		checkKernel(t, g, fmt.Sprint("attention_mma_", c.kernel), inHalf(n, x))
	}
}

func TestStepsOfEightChannels(t *testing.T) {
	g := open(t, device.Options{})
	for kernel, build := range map[string]func(n *plantest.Net, x plan.Value) plan.Value{
		"layer_norm_8":  func(n *plantest.Net, x plan.Value) plan.Value { return n.Norm(x, 0, x, gelu) },
		"group_norm_8":  func(n *plantest.Net, x plan.Value) plan.Value { return n.Norm(x, 3, x, silu) },
		"group_norm_1":  func(n *plantest.Net, x plan.Value) plan.Value { return n.Norm(x, 6, x, silu) },
		"channel_means": func(n *plantest.Net, x plan.Value) plan.Value { return n.GlobalAverage(x) },
		"multiply_8":    func(n *plantest.Net, x plan.Value) plan.Value { return n.Multiply(x, n.GlobalAverage(x)) },
		"resample_8":    func(n *plantest.Net, x plan.Value) plan.Value { return n.Repeat("", n.GlobalAverage(x), n.Shape(x)) },
		"product_mma":   func(n *plantest.Net, x plan.Value) plan.Value { return n.Attention(x, 2, 77) },
		"softmax_8": func(n *plantest.Net, x plan.Value) plan.Value {
			return n.Add(plan.Step{Op: plan.Softmax, In: []plan.Value{x}}, n.Shape(x))
		},
		"convolve_mma_128x32": func(n *plantest.Net, x plan.Value) plan.Value {
			return n.GroupedConv(x, 27, 3, plan.Square(3, 2, 1), plan.None, silu)
		},
	} {
		n := plantest.NewNet(1, plan.Shape{H: 7, W: 11, C: 3})
		checkKernel(t, g, kernel, inHalf(n, build(n, n.Conv(n.Image, 72, plan.Square(1, 1, 0), plan.None, silu))))
	}
}

// These are small members of today's families, from both of PyTorch's exporters.
func TestStepsOfExportedNetworks(t *testing.T) {
	paths, _ := filepath.Glob("../../internal/network/onnx/testdata/modern/*.onnx")
	if len(paths) == 0 && !onStandIn() {
		t.Skip("this needs the source tree")
	} else if len(paths) == 0 {
		t.Fatal("the exported networks are missing")
	}
	half, single := open(t, device.Options{}), open(t, device.Options{Precision: "fp32"})
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			p := must(onnx.Load(path, plan.Shape{})).Plan
			if err := errors.Join(selftest.Sampler(half, p, 1), selftest.Network(single, must(plan.Gradient(p)), 1)); err != nil {
				t.Error(err)
			}
			checkHalfGradient(t, half, single, p)
		})
	}
}
