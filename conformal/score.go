package conformal

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// APS is the adaptive score: one minus the mass of the likelier labels and a
// random part of the label's own. With a Penalty it is RAPS, which also charges
// for each rank beyond the first FreeRanks.
type APS struct {
	Penalty   float64
	FreeRanks int
}

// Scores gives each class's conformity in [0, 1]. The probabilities are scaled
// to sum to 1, and ties go to the smaller index. The number u must be uniform
// in [0, 1) and independent across images.
func (a APS) Scores(probabilities []float64, u float64) []float64 {
	classes := len(probabilities)
	order := make([]int, classes)
	for class := range order {
		order[class] = class
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(probabilities[j], probabilities[i]) })

	penalty := func(rank int) float64 { return a.Penalty * float64(max(0, rank-a.FreeRanks)) }
	total := floats.Sum(probabilities)
	scores := make([]float64, classes)
	likelier := 0.0
	for position, class := range order {
		mass := 1 / float64(classes)
		if total != 0 {
			mass = probabilities[class] / total
		}
		score := (1 - likelier - u*mass + penalty(classes) - penalty(position+1)) / (1 + penalty(classes))
		scores[class] = max(0, min(1, score))
		likelier += mass
	}
	return scores
}

// YesNo is the COLEP paper's conformity of an answer to "is this class j?",
// given the probability p of that answer and a uniform u.
//
// The paper thresholds it per class over all images. That bounds each class's
// share of wrong answers by α, so label coverage is only at least 1 − Σ α_j.
func YesNo(p, u float64) float64 { return p * (1 - u) }
