// Package plantest makes small seeded networks with random weights, on which
// devices are compared with the reference.
package plantest

import (
	"fmt"
	"math"
	"math/rand/v2"

	"colep/internal/network/plan"
)

// Activations has one activation of each kind.
var Activations = []plan.Activation{
	{}, {Kind: plan.ReLU}, {Kind: plan.LeakyReLU, Slope: 0.1},
	{Kind: plan.Clip, Min: -0.25, Max: 0.75}, {Kind: plan.Sigmoid}, {Kind: plan.Tanh},
}

var identity, relu = plan.Activation{}, plan.Activation{Kind: plan.ReLU}

// Net builds a plan whose weights are scaled to keep activations near 1.
type Net struct {
	*plan.Builder
	Image  plan.Value
	random *rand.Rand
}

// NewNet starts a network.
func NewNet(seed uint64, image plan.Shape) *Net {
	builder, value := plan.NewBuilder(image)
	return &Net{Builder: builder, Image: value, random: rand.New(rand.NewPCG(seed, 1))}
}

func (n *Net) normals(count int, deviation float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(deviation * n.random.NormFloat64())
	}
	return values
}

func (n *Net) weighted(op plan.Op, in plan.Value, rows, columns int, activation plan.Activation) plan.Step {
	return plan.Step{
		Op: op, Name: fmt.Sprintf("%v of %d", op, in), In: []plan.Value{in}, Activation: activation,
		Weights: n.normals(rows*columns, math.Sqrt(1/float64(columns))), Bias: n.normals(rows, 0.1),
	}
}

// ConvTo adds a convolution with any output shape.
func (n *Net) ConvTo(in plan.Value, out plan.Shape, w plan.Window, residual plan.Value, a plan.Activation) plan.Value {
	step := n.weighted(plan.Conv, in, out.C, w.H*w.W*n.Shape(in).C, a)
	step.Window = w
	return n.AddResidual(step, out, residual)
}

// Conv adds a convolution with the same padding on opposite sides.
func (n *Net) Conv(in plan.Value, channels int, w plan.Window, residual plan.Value, a plan.Activation) plan.Value {
	return n.ConvTo(in, w.Over(n.Shape(in), w.PadTop, w.PadLeft, channels), w, residual, a)
}

// Dense adds a dense layer that gives a vector.
func (n *Net) Dense(in plan.Value, size int, residual plan.Value, a plan.Activation) plan.Value {
	return n.AddResidual(n.weighted(plan.Dense, in, size, n.Shape(in).Size(), a), vector(size), residual)
}

// Affine adds a scale and a bias per channel.
func (n *Net) Affine(in, residual plan.Value, a plan.Activation) plan.Value {
	return n.AddResidual(n.weighted(plan.Affine, in, n.Shape(in).C, 1, a), n.Shape(in), residual)
}

// GroupedConv adds a grouped convolution with the same padding on opposite sides.
func (n *Net) GroupedConv(in plan.Value, channels, groups int, w plan.Window, residual plan.Value, a plan.Activation) plan.Value {
	step := n.weighted(plan.GroupedConv, in, channels, w.H*w.W*n.Shape(in).C/groups, a)
	step.Window, step.Groups = w, groups
	return n.AddResidual(step, w.Over(n.Shape(in), w.PadTop, w.PadLeft, channels), residual)
}

// Norm adds a GroupNorm or, for 0 groups, a LayerNorm.
func (n *Net) Norm(in plan.Value, groups int, residual plan.Value, a plan.Activation) plan.Value {
	step := n.weighted(plan.LayerNorm, in, n.Shape(in).C, 1, a)
	if step.Groups, step.Epsilon = groups, 1e-3; groups > 0 {
		step.Op = plan.GroupNorm
	}
	return n.AddResidual(step, n.Shape(in), residual)
}

// Multiply adds the product of two values, of which the second may repeat.
func (n *Net) Multiply(a, b plan.Value) plan.Value {
	return n.Add(plan.Step{Op: plan.Multiply, Name: "multiply", In: []plan.Value{a, b}}, n.Shape(a))
}

// Attention adds self-attention within runs of so many pixels. The channels of
// qkv are the queries, the keys and the values.
func (n *Net) Attention(qkv plan.Value, heads, tokens int) plan.Value {
	shape := n.Shape(qkv)
	width := shape.C / 3 / heads
	queries := plan.Matrices{Rows: tokens, Columns: width, Heads: heads}
	keys, values := queries, queries
	keys.Offset, keys.Transposed, values.Offset = heads*width, true, 2*heads*width

	compare := plan.Product{A: queries, B: keys, Heads: 1, Scale: float32(1 / math.Sqrt(float64(width)))}
	square := plan.Shape{H: queries.Count(shape), W: tokens, C: tokens}
	scores := n.Add(plan.Step{Op: plan.MatMul, Name: "scores", In: []plan.Value{qkv, qkv}, Product: compare}, square)
	shares := n.Add(plan.Step{Op: plan.Softmax, Name: "shares", In: []plan.Value{scores}}, square)
	mix := plan.Product{A: compare.Out(), B: values, Heads: heads, Scale: 1}
	shape.C /= 3
	return n.Add(plan.Step{Op: plan.MatMul, Name: "mix", In: []plan.Value{shares, qkv}, Product: mix}, shape)
}

// Pool adds a pool with the same padding on opposite sides.
func (n *Net) Pool(op plan.Op, in plan.Value, w plan.Window) plan.Value {
	shape := n.Shape(in)
	return n.Add(plan.Step{Op: op, In: []plan.Value{in}, Window: w}, w.Over(shape, w.PadTop, w.PadLeft, shape.C))
}

// GlobalAverage adds the mean of each channel.
func (n *Net) GlobalAverage(in plan.Value) plan.Value {
	return n.Pool(plan.AveragePool, in, plan.Window{H: n.Shape(in).H, W: n.Shape(in).W, StrideH: 1, StrideW: 1})
}

// Plan finishes the network. It panics on an invalid one, which is a mistake in
// the calling code.
func (n *Net) Plan(output plan.Value) *plan.Plan {
	p, err := n.Finish(output)
	if err != nil {
		panic(err)
	}
	return p
}

// Inputs returns a [sample][element] tensor for each input of the plan: the
// image is uniform in [0, 1), and any other in [−1, 1).
func Inputs(p *plan.Plan, samples int, seed uint64) [][]float32 {
	random := rand.New(rand.NewPCG(seed, 2))
	inputs := make([][]float32, len(p.Inputs))
	for i, input := range p.Inputs {
		inputs[i] = make([]float32, samples*p.Shapes[input].Size())
		for j := range inputs[i] {
			inputs[i][j] = random.Float32()
			if i > 0 {
				inputs[i][j] = 2*inputs[i][j] - 1
			}
		}
	}
	return inputs
}

func vector(size int) plan.Shape { return plan.Shape{H: 1, W: 1, C: size} }

// Shortcut is how a ResNet's shortcut follows a change of shape.
type Shortcut int

const (
	// Padded subsamples and adds zero channels (He et al.'s option A).
	Padded Shortcut = iota
	// Projected is a strided 1×1 convolution (option B).
	Projected
)

// ResNet is a CIFAR ResNet of depth 6n+2, from 32×32×3 to 10 logits.
func ResNet(depth int, shortcut Shortcut, seed uint64) *plan.Plan {
	n := NewNet(seed, plan.Shape{H: 32, W: 32, C: 3})
	x := n.Conv(n.Image, 16, plan.Square(3, 1, 1), plan.None, relu)
	for _, channels := range []int{16, 32, 64} {
		for range (depth - 2) / 6 {
			stride := channels / n.Shape(x).C
			inner := n.Conv(x, channels, plan.Square(3, stride, 1), plan.None, relu)
			switch {
			case stride == 1:
			case shortcut == Projected:
				x = n.Conv(x, channels, plan.Square(1, 2, 0), plan.None, identity)
			default:
				x = n.Add(plan.Step{
					Op: plan.Slice, In: []plan.Value{x}, Window: plan.Square(1, 2, 0), ChannelOffset: -channels / 4,
				}, n.Shape(inner))
			}
			// A damped branch keeps deep networks within half precision's range.
			step := n.weighted(plan.Conv, inner, channels, 9*channels, relu)
			step.Window = plan.Square(3, 1, 1)
			for i := range step.Weights {
				step.Weights[i] /= 2
			}
			x = n.AddResidual(step, n.Shape(inner), x)
		}
	}
	return n.Plan(n.Dense(n.GlobalAverage(x), 10, plan.None, identity))
}
