// Package reference computes in float64, slowly and plainly, all that a device
// computes. Kernels are checked against it.
package reference

import (
	"math"

	"colep/internal/network/interpret"
	"colep/internal/network/plan"
)

// Widen converts to float64.
func Widen(values []float32) []float64 {
	wide := make([]float64, len(values))
	for i, value := range values {
		wide[i] = float64(value)
	}
	return wide
}

// Forward runs a valid plan on one sample.
func Forward(p *plan.Plan, inputs ...[]float64) []float64 { return Values(p, inputs...)[p.Output] }

// Batch runs a valid plan on [sample][element] tensors, as device.Network does.
func Batch(p *plan.Plan, inputs ...[]float32) []float64 {
	var outputs []float64
	for sample := range len(inputs[0]) / p.InputShape().Size() {
		one := make([][]float64, len(inputs))
		for i, input := range inputs {
			size := p.Shapes[p.Inputs[i]].Size()
			one[i] = Widen(input[sample*size : (sample+1)*size])
		}
		outputs = append(outputs, Forward(p, one...)...)
	}
	return outputs
}

// Values runs a valid plan on one sample, and returns every value's tensor.
func Values(p *plan.Plan, inputs ...[]float64) [][]float64 { return interpret.Values(p, inputs...) }

// Distance is the largest difference between got and want, over the larger of
// 1 and want's largest magnitude. It is +Inf if the lengths differ or anything
// is NaN, so that no tolerance lets those pass.
func Distance[T float32 | float64](got []T, want []float64) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	worst, scale := 0.0, 1.0
	for i, w := range want {
		worst, scale = max(worst, math.Abs(float64(got[i])-w)), max(scale, math.Abs(w))
	}
	if math.IsNaN(worst / scale) {
		return math.Inf(1)
	}
	return worst / scale
}
