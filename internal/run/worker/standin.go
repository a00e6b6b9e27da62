package worker

import (
	"slices"

	"colep/internal/input/experiment"
)

// ForStandIns is an experiment cut down to the two draws of stand-in recordings, with
// which the Python package has all else checked before it runs a model.
func ForStandIns(exp *experiment.Experiment) *experiment.Experiment {
	const standInDraws = 2
	brief := *exp
	brief.Smoothing.Draws, brief.Conformal.Methods = standInDraws, slices.Clone(exp.Conformal.Methods)
	for i := range brief.Conformal.Methods {
		brief.Conformal.Methods[i].QueryDraws = 0
	}
	return &brief
}
