package plantest

import (
	"fmt"

	"colep/internal/network/plan"
)

// Case is a named plan.
type Case struct {
	Name string
	Plan *plan.Plan
}

type caseList struct {
	seed  uint64
	cases []Case
}

func (l *caseList) add(name string, h, w, c int, build func(n *Net) plan.Value) {
	n := NewNet(l.seed<<8+uint64(len(l.cases)), plan.Shape{H: h, W: w, C: c})
	l.cases = append(l.cases, Case{name, n.Plan(build(n))})
}

// Cases returns Forward's plans and then Gradients'.
func Cases(seed uint64) []Case { return append(Forward(seed), Gradients(seed)...) }

// Forward returns small plans of one input, on odd shapes. Between them they
// have every forward Op, activation, residual, stride and kind of padding.
func Forward(seed uint64) []Case {
	l := &caseList{seed: seed}
	l.convolutions()
	l.activations()
	l.pools()
	l.copies()
	l.add("mlp", 5, 3, 2, func(n *Net) plan.Value {
		return n.Dense(n.Dense(n.Dense(n.Image, 67, plan.None, relu), 33, plan.None, relu), 5, plan.None, identity)
	})
	l.add("dense to image", 3, 1, 7, func(n *Net) plan.Value {
		x := n.Add(n.weighted(plan.Dense, n.Image, 60, 21, relu), plan.Shape{H: 4, W: 5, C: 3})
		return n.Conv(x, 2, plan.Square(3, 1, 1), plan.None, identity)
	})
	l.add("cnn", 12, 10, 3, func(n *Net) plan.Value {
		first := n.Pool(plan.MaxPool, n.Conv(n.Image, 16, plan.Square(5, 1, 2), plan.None, relu), plan.Square(2, 2, 0))
		second := n.Conv(n.Conv(first, 16, plan.Square(3, 1, 1), plan.None, relu), 16, plan.Square(3, 1, 1), first, relu)
		second = n.GlobalAverage(second)
		joined := n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{first, second}}, vector(6*5*16+16))
		return n.Dense(joined, 7, plan.None, identity)
	})
	return l.cases
}

func (l *caseList) convolutions() {
	for _, c := range []struct {
		name             string
		h, w, in, out    int
		window           plan.Window
		padBottom, right int
	}{
		{"1x1", 5, 7, 19, 21, plan.Square(1, 1, 0), 0, 0},
		{"1x1 stride 2", 7, 6, 16, 32, plan.Square(1, 2, 0), 0, 0},
		{"3x3", 9, 7, 3, 5, plan.Square(3, 1, 1), 1, 1},
		{"3x3 wide", 6, 9, 33, 18, plan.Square(3, 1, 1), 1, 1},
		{"3x3 aligned", 8, 8, 16, 32, plan.Square(3, 1, 1), 1, 1},
		{"3x3 unpadded", 7, 10, 17, 16, plan.Square(3, 1, 0), 0, 0},
		{"3x3 full", 4, 5, 16, 9, plan.Square(3, 1, 2), 2, 2},
		{"3x3 one pixel", 1, 1, 9, 4, plan.Square(3, 1, 1), 1, 1},
		{"3x3 stride 2", 9, 8, 7, 17, plan.Square(3, 2, 1), 1, 1},
		{"3x3 padded after", 8, 6, 5, 6, plan.Square(3, 2, 0), 1, 1},
		{"5x5", 7, 9, 18, 16, plan.Square(5, 1, 2), 2, 2},
		{"7x7 stride 2", 13, 11, 1, 9, plan.Square(7, 2, 3), 3, 3},
		{"2x4 asymmetric", 10, 9, 4, 3, plan.Window{H: 2, W: 4, StrideH: 3, StrideW: 1, PadTop: 1, PadLeft: 2}, 0, 1},
		{"padding past the window", 3, 4, 2, 3, plan.Square(2, 1, 3), 2, 3},
	} {
		l.add("conv "+c.name, c.h, c.w, c.in, func(n *Net) plan.Value {
			return n.ConvTo(n.Image, c.window.Over(n.Shape(n.Image), c.padBottom, c.right, c.out), c.window, plan.None, identity)
		})
	}
}

func (l *caseList) activations() {
	for i, name := range []string{"identity", "relu", "leaky", "clip", "sigmoid", "tanh"} {
		a := Activations[i]
		l.add("residual conv "+name, 5, 6, 3, func(n *Net) plan.Value {
			x := n.Conv(n.Image, 17, plan.Square(3, 1, 1), plan.None, a)
			return n.Conv(x, 17, plan.Square(3, 1, 1), x, a)
		})
		l.add("residual dense "+name, 2, 3, 5, func(n *Net) plan.Value {
			x := n.Dense(n.Image, 19, plan.None, a)
			return n.Dense(x, 19, x, a)
		})
		l.add("residual affine "+name, 3, 5, 7, func(n *Net) plan.Value {
			return n.Affine(n.Affine(n.Image, plan.None, a), n.Image, a)
		})
	}
}

// poolCases have extra more padding at the bottom and right than at the top and left.
var poolCases = []struct {
	name         string
	op           plan.Op
	window       plan.Window
	extra        int
	countPadding bool
}{
	{"max 2x2", plan.MaxPool, plan.Square(2, 2, 0), 0, false},
	{"max 3x3 overlapping", plan.MaxPool, plan.Square(3, 2, 1), 0, false},
	{"max 2x3 asymmetric", plan.MaxPool, plan.Window{H: 2, W: 3, StrideH: 2, StrideW: 1, PadLeft: 1}, 1, false},
	{"average 2x2", plan.AveragePool, plan.Square(2, 2, 0), 0, false},
	{"average 3x3 of inputs", plan.AveragePool, plan.Square(3, 2, 1), 1, false},
	{"average 3x3 with padding", plan.AveragePool, plan.Square(3, 1, 1), 0, true},
	{"average global", plan.AveragePool, plan.Window{H: 7, W: 9, StrideH: 1, StrideW: 1}, 0, false},
}

func (l *caseList) pools() {
	for _, c := range poolCases {
		l.add("pool "+c.name, 7, 9, 11, func(n *Net) plan.Value {
			x := n.Affine(n.Image, plan.None, identity) // some channels turn negative
			out := c.window.Over(n.Shape(x), c.window.PadTop+c.extra, c.window.PadLeft+c.extra, 11)
			return n.Add(plan.Step{Op: c.op, In: []plan.Value{x}, Window: c.window, CountPadding: c.countPadding}, out)
		})
	}
}

func (l *caseList) copies() {
	l.add("slice shortcut", 7, 8, 6, func(n *Net) plan.Value {
		step := plan.Step{Op: plan.Slice, In: []plan.Value{n.Image}, Window: plan.Square(1, 2, 0), ChannelOffset: -3}
		return n.Add(step, plan.Shape{H: 4, W: 4, C: 12})
	})
	l.add("slice crop and pad", 6, 7, 19, func(n *Net) plan.Value {
		window := plan.Window{H: 1, W: 1, StrideH: 1, StrideW: 3, PadTop: 2, PadLeft: -1}
		step := plan.Step{Op: plan.Slice, In: []plan.Value{n.Image}, Window: window, ChannelOffset: 5}
		return n.Add(step, plan.Shape{H: 9, W: 3, C: 9})
	})
	l.add("gather", 3, 4, 5, func(n *Net) plan.Value {
		index := make([]int32, 5*3*7)
		for i := range index {
			index[i] = max(-1, n.random.Int32N(70)-10)
		}
		return n.Add(plan.Step{Op: plan.Gather, In: []plan.Value{n.Image}, Index: index}, plan.Shape{H: 5, W: 3, C: 7})
	})
	l.add("concat channels", 4, 5, 3, func(n *Net) plan.Value {
		x := n.Conv(n.Image, 17, plan.Square(1, 1, 0), plan.None, relu)
		return n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{n.Image, x, n.Image}}, plan.Shape{H: 4, W: 5, C: 23})
	})
	l.add("concat whole tensors", 4, 5, 3, func(n *Net) plan.Value {
		x := n.Dense(n.Image, 7, plan.None, identity)
		return n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{x, n.Image}}, vector(67))
	})
}

// Gradients returns plans of two inputs, for each of the three gradient Ops.
func Gradients(seed uint64) []Case {
	l := &caseList{seed: ^seed}
	for _, a := range Activations {
		l.add(fmt.Sprintf("gradient of activation %d", a.Kind), 3, 5, 11, func(n *Net) plan.Value {
			in := []plan.Value{n.Input(n.Shape(n.Image)), n.Affine(n.Image, plan.None, a)}
			return n.Add(plan.Step{Op: plan.ActivationGradient, In: in, Of: a}, n.Shape(n.Image))
		})
	}
	for _, c := range poolCases {
		l.add("gradient of pool "+c.name, 7, 9, 11, func(n *Net) plan.Value {
			shape := n.Shape(n.Image)
			derivative := n.Input(c.window.Over(shape, c.window.PadTop+c.extra, c.window.PadLeft+c.extra, 11))
			step := plan.Step{Op: plan.AveragePoolGradient, In: []plan.Value{derivative}, Window: c.window, CountPadding: c.countPadding}
			if c.op == plan.MaxPool { // after a ReLU, for its ties
				step.Op, step.In = plan.MaxPoolGradient, append(step.In, n.Affine(n.Image, plan.None, relu))
			}
			return n.Add(step, shape)
		})
	}
	return l.cases
}
