package selftest

import (
	"fmt"

	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// A GPU picks many of its kernels by a layer's shape. These networks have the
// shapes that plantest's odd ones never reach.

var identity, silu = plan.Activation{}, plan.Activation{Kind: plan.SiLU}

type shapeList []plantest.Case

// add ends a network in one more step. Only the last writes float32, so the others
// then take the kernels that are for fp16 alone.
func (l *shapeList) add(name string, h, w, c int, build func(n *plantest.Net) plan.Value) {
	n := plantest.NewNet(uint64(len(*l)), plan.Shape{H: h, W: w, C: c})
	*l = append(*l, plantest.Case{Name: name, Plan: n.Plan(n.Affine(build(n), plan.None, identity))})
}

func specialShapes() []plantest.Case {
	var l shapeList
	l.wideLayers()
	l.runsOfEight()
	l.gradientsOfEight()
	l.residentStages()
	return l
}

func (l *shapeList) wideLayers() {
	for _, c := range []struct{ stride, channels int }{{2, 40}, {1, 136}} {
		l.add(fmt.Sprint("conv to ", c.channels), 6, 7, 24, func(n *plantest.Net) plan.Value {
			return n.Conv(n.Image, c.channels, plan.Square(3, c.stride, 1), plan.None, relu)
		})
	}
	for _, c := range []struct{ side, stride int }{{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}} {
		l.add(fmt.Sprintf("wide depthwise %d stride %d", c.side, c.stride), 7, 11, 16, func(n *plantest.Net) plan.Value {
			return n.GroupedConv(n.Image, 16, 16, plan.Square(c.side, c.stride, c.side/2), plan.None, silu)
		})
	}
	// More than 64 tokens take a second tile of keys.
	for _, width := range []int{32, 64, 80} {
		l.add(fmt.Sprint("attention in heads of ", width), 1, 67, 3*width, func(n *plantest.Net) plan.Value {
			return n.Attention(n.Affine(n.Affine(n.Image, plan.None, identity), plan.None, identity), 1, 67)
		})
	}
}

// eight is a shape whose channels a GPU moves eight at a time.
var eight = plan.Shape{H: 5, W: 6, C: 16}

func (l *shapeList) addOfEight(name string, build func(n *plantest.Net, x plan.Value) plan.Value) {
	l.add(name+" in runs of eight", eight.H, eight.W, eight.C, func(n *plantest.Net) plan.Value {
		return build(n, n.Affine(n.Image, plan.None, identity))
	})
}

func (l *shapeList) runsOfEight() {
	l.addOfEight("affine", func(n *plantest.Net, x plan.Value) plan.Value { return n.Affine(x, x, silu) })
	l.addOfEight("softmax", func(n *plantest.Net, x plan.Value) plan.Value {
		return n.Add(plan.Step{Op: plan.Softmax, In: []plan.Value{x}}, eight)
	})
	l.addOfEight("pool", func(n *plantest.Net, x plan.Value) plan.Value {
		return n.Pool(plan.AveragePool, x, plan.Square(3, 2, 1))
	})
	l.addOfEight("repeat", func(n *plantest.Net, x plan.Value) plan.Value { return n.Repeat("", n.GlobalAverage(x), eight) })
	l.addOfEight("slice and concat", func(n *plantest.Net, x plan.Value) plan.Value {
		shifted := n.Add(plan.Step{Op: plan.Slice, In: []plan.Value{x}, Window: plan.Square(1, 1, 1), ChannelOffset: -8}, eight)
		return n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{shifted, x}}, plan.Shape{H: eight.H, W: eight.W, C: 2 * eight.C})
	})
	l.addOfEight("gather", func(n *plantest.Net, x plan.Value) plan.Value {
		index := make([]int32, eight.Size())
		for i := range index {
			index[i] = int32((7*(i-i%8) + i%8) % len(index))
		}
		return n.Add(plan.Step{Op: plan.Gather, In: []plan.Value{x}, Index: index}, eight)
	})
}

// gradientsOfEight makes their derivatives from the image, so that a sampler runs them at its precision.
func (l *shapeList) gradientsOfEight() {
	window := plan.Square(3, 1, 1)
	for _, step := range []plan.Step{
		{Op: plan.ActivationGradient, Of: silu}, {Op: plan.MaxPoolGradient, Window: window}, {Op: plan.AveragePoolGradient, Window: window},
		{Op: plan.LayerNormGradient, Epsilon: 1e-3}, {Op: plan.GroupNormGradient, Groups: 2, Epsilon: 1e-3},
	} {
		l.addOfEight(fmt.Sprint(step.Op), func(n *plantest.Net, x plan.Value) plan.Value {
			step.In = []plan.Value{x}
			if step.Op != plan.AveragePoolGradient {
				step.In = append(step.In, distinctValues(n, x))
			}
			return n.Add(step, eight)
		})
	}
}

// distinctValues adds a constant whose elements fp16 keeps apart. In random ones,
// rounding would make ties for a pool's largest.
func distinctValues(n *plantest.Net, x plan.Value) plan.Value {
	size := eight.Size()
	step := plan.Step{Op: plan.Dense, In: []plan.Value{n.GlobalAverage(x)}, Weights: make([]float32, size*eight.C)}
	for i := range size {
		step.Bias = append(step.Bias, float32(i*77%size-size/2)/128)
	}
	return n.Add(step, eight)
}

// residentStages are the stages of CIFAR's ResNets and of GTSRB-CNN, each by itself.
func (l *shapeList) residentStages() {
	conv := func(n *plantest.Net, x plan.Value, channels, side, stride int, residual plan.Value) plan.Value {
		return n.Conv(x, channels, plan.Square(side, stride, side/2), residual, relu)
	}
	block := func(n *plantest.Net, x plan.Value, channels int) plan.Value {
		return conv(n, conv(n, x, channels, 3, 1, plan.None), channels, 3, 1, x)
	}
	l.add("residual stage of 16", 32, 32, 3, func(n *plantest.Net) plan.Value {
		return block(n, conv(n, n.Image, 16, 3, 1, plan.None), 16)
	})
	for _, channels := range []int{32, 64} {
		l.add(fmt.Sprint("residual stage of ", channels), 1024/channels, 1024/channels, channels/2, func(n *plantest.Net) plan.Value {
			shortcut := n.Conv(n.Image, channels, plan.Square(1, 2, 0), plan.None, identity)
			x := block(n, conv(n, conv(n, n.Image, channels, 3, 2, plan.None), channels, 3, 1, shortcut), channels)
			if channels == 64 {
				return n.GlobalAverage(x)
			}
			return x
		})
	}
	for _, c := range []struct{ side, in, out, window int }{{32, 3, 32, 3}, {32, 3, 32, 5}, {16, 32, 64, 3}, {8, 64, 128, 3}} {
		l.add(fmt.Sprintf("pooled stage of %d, %dx%[2]d", c.out, c.window), c.side, c.side, c.in, func(n *plantest.Net) plan.Value {
			x := conv(n, conv(n, n.Image, c.out, c.window, 1, plan.None), c.out, c.window, 1, plan.None)
			return n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0))
		})
	}
}
