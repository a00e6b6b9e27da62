//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
)

// What the kernels call each kind that they know.
var (
	activationKinds = map[plan.ActivationKind]C.int32_t{
		plan.Identity: C.kIdentity, plan.ReLU: C.kReLU, plan.LeakyReLU: C.kLeakyReLU, plan.Clip: C.kClip,
		plan.Sigmoid: C.kSigmoid, plan.Tanh: C.kTanh, plan.SiLU: C.kSiLU, plan.GELU: C.kGELU, plan.TanhGELU: C.kTanhGELU,
		plan.HardSwish: C.kHardSwish, plan.ELU: C.kELU, plan.Sqrt: C.kSqrt, plan.Reciprocal: C.kReciprocal, plan.Softplus: C.kSoftplus,
	}
	headKinds = map[device.HeadActivation]C.int32_t{
		device.Softmax: C.kSoftmaxHead, device.Sigmoid: C.kSigmoidHead, device.Probability: C.kProbabilityHead,
	}
	instructionKinds = map[circuit.Op]C.int32_t{
		circuit.Linear: C.kLinear, circuit.LogSumExp: C.kLogSumExp, circuit.Log: C.kLog, circuit.Exp: C.kExp,
	}
	scoreKinds = map[device.ScoreKind]C.int32_t{device.LAC: C.kLAC, device.APS: C.kAPS, device.Vote: C.kVote}
)

// lookUp fails the builder on a kind that the kernels do not know.
func lookUp[Kind comparable, Value any](b *builder, known map[Kind]Value, kind Kind) Value {
	value, found := known[kind]
	if !found {
		b.fail(fmt.Errorf("the GPU has no kernel for the %T %v", kind, kind))
	}
	return value
}

func (b *builder) activation(a plan.Activation) C.Activation {
	return C.Activation{kind: lookUp(b, activationKinds, a.Kind), slope: C.float(a.Slope), min: C.float(a.Min), max: C.float(a.Max)}
}
