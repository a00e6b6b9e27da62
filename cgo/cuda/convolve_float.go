//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"math"

	"colep/internal/network/plan"
)

// These match convolve_float.cu.
const (
	floatThreads = 256
	floatDepth   = 16
)

func floatTile(channels int) (rows, columns int) {
	switch {
	case channels <= 16:
		return 256, 16
	case channels <= 32:
		return 256, 32
	}
	return 128, 64
}

func (b *builder) convolveFloat(m *model, step *plan.Step) {
	in, residual, out := m.operands(step)
	activation := step.Activation
	if !activation.Kind.Basic() {
		out, activation = b.activateApart(activation, out), plan.Activation{}
	}
	l := newLayer(step, in, out)
	tileRows, tileColumns := floatTile(l.out.C)
	depth, columns := roundUp(l.depth(), floatDepth), roundUp(l.out.C, tileColumns)

	weights := make([]float32, depth*columns)
	for i, weight := range l.weights {
		weights[i%l.depth()*columns+i/l.depth()] = weight
	}
	arguments := C.FloatConvolutionArguments{
		window: windowOf(l.window), activation: b.activation(activation),
		weights: upload(b, weights), bias: upload(b, l.paddedBias(columns)), taps: upload(b, floatTaps(l, depth)),
		depth: i32(depth), columns: i32(columns),
	}
	name := fmt.Sprintf("convolve_float_%dx%d", tileRows, tileColumns)
	k := b.kernel(name)
	b.add(operation{name: name, reads: []*tensor{in, residual}, writes: []*tensor{out}, launch: func(on batch) error {
		a := arguments
		a.in, a.residual, a.out = on.viewAs(in, l.in), on.viewAs(residual, l.out), on.viewAs(out, l.out)
		a.samples = i32(on.samples)
		return launch(on, k, grid{
			across: ceilDiv(on.samples*l.out.H*l.out.W, tileRows), down: columns / tileColumns,
			threads: floatThreads, sharedBytes: 4 * floatDepth * (tileRows + 4 + tileColumns),
		}, &a)
	}})
	l.weights = nil // the operation keeps only the shapes alive
}

// floatTaps locates every four terms of the depth within a window. Those that
// pad the depth lie far outside any input.
func floatTaps(l *layer, depth int) []C.Tap {
	taps := make([]C.Tap, depth/4)
	for i := range taps {
		tap, c := 4*i/l.in.C, 4*i%l.in.C
		y, x := tap/l.window.W, tap%l.window.W
		taps[i] = C.Tap{y: i32(y), x: i32(x), offset: i32((y*l.in.W+x)*l.in.C + c)}
		if tap >= l.taps() {
			taps[i] = C.Tap{y: math.MinInt32 / 2}
		}
	}
	return taps
}
