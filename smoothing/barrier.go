package smoothing

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// maximise raises gains·x subject to x ≥ 0 and rows·x ≤ limits, for rows in
// [0, 1] and positive limits. It takes Newton steps on a logarithmic barrier,
// since the simplex method often fails on rows that are so nearly equal. Every
// step stays feasible, so wherever it stops, x can be used.
func maximise(gains []float64, rows *mat.Dense, limits []float64) []float64 {
	const mostSteps, firstWeight, lastWeight = 60, 1e-2, 1e-8
	constraints, variables := rows.Dims()
	x := slices.Repeat([]float64{slices.Min(limits) / float64(2*variables)}, variables)
	// Each variable is measured in units of itself, and each row in units of its slack.
	scaled := mat.NewDense(variables, constraints, nil)
	gradient, step, used := mat.NewVecDense(variables, nil), mat.NewVecDense(variables, nil), mat.NewVecDense(constraints, nil)
	hessian := mat.NewSymDense(variables, nil)
	var factor mat.Cholesky
	for weight := firstWeight; weight > lastWeight/2; weight /= 10 {
		for range mostSteps {
			used.MulVec(rows, mat.NewVecDense(variables, x))
			for i, limit := range limits {
				perSlack := 1 / (limit - used.AtVec(i))
				for j, entry := range rows.RawRowView(i) {
					scaled.Set(j, i, entry*x[j]*perSlack)
				}
			}
			hessian.SymOuterK(1, scaled)
			for j := range x {
				gradient.SetVec(j, gains[j]*x[j]/weight+1-floats.Sum(scaled.RawRowView(j)))
				hessian.SetSym(j, j, hessian.At(j, j)+1)
			}
			if !factor.Factorize(hessian) {
				return x
			}
			_ = factor.SolveVecTo(step, gradient) // a poor condition only makes for a poor step
			if !(mat.Dot(step, gradient) > 0.1) {
				break
			}
			// Go at most half way to any boundary.
			used.MulVec(scaled.T(), step)
			length := 1 / max(1, 2*mat.Max(used), -2*mat.Min(step))
			for j := range x {
				x[j] *= 1 + length*step.AtVec(j)
			}
		}
	}
	return x
}
