package interpret

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"colep/internal/network/plan"
)

// eachSet visits the sets of elements that share a mean and a variance, with
// those elements standardised and the deviation that they were divided by.
func eachSet(s *plan.Step, x []float64, shape plan.Shape, visit func(set []int, standard []float64, deviation float64)) {
	sets := map[int][]int{}
	for i := range x {
		key := i / shape.C
		if s.Op == plan.GroupNorm || s.Op == plan.GroupNormGradient {
			key = i % shape.C / (shape.C / s.Groups)
		}
		sets[key] = append(sets[key], i)
	}
	for _, set := range sets {
		standard, count := pick(x, set), float64(len(set))
		floats.AddConst(-floats.Sum(standard)/count, standard)
		deviation := math.Sqrt(floats.Dot(standard, standard)/count + float64(s.Epsilon))
		floats.Scale(1/deviation, standard)
		visit(set, standard, deviation)
	}
}

func pick(values []float64, set []int) []float64 {
	picked := make([]float64, len(set))
	for j, i := range set {
		picked[j] = values[i]
	}
	return picked
}

func normalize(s *plan.Step, in []float64, shape plan.Shape, out []float64) {
	eachSet(s, in, shape, func(set []int, standard []float64, _ float64) {
		for j, i := range set {
			out[i] = float64(s.Weights[i%shape.C])*standard[j] + float64(s.Bias[i%shape.C])
		}
	})
}

// normalizeGradient is (d − mean(d) − z·mean(d·z))/deviation, where z is x standardised.
func normalizeGradient(s *plan.Step, derivative, x []float64, shape plan.Shape, out []float64) {
	eachSet(s, x, shape, func(set []int, z []float64, deviation float64) {
		d, count := pick(derivative, set), float64(len(set))
		mean, along := floats.Sum(d)/count, floats.Dot(d, z)/count
		for j, i := range set {
			out[i] = (d[j] - mean - z[j]*along) / deviation
		}
	})
}

func softmax(in []float64, shape plan.Shape, out []float64) {
	for start := 0; start < len(in); start += shape.C {
		total := floats.LogSumExp(in[start:][:shape.C])
		for i := start; i < start+shape.C; i++ {
			out[i] = math.Exp(in[i] - total)
		}
	}
}
