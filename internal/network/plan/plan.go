// Package plan describes a network as a short list of fused steps with fixed
// shapes. Every device, the float64 reference, input gradients and bound
// propagation work from this one description.
//
// A plan speaks of one sample; the batch is the device's business. Tensors are
// dense and channels last: element (y, x, c) is at (y*W+x)*C + c.
package plan

import (
	"slices"

	"colep/internal/input/extent"
)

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

	// ActivationGradient is In[0] times the slope of the activation Of. In[1] is
	// that activation's output if its kind is Basic, and otherwise its input. The
	// slope is that of the flatter side at a kink.
	ActivationGradient
	// MaxPoolGradient adds each element of In[0] to the place of the first
	// largest element of In[1], the pool's input, under its Window.
	MaxPoolGradient
	// AveragePoolGradient is the transpose of AveragePool, applied to In[0].
	AveragePoolGradient

	// GroupedConv is Conv within each of Groups equal runs of the input's and
	// the output's channels. Weights are [out C][window H][window W][in C/Groups].
	GroupedConv
	// LayerNorm is Weights[c]*(x-mean)/√(variance+Epsilon) + Bias[c], with the
	// mean and the biased variance of each pixel's channels.
	LayerNorm
	// GroupNorm is the same with the mean and variance, over all pixels, of each
	// of Groups equal runs of channels.
	GroupNorm
	// Multiply is In[0] times In[1], element by element. In[0] has the output's
	// shape; each of In[1]'s H, W and C is the output's, or 1 to be repeated.
	Multiply
	// MatMul multiplies each matrix of In[0] by the matching one of In[1]. See
	// Product.
	MatMul
	// Softmax normalises each pixel's channels.
	Softmax
	// Resample mixes rows and columns, each channel by itself: output (y, x) is
	// the sum of r.Weight*c.Weight*in[r.From][c.From] over r in Rows[y] and c in
	// Columns[x]. A list of taps may be empty, or as long as the input.
	Resample

	// LayerNormGradient carries In[0], a derivative by (x-mean)/√(variance+Epsilon),
	// back to x, which is In[1].
	LayerNormGradient
	// GroupNormGradient does so for a GroupNorm.
	GroupNormGradient
)

// Weighted reports whether steps of this kind have weights and a bias. Only
// those may have a residual and an activation.
func (op Op) Weighted() bool {
	return slices.Contains([]Op{Conv, GroupedConv, Dense, Affine, LayerNorm, GroupNorm}, op)
}

// Tap is one term of a Resample, along one axis.
type Tap struct {
	From   int32
	Weight float32
}

// Window places output (y, x) over the inputs from (y*StrideH-PadTop,
// x*StrideW-PadLeft). The output's shape implies the bottom and right padding.
type Window struct {
	H, W             int
	StrideH, StrideW int
	PadTop, PadLeft  int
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
	Groups        int
	Epsilon       float32
	Product       Product
	Rows, Columns [][]Tap
}

// Ending is a last function that was taken off a network's output, so that its
// plan ends in logits. It is empty if there was none.
type Ending string

// The endings, as run folders spell them.
const (
	SoftmaxEnding Ending = "softmax"
	SigmoidEnding Ending = "sigmoid"
	// ProbabilityEnding marks an output whose softmaxes or sigmoids lie too deep to
	// be taken off. It alone is not logits.
	ProbabilityEnding Ending = "probabilities"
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
