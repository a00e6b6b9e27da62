package device

import (
	"fmt"
	"math"
	"slices"
)

// Activate appends a head's probabilities for one row of logits, in float64.
func Activate[T float32 | float64](outputs []float64, head Head, logits []T) []float64 {
	for _, column := range head.Columns {
		outputs = append(outputs, float64(logits[column]))
	}
	own, temperature := outputs[len(outputs)-len(head.Columns):], float64(head.Temperature)
	switch head.Activation {
	case Probability:
	case Sigmoid:
		for i, z := range own {
			own[i] = 1 / (1 + math.Exp(-z/temperature))
		}
	case Softmax:
		largest, total := slices.Max(own), 0.0
		for i, z := range own {
			own[i] = math.Exp((z - largest) / temperature)
			total += own[i]
		}
		for i := range own {
			own[i] /= total
		}
	default:
		panic(fmt.Sprint("unknown head activation ", head.Activation))
	}
	return outputs
}

// Chain multiplies slopes, in place, by the Jacobian of the activation that gave
// these outputs. The Jacobian is symmetric, so it carries a gradient back to the
// logits, and equally a change of the logits forward to the outputs.
func (h Head) Chain(outputs, slopes []float64) {
	temperature := float64(h.Temperature)
	switch h.Activation {
	case Probability:
	case Sigmoid:
		for i, p := range outputs {
			slopes[i] *= p * (1 - p) / temperature
		}
	case Softmax:
		// Measuring from the likeliest output's slope keeps a saturated softmax
		// from cancelling its own gradient.
		base, mean := slopes[slices.Index(outputs, slices.Max(outputs))], 0.0
		for i, p := range outputs {
			mean += p * (slopes[i] - base)
		}
		for i, p := range outputs {
			slopes[i] = p * (slopes[i] - base - mean) / temperature
		}
	default:
		panic(fmt.Sprint("unknown head activation ", h.Activation))
	}
}
