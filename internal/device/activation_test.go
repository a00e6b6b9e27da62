package device

import (
	"math"
	"testing"
)

func TestChainIsTheSlopeOfActivate(t *testing.T) {
	const step = 1e-6
	for _, activation := range []HeadActivation{Softmax, Sigmoid, Probability} {
		head := Head{Columns: []int{2, 0}, Activation: activation, Temperature: 1.5}
		outputs, moved := Activate(nil, head, []float64{0.2, 9, 0.7}), Activate(nil, head, []float64{0.2 + 2*step, 9, 0.7 - step})
		slopes := []float64{-1, 2}
		head.Chain(outputs, slopes)
		for i, slope := range slopes {
			if want := (moved[i] - outputs[i]) / step; !(math.Abs(slope-want) < 1e-5) {
				t.Errorf("activation %d, output %d: slope %g, want %g", activation, i, slope, want)
			}
		}
	}
}

func TestAnUnknownActivationIsNotTheIdentity(t *testing.T) {
	defer func() { _ = recover() }()
	t.Errorf("got %v", Activate(nil, Head{Columns: []int{0}, Activation: 7}, []float32{1}))
}
