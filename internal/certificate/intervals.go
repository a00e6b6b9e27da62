package certificate

import (
	"cmp"

	"colep/circuit"
	"colep/conformal"
)

// This file has the certificates that run the circuit on an interval for each leaf.

// leaves takes its intervals from each leaf's own mean.
type leaves struct {
	ranked // as if there were a single leaf
	whole  conformal.Leaves
}

func newLeaves(c *Certifier) (form, error) {
	bounder, err := c.Circuits.Intervals(c.Reasoning, c.Bounds)
	if err != nil {
		return nil, err
	}
	whole := conformal.Leaves{Rho: c.rho, Eta: c.Conformal.Eta, Classes: c.classes, Circuit: bounder}
	return leaves{ranked{whole.Single(bounder.Ends(0)), c}, whole}, nil
}

func (l leaves) read(clean batch) (found reading, err error) {
	if found.values[calibrated], err = l.whole.Calibrate(clean.Moments, clean.labels); err != nil || clean.brief {
		return found, err
	}
	lower, _, shiftedErr := l.whole.Shifted(clean.Moments)
	found.values[smoothed], found.values[shifted] = ofTrueLabels(clean.scores, clean.labels), ofTrueLabels(lower, clean.labels)
	found.values[attacked], err = l.whole.AttackedScores(clean.Moments, clean.labels)
	return found, cmp.Or(shiftedErr, err)
}

func (l leaves) test(s *Sampled) ([]float64, error) {
	anyRadius := l.whole
	anyRadius.Rho = 0
	return derive(s, anyRadius, func() ([]float64, error) { return anyRadius.Test(s.Moments, len(s.Uniforms)) })
}

// crown takes intervals that were propagated through the networks, without noise.
type crown struct {
	ranked
	bounder *circuit.Bounder
}

func newCrown(c *Certifier) (form, error) {
	bounder, err := c.Circuits.Intervals(c.Reasoning, c.Bounds)
	return crown{ranked{conformal.Plain{}, c}, bounder}, err
}

func (c crown) read(clean batch) (found reading, _ error) {
	ball, err := clean.source(c.c.CalibrationNeed(c.c.Draws, c.c.Radius))
	if err != nil {
		return found, err
	}
	lower, _, err := c.bounder.Bounds(ball.Leaves, ball.Upper)
	found.values[calibrated] = ofTrueLabels(lower, clean.labels)
	return found, err
}

func (c crown) test(s *Sampled) ([]float64, error) {
	_, upper, err := c.bounder.Bounds(s.Leaves, s.Upper)
	return upper, err
}
