package interpret

import (
	"fmt"
	"math"

	"colep/internal/network/plan"
)

// slope is the derivative of an activation. For a basic kind, at is the
// activation's output; for the others, its input.
func slope(a plan.Activation, at float64) float64 {
	choose := func(condition bool, yes, no float64) float64 {
		if condition {
			return yes
		}
		return no
	}
	switch x, y := at, at; a.Kind {
	case plan.Identity:
		return 1
	case plan.ReLU:
		return choose(y <= 0, 0, 1)
	case plan.LeakyReLU:
		return choose(y <= 0, float64(a.Slope), 1)
	case plan.Clip:
		return choose(y <= float64(a.Min) || y >= float64(a.Max), 0, 1)
	case plan.Sigmoid:
		return y * (1 - y)
	case plan.Tanh:
		return 1 - y*y
	case plan.SiLU:
		gate := 1 / (1 + math.Exp(-x))
		return gate * (1 + x*(1-gate))
	case plan.GELU:
		return math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
	case plan.TanhGELU:
		const cubic = 0.044715
		scale := math.Sqrt(2 / math.Pi)
		t := math.Tanh(scale * (x + cubic*x*x*x))
		return (1+t)/2 + x*(1-t*t)*scale*(1+3*cubic*x*x)/2
	case plan.HardSwish:
		return choose(x <= -3, 0, choose(x >= 3, 1, x/3+0.5))
	case plan.ELU:
		return choose(x > 0, 1, float64(a.Slope)*math.Exp(x))
	case plan.Sqrt:
		return choose(x == 0, 0, 0.5/math.Sqrt(x))
	case plan.Reciprocal:
		return -1 / (x * x)
	case plan.Softplus:
		return 1 / (1 + math.Exp(-x))
	}
	panic(fmt.Sprint("unknown activation ", a.Kind))
}
