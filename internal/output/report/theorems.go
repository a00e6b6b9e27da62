package report

import "colep/internal/results"

// classCounts sum up Theorems 4 and 5 over the classes that have estimates.
type classCounts struct {
	// Applies counts those for which Theorem 5 gives a probability.
	Applies, Measured int
	// The mixture's yes/no accuracy is above or below the main model's, clean and attacked images being equally likely.
	Better, Worse int
	// LowestAttacked is the main model's lowest yes/no accuracy under attack.
	LowestAttacked float64
}

func countClasses(classes []results.ClassTheorems) classCounts {
	const rounding = 1e-12
	counts := classCounts{LowestAttacked: 1}
	for _, class := range classes {
		if class.Benign == nil {
			continue
		}
		change := class.Benign.ReasonedAccuracy - class.Benign.Accuracy
		if a := class.Attacked; a != nil {
			change, counts.LowestAttacked = change+a.ReasonedAccuracy-a.Accuracy, min(counts.LowestAttacked, a.Accuracy)
		}
		if counts.Measured++; change > rounding {
			counts.Better++
		} else if change < -rounding {
			counts.Worse++
		}
		if class.Theorem5.Probability != nil {
			counts.Applies++
		}
	}
	return counts
}

// AccuracyFloor is the least mean yes/no accuracy of probabilities that sum to 1: on one
// image, at most the true class and one other are on the wrong side of 0.5.
func (p page) AccuracyFloor() float64 { return 1 - 2/float64(len(p.Run.Classes)) }
