package conformal_test

import (
	"fmt"

	"colep/conformal"
)

func steady(score float64) conformal.Evidence {
	var evidence conformal.Evidence
	for range 10000 {
		evidence.Moments.Add(score)
	}
	return evidence
}

// Calibrate on the true labels of clean images, then test every label of an
// input that may have been attacked.
func Example() {
	certificate := conformal.RSCPPlus{Rho: 0.5}
	var values []float64
	for i := range 99 {
		values = append(values, certificate.Calibrate(steady(0.5+float64(i)/200)))
	}
	q, err := conformal.Threshold(values, certificate.Level(0.1))
	if err != nil {
		panic(err)
	}
	var tested []float64
	for _, score := range []float64{0.55, 0.4, 0.05} {
		tested = append(tested, certificate.Test(steady(score)))
	}
	fmt.Printf("threshold %.3f keeps %v\n", q, conformal.Set(tested, []float64{q, q, q}))
	// Output: threshold 0.328 keeps [0 1]
}
