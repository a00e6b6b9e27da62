package certificate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/experiment"
)

// Names lists the methods that have a name.
func Names() []string { return slices.Sorted(maps.Keys(named)) }

// Skipped is a default method that the experiment cannot support.
type Skipped struct {
	Method string `json:"method"`
	Reason string `json:"reason"`
}

// Set is an experiment's methods, with the circuits that they reason by.
type Set struct {
	Methods []Method
	Skipped []Skipped
	Rules   *Circuits
}

// Resolve completes and checks the experiment's methods. One that the
// experiment cannot support is an error if it was asked for, and is skipped if
// it only came with a group.
func Resolve(exp *experiment.Experiment) (*Set, error) {
	set, draws := &Set{Skipped: []Skipped{}, Rules: NewCircuits(exp)}, WithDefaults(exp, nil).Smoothing.Draws
	for given, grouped := range listed(exp) {
		m, err := complete(given, draws)
		if err == nil {
			err = set.supports(exp, m)
		}
		switch {
		case err != nil && grouped:
			set.Skipped = append(set.Skipped, Skipped{Method: m.Name, Reason: err.Error()})
		case err != nil:
			return nil, given.At.Errorf("method %q: %w", m.Name, err)
		case slices.ContainsFunc(set.Methods, func(other Method) bool { return other.Name == m.Name }):
			return nil, given.At.Errorf("two methods are named %q; give one another name and its certificate", m.Name)
		default:
			set.Methods = append(set.Methods, m)
		}
	}
	perClass := slices.ContainsFunc(set.Methods, Method.ByClass)
	if len(exp.Conformal.ClassAlpha) > 0 && !perClass {
		return nil, exp.At("conformal.class_alpha").Errorf("class_alpha needs a method with calibration: per-class")
	}
	return set, nil
}

// NeedsNoise reports whether any method reads noisy copies.
func (s *Set) NeedsNoise() bool {
	return slices.ContainsFunc(s.Methods, Method.Noisy)
}

// complete fills the blanks from the named method, then from the defaults.
func complete(given experiment.Method, draws int) (Method, error) {
	base, known := named[strings.ToLower(given.Name)]
	m := Method{
		Name:        given.Name,
		Reasoning:   cmp.Or(given.Reasoning, base.Reasoning, None),
		Certificate: cmp.Or(given.Certificate, base.Certificate),
		Calibration: cmp.Or(given.Calibration, base.Calibration, Marginal),
		Score:       cmp.Or(given.Score, base.Score, LAC),
		Bounds:      cmp.Or(given.Bounds, base.Bounds, Exact),
		QueryDraws:  given.QueryDraws,
	}
	if known {
		m.Name = strings.ToLower(given.Name)
	}
	if m.Certificate == "" {
		return m, fmt.Errorf("no method has this name%s; use one of %s, or give a certificate",
			experiment.Suggest(given.Name, Names()), strings.Join(Names(), ", "))
	}
	parts := []string{m.Reasoning, m.Certificate, m.Calibration, m.Score}
	if m.QueryDraws > 0 {
		parts = append(parts, strconv.Itoa(m.QueryDraws))
	} else if m.kind().shortQueries {
		m.queryIsDefault = true
		m = m.ForDraws(draws)
	}
	m.Name = cmp.Or(m.Name, strings.Join(parts, "/"))
	if m.QueryDraws > draws {
		return m, fmt.Errorf("query_draws is %d, more than the %d of smoothing.draws", m.QueryDraws, draws)
	}
	return m, m.Check()
}

// Written is the method as an experiment file gives it, with only what its name does not imply.
func (m Method) Written() experiment.Method {
	implied, _ := complete(experiment.Method{Name: m.Name}, 1)
	unless := func(implied, value string) string {
		if value == implied {
			return ""
		}
		return value
	}
	written := experiment.Method{
		Name: m.Name, Reasoning: unless(implied.Reasoning, m.Reasoning), Certificate: unless(implied.Certificate, m.Certificate),
		Calibration: unless(implied.Calibration, m.Calibration), Score: unless(implied.Score, m.Score), Bounds: unless(implied.Bounds, m.Bounds),
	}
	if !m.queryIsDefault {
		written.QueryDraws = m.QueryDraws
	}
	return written
}

// OneOf checks that a setting has one of the allowed values.
func OneOf(key, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s %q is not one of %s%s", key, value, strings.Join(allowed, ", "), experiment.Suggest(value, allowed))
}

func (s *Set) supports(exp *experiment.Experiment, m Method) error {
	switch {
	case exp.Conformal.Tries > 1 && !m.kind().shortQueries:
		return errors.New("conformal.tries is for the certificate quorum alone; the others cover one query")
	case exp.Conformal.Tries > 1 && m.Score != LAC:
		// A credit sees one uniform number u, and the mean of keep(u)^R exceeds the R-th power of its mean.
		return fmt.Errorf("conformal.tries needs the score lac, since %s is randomised anew in each try", m.Score)
	}
	if !m.Noisy() {
		for _, model := range exp.Models {
			givesClass := slices.ContainsFunc(model.Heads, func(head experiment.Head) bool { return head.GivesAny(exp.Classes) })
			if model.Recorded != "" && (m.Reasoning != None || m.ReadsWeights() || givesClass) {
				return errors.New("it runs the networks without noise, which recorded outputs cannot give")
			}
		}
	}
	if m.onIntervals() {
		_, err := s.Rules.Intervals(m.Reasoning, m.Bounds)
		return err
	}
	_, err := s.Rules.Circuit(m.Reasoning)
	return err
}
