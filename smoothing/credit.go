package smoothing

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Credit is a non-decreasing function φ on 0…m that never flatters a query on
// average: E φ(K) ≤ Keep(p) for K ~ Bin(m, p), whatever p is. It depends on no data.
type Credit struct {
	knots  ramps
	values []float64 // φ at the knots, between which it is linear
}

// NewCredit finds a credit for so many draws, as large as it can where it matters.
func NewCredit(draws int, query Query) (Credit, error) {
	if draws < 1 || draws > 1<<23 || query.Draws < 1 || query.Draws > 256 || !(query.Rho >= 0) {
		return Credit{}, fmt.Errorf("no credit for %d draws, %d a query and ρ = %g: it takes 1 to 2²³, 1 to 256, and ρ ≥ 0", draws, query.Draws, query.Rho)
	}
	knots := newRamps(draws, query)
	rises := knots.fit(query)
	credit := knots.credit(rises, -knots.excess(rises, query))
	if floats.HasNaN(credit.values) {
		return Credit{}, fmt.Errorf("the credit for %d draws, %d a query and ρ = %g is NaN", draws, query.Draws, query.Rho)
	}
	return credit, nil
}

// Draws is m.
func (c Credit) Draws() int { return c.knots.draws() }

// At is φ(count), for a count from 0 to Draws.
func (c Credit) At(count int) float64 {
	above, exact := slices.BinarySearch(c.knots, count)
	if exact {
		return c.values[above]
	}
	return c.values[above-1] + c.knots.along(above-1, float64(count))*(c.values[above]-c.values[above-1])
}

func (r ramps) credit(rises []float64, start float64) Credit {
	values := append([]float64{start}, rises...)
	return Credit{r, floats.CumSum(values, values)}
}

// places are 2n probabilities: first n spread evenly in deviations, then n over
// the stretch where Keep rises.
func places(n int, query Query) []float64 {
	all := make([]float64, 2*n)
	for i := range n {
		step := 2*float64(i)/float64(n-1) - 1
		all[i], all[n+i] = distuv.UnitNormal.CDF(5*step), query.inverse(distuv.UnitNormal.CDF(4*step))
	}
	return all
}

// fit chooses each ramp's rise by a linear program. It keeps to Keep at a few
// hundred places only, so the guarantee does not rest on it.
func (r ramps) fit(query Query) []float64 {
	const points, leeway = 201, 1e-5
	checked := append(places(points, query), 1)
	means, limits := mat.NewDense(len(checked), len(r)-1, nil), make([]float64, len(checked))
	gains, total := make([]float64, len(r)-1), 0.0
	var scratch []float64
	for i, p := range checked {
		scratch, limits[i] = r.means(p, means.RawRowView(i), scratch), query.Keep(p)+leeway
		if i < points {
			// Most images of a useful model lie about two deviations above the threshold.
			z := 10*float64(i)/(points-1) - 5
			weight := math.Exp(-(z - 2) * (z - 2) / 8)
			floats.AddScaled(gains, weight, means.RawRowView(i))
			total += weight
		}
	}
	floats.Scale(1/total, gains)
	return maximise(gains, means, limits)
}

// excess bounds E φ(K) − Keep(p) over every p. Both rise with p, so between two
// points the first is at most its value at the upper, and the second at least
// its value at the lower.
func (r ramps) excess(rises []float64, query Query) float64 {
	const steps = 5000
	means, lower, most := make([]float64, len(rises)), 0.0, 0.0
	var scratch []float64
	for step := 1; step <= steps; step++ {
		upper := 1.0
		if step < steps {
			upper = query.inverse(float64(step) / steps)
		}
		scratch = r.means(upper, means, scratch)
		most, lower = max(most, floats.Dot(rises, means)-query.Keep(lower)), upper
	}
	return most + 10*neglectedTail
}
