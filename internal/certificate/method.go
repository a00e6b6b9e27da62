// Package certificate holds each method as one object. A Method says what it needs
// sampled. A Certifier is a method at one radius: it reads clean images, finds its
// thresholds, and keeps or drops labels. Evaluation, tuning and prediction all call
// it, and no other package knows one certificate from another.
package certificate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"colep/internal/input/experiment"
)

// Method is one way from statistics to label sets.
type Method struct {
	Name        string `json:"name,omitempty"`
	Reasoning   string `json:"reasoning"`
	Certificate string `json:"certificate"`
	Calibration string `json:"calibration"`
	Score       string `json:"score"`
	Bounds      string `json:"bounds"`
	// QueryDraws is 0 where a query takes as many draws as calibration did.
	QueryDraws int `json:"query_draws,omitempty"`

	queryIsDefault bool
}

// None is both the absence of reasoning and the absence of a certificate.
const None = "none"

// Kinds of reasoning.
const (
	Mixture = "mixture"
	Joint   = "joint"
)

// Calibrations.
const (
	Marginal = "marginal"
	PerClass = "per-class"
	Paper    = "paper"
)

// Scores.
const (
	LAC  = "lac"
	APS  = "aps"
	RAPS = "raps"
)

// Bounds through the circuit.
const (
	Exact    = "exact"
	Theorem1 = "theorem1"
)

// kind is the method's row of the table. Nothing is assumed of an unknown one, which Check refuses.
func (m Method) kind() kind { return kinds[m.Certificate] }

// Guarantee is what the method promises.
func (m Method) Guarantee() Guarantee {
	if m.Calibration == Paper {
		return NoGuarantee
	}
	return cmp.Or(m.kind().guarantee, NoGuarantee)
}

// ByClass reports whether each class has a threshold, and may have an α, of its own.
func (m Method) ByClass() bool { return m.Calibration != Marginal }

// Preferring orders an experiment's methods, the best last. Rules count for a method if
// tuning kept them, and else against it. It reads no result, since choosing by those
// would be fitting on the calibration and test images.
func Preferring(exp *experiment.Experiment) func(a, b Method) int {
	merit := func(m Method) (bits int) {
		kept := exp.Knowledge != nil && exp.Knowledge.KeptFor == m.Reasoning
		// Each outweighs all that follow.
		for _, holds := range []bool{m.Guarantee() == Certified, kept || m.Reasoning == None, m.kind().shortQueries, m.Score == LAC, m.kind().countsDraws, kept} {
			if bits *= 2; holds {
				bits++
			}
		}
		return bits
	}
	return func(a, b Method) int { return merit(a) - merit(b) }
}

// ForDraws is the method as a run of so many draws has it.
func (m Method) ForDraws(draws int) Method {
	const defaultQueryDraws = 32
	if m.queryIsDefault {
		m.QueryDraws = min(defaultQueryDraws, draws)
	}
	return m
}

// WithoutRules is the same method on the main model alone.
func (m Method) WithoutRules() Method {
	m.Reasoning, m.Bounds = None, Exact
	return m
}

// Alone is the same method as if the knowledge had only its circuit i, counted from 0.
// The leaves stay the same.
func (m Method) Alone(i int) Method {
	m.Reasoning += only(i)
	return m
}

// only ends the name of such a reasoning, which stored statistics bear.
func only(i int) string { return "-only-" + strconv.Itoa(i) }

// Compared shows what so many circuits do for the method: it is the method without them,
// then with all, then with each Alone if that costs little.
func (m Method) Compared(circuits int) []Method {
	const most = 8
	all := []Method{m.WithoutRules(), m}
	if m.kind().shortQueries && m.Reasoning == Joint && circuits > 1 && circuits <= most {
		for i := range circuits {
			all = append(all, m.Alone(i))
		}
	}
	return all
}

// OtherQueries are the same method with other numbers of draws a query, if it can take them in a run of so many.
func (m Method) OtherQueries(queryDraws []int, draws int) (others []Method) {
	for _, count := range queryDraws {
		if other := m; m.kind().shortQueries && count != m.QueryDraws && count <= draws {
			other.QueryDraws = count
			others = append(others, other)
		}
	}
	return others
}

// onIntervals reports whether the method runs its circuit on intervals.
func (m Method) onIntervals() bool {
	return m.kind().samples == LeafSums || m.kind().samples == LeafBounds
}

// Check refuses a setting that is unknown, and a combination that has no meaning.
func (m Method) Check() error {
	err := cmp.Or(
		OneOf("reasoning", m.Reasoning, None, Mixture, Joint),
		OneOf("certificate", m.Certificate, slices.Sorted(maps.Keys(kinds))...),
		OneOf("calibration", m.Calibration, Marginal, PerClass, Paper),
		OneOf("score", m.Score, LAC, APS, RAPS),
		OneOf("bounds", m.Bounds, Exact, Theorem1),
	)
	if err != nil {
		return err
	}
	return m.validate()
}

// validate gives the reason why a combination has no meaning, if it has none.
func (m Method) validate() error {
	switch {
	case m.kind().shortQueries != (m.QueryDraws > 0):
		return errors.New("query_draws is for the certificate quorum alone; the others answer with all the run's draws, or with one")
	case m.onIntervals() && m.Score != LAC:
		return fmt.Errorf("the certificate %s bounds probabilities, so it takes only the score lac, not %s", m.Certificate, m.Score)
	case m.Bounds == Theorem1 && !m.onIntervals():
		return fmt.Errorf("the certificate %s runs no circuit on intervals, so bounds: theorem1 would do nothing", m.Certificate)
	case m.Bounds == Theorem1 && m.Reasoning != Mixture:
		return errors.New("bounds: theorem1 is proved only for reasoning: mixture")
	case m.Calibration == Paper && !m.kind().takesRawMeans:
		return fmt.Errorf("calibration: paper would void the guarantee that %s pays for; it goes with none, smoothed, rscp or leaves", m.Certificate)
	case m.Calibration == Paper && m.Score != LAC:
		return errors.New("calibration: paper has a score of its own, built on the probability; leave score at lac")
	}
	return nil
}
