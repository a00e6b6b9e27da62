package plantest

import (
	"fmt"

	"colep/internal/network/plan"
)

// ModernActivations has each kind that is not basic and is defined everywhere.
var ModernActivations = []plan.Activation{
	{Kind: plan.SiLU}, {Kind: plan.GELU}, {Kind: plan.TanhGELU}, {Kind: plan.HardSwish}, {Kind: plan.ELU, Slope: 0.8}, {Kind: plan.Softplus},
}

var silu, gelu = plan.Activation{Kind: plan.SiLU}, plan.Activation{Kind: plan.GELU}

// ModernCases returns ModernForward's plans and then ModernGradients'.
func ModernCases(seed uint64) []Case { return append(ModernForward(seed), ModernGradients(seed)...) }

// ModernForward is Forward for the steps and activations that are not basic.
func ModernForward(seed uint64) []Case {
	l := &caseList{seed: seed + 1<<32}
	l.modernActivations()
	l.groupedConvolutions()
	l.norms()
	l.products()
	l.attentions()
	l.resamples()
	l.add("inverted residual", 8, 6, 3, func(n *Net) plan.Value {
		x := n.Conv(n.Image, 8, plan.Square(3, 2, 1), plan.None, silu)
		wide := n.GroupedConv(n.Conv(x, 24, plan.Square(1, 1, 0), plan.None, silu), 24, 24, plan.Square(3, 1, 1), plan.None, silu)
		gate := n.Conv(n.GlobalAverage(wide), 6, plan.Square(1, 1, 0), plan.None, silu)
		gate = n.Conv(gate, 24, plan.Square(1, 1, 0), plan.None, plan.Activation{Kind: plan.Sigmoid})
		return n.Dense(n.Conv(n.Multiply(wide, gate), 8, plan.Square(1, 1, 0), x, identity), 5, plan.None, identity)
	})
	l.add("transformer", 12, 8, 3, func(n *Net) plan.Value {
		tokenwise := plan.Square(1, 1, 0)
		x := n.Conv(n.Image, 16, plan.Square(4, 4, 0), plan.None, identity)
		qkv := n.Conv(n.Norm(x, 0, plan.None, identity), 48, tokenwise, plan.None, identity)
		x = n.Conv(n.Attention(qkv, 2, 6), 16, tokenwise, x, identity)
		x = n.Conv(n.Conv(n.Norm(x, 0, plan.None, identity), 32, tokenwise, plan.None, gelu), 16, tokenwise, x, identity)
		return n.Dense(n.Norm(n.GlobalAverage(x), 0, plan.None, identity), 5, plan.None, identity)
	})
	return l.cases
}

// stretch takes the image's values to about [−6, 6], past every activation's bend.
func (n *Net) stretch(a plan.Activation) plan.Value {
	step := plan.Unchanged("stretch", n.Image, n.Shape(n.Image).C)
	for c := range step.Weights {
		step.Weights[c], step.Bias[c] = 12, -6
	}
	step.Activation = a
	return n.Add(step, n.Shape(n.Image))
}

// positive is an activation of values near 1.
func (n *Net) positive(a plan.Activation) plan.Value {
	x := n.Affine(n.Image, plan.None, plan.Activation{Kind: plan.Sigmoid})
	step := plan.Unchanged("positive", x, n.Shape(x).C)
	step.Activation = a
	return n.AddResidual(step, n.Shape(x), x)
}

var onlyPositive = []plan.Activation{{Kind: plan.Sqrt}, {Kind: plan.Reciprocal}}

func (l *caseList) modernActivations() {
	for _, a := range ModernActivations {
		l.add(fmt.Sprint("wide range ", a.Kind), 5, 6, 8, func(n *Net) plan.Value { return n.stretch(a) })
		l.add(fmt.Sprint("residual layers ", a.Kind), 5, 6, 3, func(n *Net) plan.Value {
			x := n.Conv(n.Image, 17, plan.Square(3, 2, 1), plan.None, a)
			x = n.Dense(n.Conv(x, 17, plan.Square(3, 1, 1), x, a), 19, plan.None, a)
			return n.Dense(x, 19, x, a)
		})
	}
	for _, a := range onlyPositive {
		l.add(a.Kind.String(), 3, 5, 7, func(n *Net) plan.Value { return n.positive(a) })
	}
}

func (l *caseList) groupedConvolutions() {
	for _, c := range []struct {
		name                  string
		h, w, in, out, groups int
		window                plan.Window
	}{
		{"depthwise 3x3", 7, 9, 16, 16, 16, plan.Square(3, 1, 1)},
		{"depthwise 3x3 stride 2", 9, 8, 19, 19, 19, plan.Square(3, 2, 1)},
		{"depthwise 5x5 stride 2", 8, 11, 24, 24, 24, plan.Square(5, 2, 2)},
		{"depthwise 7x7", 5, 10, 8, 8, 8, plan.Square(7, 1, 3)},
		{"depthwise 1x4 asymmetric", 3, 13, 5, 5, 5, plan.Window{H: 1, W: 4, StrideH: 1, StrideW: 3, PadLeft: 2}},
		{"depthwise doubling", 6, 6, 3, 6, 3, plan.Square(3, 1, 0)},
		{"groups of 3 to 5", 6, 7, 12, 20, 4, plan.Square(3, 2, 1)},
		{"groups of 16 to 8", 4, 5, 32, 16, 2, plan.Square(3, 1, 1)},
		{"groups 1x1", 3, 4, 18, 9, 3, plan.Square(1, 1, 0)},
	} {
		l.add(c.name, c.h, c.w, c.in, func(n *Net) plan.Value {
			return n.GroupedConv(n.Image, c.out, c.groups, c.window, plan.None, identity)
		})
	}
	l.add("depthwise residual", 5, 4, 11, func(n *Net) plan.Value {
		x := n.GroupedConv(n.Image, 11, 11, plan.Square(3, 1, 1), plan.None, relu)
		return n.GroupedConv(x, 11, 11, plan.Square(3, 1, 1), x, silu)
	})
}

func (l *caseList) norms() {
	for _, c := range []struct {
		name            string
		h, w, c, groups int
	}{
		{"layer norm", 3, 5, 19, 0},
		{"layer norm wide", 1, 3, 136, 0},
		{"layer norm of a vector", 1, 1, 40, 0},
		{"group norm", 5, 7, 12, 4},
		{"group norm aligned", 9, 8, 32, 2},
		{"group norm of everything", 4, 3, 5, 1},
		{"group norm of each channel", 6, 5, 3, 3},
	} {
		l.add(c.name, c.h, c.w, c.c, func(n *Net) plan.Value {
			x := n.Norm(n.Image, c.groups, plan.None, identity)
			return n.Norm(x, c.groups, x, silu)
		})
	}
}

func (l *caseList) products() {
	for _, shape := range []plan.Shape{{H: 4, W: 6, C: 16}, {H: 3, W: 5, C: 3}} {
		for _, second := range []plan.Shape{shape, vector(shape.C), {H: shape.H, W: shape.W, C: 1}, {H: shape.H, W: 1, C: shape.C}, vector(1)} {
			l.add(fmt.Sprintf("multiply %v by %v", shape, second), shape.H, shape.W, shape.C, func(n *Net) plan.Value {
				return n.Multiply(n.Image, n.ConvTo(n.Image, second, plan.Square(1, 1, 0), plan.None, identity))
			})
		}
	}
	l.add("square", 3, 4, 5, func(n *Net) plan.Value { return n.Multiply(n.Image, n.Image) })
	l.add("repeat", 3, 4, 5, func(n *Net) plan.Value {
		return n.Repeat("repeat", n.Dense(n.Image, 1, plan.None, identity), plan.Shape{H: 2, W: 3, C: 9})
	})
}

func (l *caseList) attentions() {
	for _, channels := range []int{7, 40, 197} {
		l.add(fmt.Sprint("softmax of ", channels), 2, 3, channels, func(n *Net) plan.Value {
			return n.Add(plan.Step{Op: plan.Softmax, In: []plan.Value{n.stretch(identity)}}, n.Shape(n.Image))
		})
	}
	for _, c := range []struct {
		name                       string
		h, w, heads, width, tokens int
	}{
		{"attention", 1, 17, 3, 16, 17},
		{"attention of many tokens", 1, 69, 1, 32, 69},
		{"attention of odd heads", 3, 3, 2, 5, 9},
		{"attention in windows", 3, 4, 2, 8, 4},
	} {
		l.add(c.name, c.h, c.w, 3*c.heads*c.width, func(n *Net) plan.Value {
			return n.Attention(n.Affine(n.Image, plan.None, identity), c.heads, c.tokens)
		})
	}
	l.add("product of two tensors", 2, 5, 6, func(n *Net) plan.Value {
		other := n.ConvTo(n.Image, plan.Shape{H: 1, W: 6, C: 15}, plan.Square(1, 1, 0), plan.None, identity)
		product := plan.Product{
			A: plan.Matrices{Rows: 5, Columns: 6, Heads: 1}, B: plan.Matrices{Rows: 6, Columns: 7, Heads: 2, Offset: 1}, Heads: 2, Scale: -1.5,
		}
		return n.Add(plan.Step{Op: plan.MatMul, In: []plan.Value{n.Image, other}, Product: product}, plan.Shape{H: 5, W: 1, C: 14})
	})
}

func (l *caseList) resamples() {
	for _, channels := range []int{3, 16} {
		l.add(fmt.Sprint("resample of ", channels), 4, 6, channels, func(n *Net) plan.Value {
			step := plan.Step{Op: plan.Resample, In: []plan.Value{n.Image}, Rows: n.taps(4, 9), Columns: n.taps(6, 5)}
			return n.Add(step, plan.Shape{H: 9, W: 5, C: channels})
		})
	}
	for _, w := range []plan.Window{plan.Square(2, 2, 0), plan.Square(4, 2, 1), {H: 3, W: 1, StrideH: 2, StrideW: 3, PadTop: 1}} {
		l.add(fmt.Sprintf("transposed conv %dx%d", w.H, w.W), 3, 4, 5, func(n *Net) plan.Value {
			step := n.weighted(plan.Conv, n.Image, 5, w.H*w.W*6, identity)
			step.Window = w
			return n.Affine(n.Transposed(&step, n.Image, plan.Shape{H: 3 * w.StrideH, W: 4 * w.StrideW, C: 6}), plan.None, silu)
		})
	}
}

// taps gives the outputs 0, 1, 2 and 3 random taps in turn.
func (n *Net) taps(inputs, outputs int) [][]plan.Tap {
	lists := make([][]plan.Tap, outputs)
	for i := range lists {
		for _, weight := range n.normals(i%4, 0.7) {
			lists[i] = append(lists[i], plan.Tap{From: n.random.Int32N(int32(inputs)), Weight: weight})
		}
	}
	return lists
}

// ModernGradients returns gradient plans that, between them, have the slope of
// every activation that is not basic, both norms' gradients, and every way to
// transpose a MatMul.
func ModernGradients(seed uint64) []Case {
	l := &caseList{seed: ^seed - 1<<32}
	for _, a := range ModernActivations {
		l.add(a.Kind.String(), 3, 5, 11, func(n *Net) plan.Value { return n.stretch(a) })
	}
	for _, a := range onlyPositive {
		l.add(a.Kind.String(), 3, 5, 11, func(n *Net) plan.Value { return n.positive(a) })
	}
	l.norms()
	l.attentions()
	for i, c := range l.cases {
		gradient, err := plan.Gradient(c.Plan)
		if err != nil {
			panic(err)
		}
		l.cases[i] = Case{"gradient of " + c.Name, gradient}
	}
	return l.cases
}
