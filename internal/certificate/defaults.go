package certificate

import (
	"iter"
	"slices"

	"colep/internal/device"
	"colep/internal/input/experiment"
)

// listed spells out an experiment's methods, and says whether each came with a group.
// One that the experiment also names stands where it is named.
func listed(exp *experiment.Experiment) iter.Seq2[experiment.Method, bool] {
	return func(yield func(experiment.Method, bool) bool) {
		var seen []string
		for _, given := range exp.Conformal.Methods {
			var group []string
			switch {
			case given.Is(experiment.ComparedMethods):
				group = []string{"quorum", "colep-quorum", "colep-joint", "colep", "bincp", "rscp+", "cp"}
			case given.Is(experiment.DefaultMethods) && exp.Knowledge != nil:
				group = []string{"quorum", "colep-quorum", "cp"}
			case given.Is(experiment.DefaultMethods):
				group = []string{"quorum", "cp"}
			case !yield(given, false):
				return
			}
			for _, name := range group {
				named := slices.Contains(seen, name) || slices.ContainsFunc(exp.Conformal.Methods, func(m experiment.Method) bool { return m.Name == name })
				if seen = append(seen, name); !named && !yield(experiment.Method{Name: name}, true) {
					return
				}
			}
		}
	}
}

// WithDefaults gives an experiment that names no number of draws enough for its methods.
// If it goes on from a stored one, it loses none of that one's draws and methods by default.
func WithDefaults(exp, stored *experiment.Experiment) *experiment.Experiment {
	const few, many = 64, 1000
	only := func(e *experiment.Experiment, name string) bool {
		return e != nil && len(e.Conformal.Methods) == 1 && e.Conformal.Methods[0].Is(name)
	}
	filled := *exp
	if only(exp, experiment.DefaultMethods) && only(stored, experiment.ComparedMethods) {
		filled.Conformal.Methods = stored.Conformal.Methods
	}
	if exp.Smoothing.Draws > 0 {
		return &filled
	}
	draws := max(few, exp.Smoothing.KeepDraws)
	if stored != nil {
		draws = max(draws, stored.Smoothing.Draws)
	}
	for given := range listed(&filled) {
		// Resolve refuses a faulty method.
		if m, _ := complete(given, device.MaxDraws); m.kind().shortQueries {
			draws = max(draws, m.QueryDraws)
		} else {
			draws = max(draws, m.Need(many).Draws)
		}
	}
	filled.Smoothing.Draws = draws
	return &filled
}
