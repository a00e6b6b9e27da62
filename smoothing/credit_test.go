package smoothing

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
)

// summed is the mean of f(K) for K ~ Bin(draws, p), by direct summation.
func summed(draws int, p float64, f func(int) float64) float64 {
	if p == 0 || p == 1 {
		return f(int(p) * draws)
	}
	law, mean, mass := distuv.Binomial{N: float64(draws), P: p}, 0.0, 0.0
	reach := 9*law.StdDev() + 40
	for count := int(max(0, law.Mean()-reach)); count <= min(draws, int(law.Mean()+reach)); count++ {
		chance := law.Prob(float64(count))
		mean, mass = mean+chance*f(count), mass+chance
	}
	return mean / mass
}

// flattery is the most by which a credit exceeds the chance of being kept, at random p.
func flattery(credit Credit, query Query, random *rand.Rand) float64 {
	most := math.Inf(-1)
	for i := range 60 {
		p := []float64{0, 1, random.Float64(), distuv.UnitNormal.CDF(3*random.NormFloat64() + 1), query.inverse(random.Float64())}[min(i, 2+i%3)]
		attacked := distuv.UnitNormal.CDF(distuv.UnitNormal.Quantile(p) - query.Rho)
		keep := summed(query.Draws, attacked, func(count int) float64 { return min(1, float64(4*count/query.Draws)) })
		most = max(most, summed(credit.Draws(), p, credit.At)-math.Pow(keep, float64(max(1, query.Tries))))
	}
	return most
}

func TestACreditNeverFlattersAQuery(t *testing.T) {
	random, caught := rand.New(rand.NewPCG(1, 9)), 0
	const trials = 24
	for trial := range trials {
		draws := int(math.Exp2(23 * random.Float64() * random.Float64()))
		query := Query{Draws: int(math.Exp2(8.003 * random.Float64())), Rho: 4 * random.Float64() * random.Float64(), Tries: []int{0, 1, 10, 1000}[trial%4]}
		credit, err := NewCredit(draws, query)
		if err != nil {
			t.Fatal(err)
		}
		if excess := flattery(credit, query, random); !(excess <= 0) {
			t.Errorf("%d draws, %+v: the credit is %g too high", draws, query, excess)
		}
		var rises []float64
		for i := 1; i < len(credit.values); i++ {
			if rises = append(rises, credit.values[i]-credit.values[i-1]); !(rises[i-1] >= 0) {
				t.Errorf("%d draws, %+v: the credit falls", draws, query)
			}
		}
		// The same fit, before its excess is taken off.
		if flattery(credit.knots.credit(rises, 0), query, random) > 0 {
			caught++
		}
	}
	if caught < trials/2 {
		t.Errorf("only %d of %d fits fail without their correction, so this test shows little", caught, trials)
	}
}

func TestCreditsAtTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 9))
	for _, draws := range []int{1, 1 << 23} {
		for _, query := range []Query{{1, 0, 1}, {1, 4, 1}, {256, 0, 1}, {256, 4, 1}, {32, 1000, 1}} {
			credit, err := NewCredit(draws, query)
			if err != nil || !(credit.At(0) > -0.001 && credit.At(draws) <= 1 && flattery(credit, query, random) <= 0) {
				t.Errorf("%d draws, %+v: %v, %v", draws, query, credit.values, err)
			}
		}
	}
	for _, query := range []Query{{0, 1, 1}, {257, 1, 1}, {8, -1, 1}, {8, math.NaN(), 1}} {
		if _, err := NewCredit(8, query); err == nil {
			t.Errorf("%+v was accepted", query)
		}
	}
}

func TestACreditIsNearlyTheChanceOfBeingKept(t *testing.T) {
	query := Query{Draws: 8, Rho: 1}
	credit, _ := NewCredit(256, query)
	for _, p := range []float64{0.5, 0.8, 0.9, 0.99} {
		if got, want := summed(256, p, credit.At), query.Keep(p); !(got > want-0.005) {
			t.Errorf("at %g the credit's mean is %g, of %g", p, got, want)
		}
	}
}

func BenchmarkNewCredit(b *testing.B) {
	for _, draws := range []int{1, 32, 256, 10_000, 1 << 18, 1 << 20, 1 << 23} {
		for _, query := range []Query{{1, 0, 1}, {32, 1, 1}, {256, 0, 1}, {256, 4, 1}} {
			b.Run(fmt.Sprint(draws, query), func(b *testing.B) {
				for b.Loop() {
					_, _ = NewCredit(draws, query)
				}
			})
		}
	}
}
