package interpret

import "colep/internal/network/plan"

func multiply(a, b []float64, bShape plan.Shape, out []float64, outShape plan.Shape) {
	for i := range out {
		y, x, c := coordinates(i, outShape)
		out[i] = a[i] * b[place(y%bShape.H, x%bShape.W, c%bShape.C, bShape)]
	}
}

func matMul(p plan.Product, a []float64, aShape plan.Shape, b []float64, bShape plan.Shape, out []float64, outShape plan.Shape) {
	result := p.Out()
	_, depth := p.A.Dims()
	for m := range result.Count(outShape) {
		for row := range result.Rows {
			for column := range result.Columns {
				sum := 0.0
				for k := range depth {
					sum += a[p.A.Place(aShape, m, row, k)] * b[p.B.Place(bShape, m, k, column)]
				}
				out[result.Place(outShape, m, row, column)] = float64(p.Scale) * sum
			}
		}
	}
}
