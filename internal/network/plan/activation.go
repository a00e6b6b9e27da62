package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// ActivationKind is one of the functions that a step can end in.
type ActivationKind int

const (
	// Identity leaves the value as it is.
	Identity ActivationKind = iota
	// ReLU is max(x, 0).
	ReLU
	// LeakyReLU is x above 0 and Slope*x below, with Slope in (0, 1].
	LeakyReLU
	// Clip limits x to [Min, Max].
	Clip
	// Sigmoid is 1/(1+exp(-x)).
	Sigmoid
	// Tanh is the hyperbolic tangent.
	Tanh

	// SiLU is x/(1+exp(-x)).
	SiLU
	// GELU is x*(1+erf(x/√2))/2.
	GELU
	// TanhGELU is x*(1+tanh(√(2/π)*(x+0.044715*x³)))/2.
	TanhGELU
	// HardSwish is x*min(max(x/6+1/2, 0), 1). Its slope is 0 at -3 and 1 at 3.
	HardSwish
	// ELU is x above 0 and Slope*(exp(x)-1) elsewhere.
	ELU
	// Sqrt is the square root. Its slope at 0 counts as 0.
	Sqrt
	// Reciprocal is 1/x.
	Reciprocal
	// Softplus is ln(1+exp(x)).
	Softplus
)

var activationNames = map[ActivationKind]string{
	Identity: "identity", ReLU: "ReLU", LeakyReLU: "leaky ReLU", Clip: "clip", Sigmoid: "sigmoid", Tanh: "tanh",
	SiLU: "SiLU", GELU: "GELU", TanhGELU: "tanh GELU", HardSwish: "hard swish", ELU: "ELU", Sqrt: "square root", Reciprocal: "reciprocal",
	Softplus: "softplus",
}

func (k ActivationKind) String() string {
	return cmp.Or(activationNames[k], fmt.Sprintf("ActivationKind(%d)", int(k)))
}

// Basic reports whether a kind is one of the first six. Those never decrease, and
// their output tells their slope.
func (k ActivationKind) Basic() bool {
	return slices.Contains([]ActivationKind{Identity, ReLU, LeakyReLU, Clip, Sigmoid, Tanh}, k)
}

// Activation is an elementwise function. NaN passes through every kind, so
// that an overflow reaches the logits and is reported.
type Activation struct {
	Kind            ActivationKind
	Slope, Min, Max float32
}

// At is the activation's value at x.
func (a Activation) At(x float64) float64 {
	switch a.Kind {
	case Identity:
		return x
	case ReLU:
		return max(x, 0)
	case LeakyReLU:
		return max(x, float64(a.Slope)*x)
	case Clip:
		return min(max(x, float64(a.Min)), float64(a.Max))
	case Sigmoid:
		return 1 / (1 + math.Exp(-x))
	case Tanh:
		return math.Tanh(x)
	case SiLU:
		return x / (1 + math.Exp(-x))
	case GELU:
		return x * math.Erfc(-x/math.Sqrt2) / 2
	case TanhGELU:
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	case HardSwish:
		return x * min(max(x/6+0.5, 0), 1)
	case ELU:
		return max(x, 0) + float64(a.Slope)*math.Expm1(min(x, 0))
	case Sqrt:
		return math.Sqrt(x)
	case Reciprocal:
		return 1 / x
	case Softplus:
		return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x)))
	}
	panic(fmt.Sprint("unknown activation ", a.Kind))
}

func (a Activation) check() error {
	switch {
	case activationNames[a.Kind] == "",
		a.Kind == LeakyReLU && !(a.Slope > 0 && a.Slope <= 1),
		a.Kind == ELU && a.Slope-a.Slope != 0,
		a.Kind == Clip && !(-math.MaxFloat32 <= a.Min && a.Min <= a.Max && a.Max <= math.MaxFloat32):
		return fmt.Errorf("its activation %+v is out of range", a)
	}
	return nil
}
