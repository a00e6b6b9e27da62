package attack

import (
	"colep/internal/run/method"
)

// Smoothing is how an objective treats noise.
type Smoothing string

// The kinds of smoothing.
const (
	Noiseless Smoothing = "noiseless" // the score of the image itself
	PerDraw   Smoothing = "draws"     // the mean of the noisy copies' scores
	OfLeaves  Smoothing = "leaves"    // the circuit at the leaves' means
)

// Objective is the quantity that an attack lowers: the true label's
// probability after reasoning or, for the paper's objective, the likelihood of
// the true class and its concepts. It never reads a threshold.
type Objective struct {
	Reasoning string
	Smoothing Smoothing
	Paper     bool
}

// For is the objective that suits a method. The kind is "score" or "paper".
func For(m method.Method, kind string) Objective {
	objective := Objective{Reasoning: m.Reasoning, Smoothing: PerDraw, Paper: kind == "paper"}
	switch {
	case m.Noiseless():
		objective.Smoothing = Noiseless
	case m.Certificate == method.Leaves && m.Reasoning != method.None && !objective.Paper:
		objective.Smoothing = OfLeaves
	}
	if objective.Paper && m.Reasoning == method.Joint {
		// The paper's objective reads the concepts but no circuit.
		objective.Reasoning = method.Mixture
	}
	return objective
}

// Noisy reports whether gradients are averaged over noisy copies.
func (o Objective) Noisy() bool { return o.Smoothing != Noiseless }

func (o Objective) String() string {
	name := o.Reasoning + "-" + string(o.Smoothing)
	if o.Paper {
		return "paper-" + name
	}
	return name
}

// slopes is the derivative of the objective by [image][draw][leaf] leaves, up
// to a positive factor per image.
func (a *Attacker) slopes(objective Objective, leaves []float64, labels []int) ([]float64, error) {
	width := a.ensemble.Heads.Leaves
	draws := len(leaves) / width / len(labels)
	if objective.Paper {
		return a.likelihoodSlopes(objective, leaves, labels), nil
	}
	if objective.Smoothing != OfLeaves {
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

func (a *Attacker) scoreSlopes(objective Objective, leaves []float64, labels []int) ([]float64, error) {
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
func (a *Attacker) likelihoodSlopes(objective Objective, leaves []float64, labels []int) []float64 {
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
