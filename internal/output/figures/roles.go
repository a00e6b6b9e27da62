package figures

import (
	"cmp"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
)

// role is the part that a method plays in the COLEP paper's comparisons, which show them in this order.
type role int

const (
	noRole role = iota
	standardCP
	smoothingCP
	rscp
	// noRules is the control that the paper lacks: its calibration, on the main model alone.
	noRules
	colep
)

func (r role) String() string {
	return [...]string{"", "Standard CP", "Smoothing CP", "RSCP", "No rules", "COLEP"}[r]
}

// roleOf goes by what a method does, whatever the experiment calls it.
func roleOf(m results.Definition) role {
	switch {
	case m.Calibration == certificate.PerClass:
		return noRole
	case m.Reasoning == certificate.Mixture && m.Certificate == "leaves":
		return colep
	case m.Reasoning != certificate.None:
		return noRole
	case m.Calibration == certificate.Paper && m.Noisy():
		return noRules
	case m.Calibration == certificate.Paper:
		return noRole
	}
	return map[string]role{certificate.None: standardCP, "smoothed": smoothingCP, "rscp": rscp}[m.Certificate]
}

// comparison is the roles that one of the paper's figures shows.
type comparison struct{ needed, optional []role }

// apply puts a panel's entries in the paper's order and sets other methods aside, if the panel has
// what the comparison needs. If not, they keep their own names and order, as a user's own score does.
func (c comparison) apply(entries []*entry) {
	complete := len(c.needed) > 0 && !slices.ContainsFunc(c.needed, func(r role) bool {
		return !slices.ContainsFunc(entries, func(e *entry) bool { return e.role == r && e.lender.name == "" })
	})
	for _, e := range entries {
		if isOwnScore := e.lender.name != "" && !e.lender.isBaseline; !complete || isOwnScore {
			e.role = noRole
		} else if !slices.Contains(c.needed, e.role) && !slices.Contains(c.optional, e.role) {
			e.role, e.aside = noRole, true
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.role, b.role) })
}
