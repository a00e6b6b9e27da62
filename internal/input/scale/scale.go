// Package scale tells queries in other units from those like a run's own inputs.
//
// Every measure of an input moves by no more than the input does in ℓ2, and every
// limit allows for the radius. So no attack gets a query like the run's inputs refused.
package scale

import (
	"fmt"
	"math"
	"slices"
)

// Measures are those of one input.
type Measures struct {
	peak     float64 // its largest magnitude
	size     float64 // its norm without that value, which may be an honest outlier
	outside  float64 // its distance from [0, 1]
	negative float64 // its distance from [0, ∞)
	values   int
}

// Measure takes finite values, in any order.
func Measure(values []float32) Measures {
	m := Measures{values: len(values)}
	for _, single := range values {
		value := float64(single)
		lesser, below, above := math.Abs(value), 0.0, 0.0
		if lesser > m.peak {
			lesser, m.peak = m.peak, lesser
		}
		if value < 0 {
			below = value
		} else if value > 1 {
			above = value - 1
		}
		// The conversions forbid fused products, so that all machines store one profile.
		m.size += float64(lesser * lesser)
		m.negative += float64(below * below)
		m.outside += float64(above * above)
	}
	m.size, m.outside, m.negative = math.Sqrt(m.size), math.Sqrt(m.outside+m.negative), math.Sqrt(m.negative)
	if len(values) == 1 {
		m.size = m.peak
	}
	return m
}

// CheckNoise refuses values among which float32 is too coarse for noise of this σ.
// Rounding would swallow the noise, and lengthen an attack.
func (m Measures) CheckNoise(sigma float64) error {
	const stepsInSigma, fractionBits = 32, 23
	_, exponent := math.Frexp(m.peak)
	if step := math.Ldexp(1, exponent-1-fractionBits); sigma > 0 && m.peak > 0 && step > sigma/stepsInSigma {
		return fmt.Errorf("it holds a value of size %.3g, where float32 moves in steps of %.3g and would lose noise of σ = %g: "+
			"centre and scale the data, and let the model undo that", m.peak, step, sigma)
	}
	return nil
}

// Profile is how the measures of a run's inputs are spread. It holds none of them.
type Profile struct {
	Peak     Spread `json:"peak"`
	Size     Spread `json:"size"`
	Outside  Spread `json:"outside"`
	Negative Spread `json:"negative"`
}

// Spread has some quantiles of a measure.
type Spread struct {
	Least  float64 `json:"least"`
	Low    float64 `json:"low"` // one input in fifty is below it
	Median float64 `json:"median"`
	Most   float64 `json:"most"`
}

// Summarise returns nil if the inputs are too few to tell what is usual.
func Summarise(inputs []Measures) *Profile {
	const fewest = 20
	if len(inputs) < fewest {
		return nil
	}
	spread := func(of func(Measures) float64) Spread {
		all := make([]float64, len(inputs))
		for i, m := range inputs {
			all[i] = of(m)
		}
		slices.Sort(all)
		return Spread{all[0], all[len(all)/50], all[len(all)/2], all[len(all)-1]}
	}
	return &Profile{
		Peak: spread(func(m Measures) float64 { return m.peak }), Size: spread(func(m Measures) float64 { return m.size }),
		Outside: spread(func(m Measures) float64 { return m.outside }), Negative: spread(func(m Measures) float64 { return m.negative }),
	}
}
