package certificate

import "colep/conformal"

// This file has the certificates that run the circuit on an interval for each leaf.

// leaves takes its intervals from each leaf's own mean.
type leaves struct {
	ranked // as if there were a single leaf
	whole  conformal.Leaves
}

func newLeaves(c *Certifier) (form, error) {
	whole := conformal.Leaves{Rho: c.rho, Eta: c.Conformal.Eta, Classes: c.classes, Circuit: c.bounder}
	return leaves{ranked{whole.Single(c.bounder.Ends(0)), c}, whole}, nil
}

func (l leaves) read(clean batch, of view) ([]float64, error) {
	switch of {
	case calibrated:
		return l.whole.Calibrate(clean.Moments, clean.labels)
	case attacked:
		return l.whole.AttackedScores(clean.Moments, clean.labels)
	}
	lower, _, err := l.c.rawBounds(clean, of)
	return clean.ofTrueLabels(lower), err
}

func (l leaves) test(s *Sampled) ([]float64, error) {
	anyRadius := l.whole
	anyRadius.Rho = 0
	return once(&s.derived, anyRadius, func() ([]float64, error) { return anyRadius.Test(s.Moments, len(s.Uniforms)) })
}

// crown takes intervals that were propagated through the networks, without noise.
type crown struct{ ranked }

func newCrown(c *Certifier) (form, error) { return crown{ranked{conformal.Plain{}, c}}, nil }

func (c crown) read(clean batch, of view) ([]float64, error) {
	if of != calibrated {
		return nil, nil
	}
	ball, err := clean.source(c.c.CalibrationNeed(c.c.Draws, c.c.Radius))
	if err != nil {
		return nil, err
	}
	lower, _, err := c.c.bounder.Bounds(ball.Leaves, ball.Upper)
	return clean.ofTrueLabels(lower), err
}

func (c crown) test(s *Sampled) ([]float64, error) {
	_, upper, err := c.c.bounder.Bounds(s.Leaves, s.Upper)
	return upper, err
}
