package attack

import (
	"colep/internal/run/method"
)

// slopes is the derivative of the objective by [image][draw][leaf] leaves, up
// to a positive factor per image.
func (a *Attacker) slopes(objective method.Objective, leaves []float64, labels []int) ([]float64, error) {
	width := a.ensemble.Heads.Leaves
	draws := len(leaves) / width / len(labels)
	if objective.Paper {
		return a.likelihoodSlopes(objective, leaves, labels), nil
	}
	if objective.Smoothing != method.OfLeaves {
		return a.scoreSlopes(objective, leaves, labels)
	}
	means := make([]float64, len(labels)*width)
	meanOf := func(i int) int { return i/(draws*width)*width + i%width }
	for i, leaf := range leaves {
		means[meanOf(i)] += leaf / float64(draws)
	}
	for i, mean := range means {
		means[i] = min(1, mean)
	}
	byMean, err := a.scoreSlopes(objective, means, labels)
	if err != nil {
		return nil, err
	}
	slopes := make([]float64, len(leaves))
	for i := range slopes {
		slopes[i] = byMean[meanOf(i)]
	}
	return slopes, nil
}

func (a *Attacker) scoreSlopes(objective method.Objective, leaves []float64, labels []int) ([]float64, error) {
	reasoner, err := a.circuits.Circuit(objective.Reasoning)
	if err != nil {
		return nil, err
	}
	rows, classes := len(leaves)/a.ensemble.Heads.Leaves, a.ensemble.Heads.Classes
	byClass := make([]float64, rows*classes)
	for row := range rows {
		byClass[row*classes+labels[row*len(labels)/rows]] = 1
	}
	return reasoner.Gradient(leaves, byClass)
}

// likelihoodSlopes differentiates minus the cross-entropy of the class and
// minus the binary cross-entropy of every concept that some class implies.
func (a *Attacker) likelihoodSlopes(objective method.Objective, leaves []float64, labels []int) []float64 {
	const floor = 1e-300
	width := a.ensemble.Heads.Leaves
	rows := len(leaves) / width
	slopes := make([]float64, len(leaves))
	for row := range rows {
		label, p, slope := labels[row*len(labels)/rows], leaves[row*width:], slopes[row*width:]
		slope[label] = 1 / max(floor, p[label])
		if objective.Reasoning == method.None {
			continue
		}
		for leaf, present := range a.concepts {
			if present[label] {
				slope[leaf] = 1 / max(floor, p[leaf])
			} else {
				slope[leaf] = -1 / max(floor, 1-p[leaf])
			}
		}
	}
	return slopes
}
