//go:build gpu

package cuda

import "colep/internal/network/plan"

// layer is a Conv or Dense step restated as a convolution between tensors whose
// padding counts as channels, with weights and biases of zero.
type layer struct {
	in, out plan.Shape
	window  plan.Window
	weights []float32 // [out C][window H][window W][in C]
	bias    []float32
}

func (l *layer) taps() int { return l.window.H * l.window.W }

// depth is the number of terms in each output.
func (l *layer) depth() int { return l.taps() * l.in.C }

func newLayer(step *plan.Step, in, out *tensor) *layer {
	switch {
	case step.Op == plan.Dense:
		return denseLayer(step, in, out)
	case !in.half || in.pitch != 4:
		return groupedLayer(step, in, out, 1, 1)
	case step.Window.StrideW%2 == 0:
		return groupedLayer(step, in, out, 2, 1)
	}
	return groupedLayer(step, in, out, 2, 2)
}

// denseLayer is a 1×1 convolution of a single pixel.
func denseLayer(step *plan.Step, in, out *tensor) *layer {
	l := &layer{in: vector(in.elements()), out: vector(out.elements()), window: plan.Square(1, 1, 0)}
	l.weights, l.bias = make([]float32, l.out.C*l.in.C), make([]float32, l.out.C)
	for i, bias := range step.Bias {
		padded := i/out.C*out.pitch + i%out.C
		l.bias[padded] = bias
		for pixel := range in.H * in.W {
			copy(l.weights[padded*l.in.C+pixel*in.pitch:], step.Weights[i*in.Size()+pixel*in.C:][:in.C])
		}
	}
	return l
}

// groupedLayer treats inGroup neighbouring input pixels as one, and likewise
// outGroup outputs. Pairs of colour pixels fill six of a tensor core's eight
// channels, where single ones would fill three.
func groupedLayer(step *plan.Step, in, out *tensor, inGroup, outGroup int) *layer {
	w := step.Window
	l := &layer{
		in:     plan.Shape{H: in.H, W: in.W / inGroup, C: in.pitch * inGroup},
		out:    plan.Shape{H: out.H, W: out.W / outGroup, C: out.pitch * outGroup},
		window: w,
	}
	l.window.StrideW, l.window.PadLeft = w.StrideW*outGroup/inGroup, ceilDiv(w.PadLeft, inGroup)
	lead := l.window.PadLeft*inGroup - w.PadLeft // unused pixels before the first window
	l.window.W = ceilDiv(lead+(outGroup-1)*w.StrideW+w.W, inGroup)
	l.weights, l.bias = make([]float32, l.out.C*l.depth()), make([]float32, l.out.C)
	for member := range outGroup {
		copy(l.bias[member*out.pitch:], step.Bias)
		for row := range out.C * w.H {
			to := l.weights[(member*out.pitch*w.H+row)*l.window.W*l.in.C:]
			for x := range w.W {
				copy(to[(lead+member*w.StrideW+x)*in.pitch:], step.Weights[(row*w.W+x)*in.C:][:in.C])
			}
		}
	}
	return l
}

// paddedBias has zeros up to so many channels.
func (l *layer) paddedBias(channels int) []float32 {
	bias := make([]float32, channels)
	copy(bias, l.bias)
	return bias
}
