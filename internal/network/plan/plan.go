// Package plan describes a network as a short list of fused steps with fixed
// shapes. Every device, the float64 reference, input gradients and bound
// propagation work from this one description.
//
// A plan speaks of one sample; the batch is the device's business. Tensors are
// dense and channels last: element (y, x, c) is at (y*W+x)*C + c.
package plan

import "colep/internal/input/extent"

// Shape is the extent of one sample's tensor. A vector is 1×1×C.
type Shape = extent.Shape

// Value names a tensor by its index in Plan.Shapes. Each is written once.
type Value int

// None stands for an absent operand.
const None Value = -1

// Op is what a step computes before its residual and activation.
type Op int

const (
	// Conv is a convolution over Window with zero padding. Weights are
	// [out C][window H][window W][in C]; Bias has one value per output channel.
	Conv Op = iota
	// Dense reads its input as a flat vector. Weights are [out size][in size];
	// Bias has one value per output element. The output may have any shape.
	Dense
	// Affine is Weights[c]*x + Bias[c]. It also carries a residual or an
	// activation that could not be fused into another step.
	Affine
	// MaxPool is the largest input under Window; padding never wins.
	MaxPool
	// AveragePool is the sum under Window over the number of inputs that it
	// covers, or over the whole window's area if CountPadding is set.
	AveragePool
	// Slice copies in[y*StrideH-PadTop][x*StrideW-PadLeft][c+ChannelOffset],
	// and gives 0 outside the input. Pads and the offset may be negative.
	Slice
	// Gather copies flat element Index[i], and gives 0 where that is negative.
	Gather
	// Concat gives each of the output's H*W rows an equal, consecutive share
	// of every input in turn: it joins channels or, for a vector, whole tensors.
	Concat

	// ActivationGradient is In[0] times the slope of the activation Of at the
	// point where it gave In[1]. The slope is that of the flat side at a kink.
	ActivationGradient
	// MaxPoolGradient adds each element of In[0] to the place of the first
	// largest element of In[1], the pool's input, under its Window.
	MaxPoolGradient
	// AveragePoolGradient is the transpose of AveragePool, applied to In[0].
	AveragePoolGradient
)

// Weighted reports whether steps of this kind have weights and a bias. Only
// those may have a residual and an activation.
func (op Op) Weighted() bool { return op == Conv || op == Dense || op == Affine }

// Window places output (y, x) over the inputs from (y*StrideH-PadTop,
// x*StrideW-PadLeft). The output's shape implies the bottom and right padding.
type Window struct {
	H, W             int
	StrideH, StrideW int
	PadTop, PadLeft  int
}

// ActivationKind is one of the non-decreasing functions that a step can end in.
type ActivationKind int

const (
	// Identity leaves the value as it is.
	Identity ActivationKind = iota
	// ReLU is max(x, 0).
	ReLU
	// LeakyReLU is x above 0 and Slope*x below, with Slope in (0, 1].
	LeakyReLU
	// Clip limits x to [Min, Max].
	Clip
	// Sigmoid is 1/(1+exp(-x)).
	Sigmoid
	// Tanh is the hyperbolic tangent.
	Tanh
)

// Activation is an elementwise function. NaN passes through every kind, so
// that an overflow reaches the logits and is reported.
type Activation struct {
	Kind            ActivationKind
	Slope, Min, Max float32
}

// Step computes Out = Activation(Op(In) + Residual).
type Step struct {
	Op         Op
	Name       string // the ONNX node that it came from, for messages
	In         []Value
	Out        Value
	Residual   Value // None, or a value of Out's shape
	Activation Activation

	Window        Window
	Weights, Bias []float32
	CountPadding  bool
	ChannelOffset int
	Index         []int32
	Of            Activation
}

// Ending is a last function that was taken off a network's output, so that
// plans always end in logits. It is empty if there was none.
type Ending string

// The endings, as run folders spell them.
const (
	SoftmaxEnding Ending = "softmax"
	SigmoidEnding Ending = "sigmoid"
)

// Port is the range of the plan's output that one ONNX output fills.
type Port struct {
	Name          string
	Offset, Width int
	EndsIn        Ending
}

// Plan is a network. Inputs[0] is the image; a gradient plan has a second
// input, the derivative of the objective by the logits.
type Plan struct {
	Shapes []Shape
	Steps  []Step // in the order that they run
	Inputs []Value
	Output Value
	Ports  []Port
}

// InputShape is the shape of the image.
func (p *Plan) InputShape() Shape { return p.Shapes[p.Inputs[0]] }

// OutputSize is the number of values that one sample yields.
func (p *Plan) OutputSize() int { return p.Shapes[p.Output].Size() }
