package circuit

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestExponentiateMatchesTheLibrary(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	in := []float64{0, math.Inf(-1), -700, -699.999, 699.999, -745, 709}
	for range 100_000 {
		in = append(in, (1450*rng.Float64()-745)/math.Pow(10, float64(rng.IntN(5))))
	}
	got, want := make([]float64, len(in)), make([]float64, len(in))
	for i, x := range in {
		want[i] = math.Exp(x)
	}
	exponentiate(got, in)
	expectClose(t, "exp", got, want, 0x1p-50, 0)

	exponentiate(got, []float64{math.NaN(), math.Inf(1), 0})
	if !math.IsNaN(got[0]) || !math.IsInf(got[1], 1) || got[2] != 1 {
		t.Errorf("got %v", got[:3])
	}
}
