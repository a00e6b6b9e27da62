package certificate

import (
	"errors"
	"math"
	"slices"

	"colep/circuit"
	"colep/conformal"
	"colep/internal/device"
	"colep/internal/input/experiment"
)

// Settings are all that a method depends on, besides what is sampled.
type Settings struct {
	Circuits      *Circuits
	Conformal     experiment.Conformal
	Draws         int // of each calibration image
	Sigma, Radius float64
	CoarseGrid    bool
}

// Certifier is a method at one radius: it reads clean images, finds thresholds
// from them, and keeps or drops labels. It is safe for concurrent use.
type Certifier struct {
	Method
	Settings

	classes  int
	grid     *device.Grid
	rho      float64
	reasoner *circuit.Reasoner
	bounder  *circuit.Bounder // if the method runs its circuit on intervals
	form     form
}

// form is what sets one certificate apart from the others.
type form interface {
	Level(alpha float64) conformal.Level
	// read values some clean images: each one or, under the paper's calibration, each
	// with each class. It gives nil for a view that the certificate lacks.
	read(clean batch, of view) ([]float64, error)
	// credits are those of some images towards one class's threshold, which is among the candidates.
	credits(clean *Clean, of view, images []int, class int) (credits conformal.Credits, candidates []float64, err error)
	// test gives [image][class] values. A label is kept if its value reaches the threshold.
	test(*Sampled) ([]float64, error)
	// separates reports whether a label that scores wrong on every draw is dropped,
	// after calibrating on images that score right on every draw.
	separates(right, wrong float64, images Stratum, alpha float64) bool
}

// New prepares a method that has passed Check.
func New(m Method, settings Settings) (_ *Certifier, err error) {
	c := &Certifier{Method: m, Settings: settings, classes: len(settings.Circuits.Knowledge.Classes)}
	if c.grid = device.GridFor(c.classes, settings.CoarseGrid); m.Noisy() {
		c.rho = settings.Radius / settings.Sigma
	}
	if c.reasoner, err = c.Circuits.Circuit(m.Reasoning); err != nil {
		return nil, err
	}
	if m.onIntervals() {
		if c.bounder, err = c.Circuits.Intervals(m.Reasoning, m.Bounds); err != nil {
			return nil, err
		}
	}
	if c.form, err = m.kind().build(c); m.Calibration == Paper {
		c.form, c.Conformal.Poisoned = paper{ranked{conformal.Plain{}, c}}, 0
	}
	return c, err
}

// scores gives the [image][class] scores with no margin for sampling or attack. They are shared.
func (c *Certifier) scores(s *Sampled) ([]float64, error) {
	if c.kind().samples == ScoreSums {
		means := make([]float64, len(s.Moments))
		for i, moments := range s.Moments {
			means[i] = moments.Mean()
		}
		return means, nil
	}
	return once(&s.derived, [2]any{c.reasoner, c.Score}, func() ([]float64, error) { return c.reason(s.Leaves, s.Uniforms) })
}

// reason maps [row][leaf] probabilities to [row][class] scores, as a device does.
func (c *Certifier) reason(leaves []float64, uniforms []float32) ([]float64, error) {
	scores, err := c.reasoner.Marginals(leaves)
	if err != nil || c.Score == LAC {
		return scores, err
	}
	var aps conformal.APS
	if c.Score == RAPS {
		aps = conformal.APS(c.Conformal.RAPS)
	}
	for i, u := range uniforms {
		row := scores[i*c.classes:][:c.classes]
		copy(row, aps.Scores(row, float64(u)))
	}
	return scores, nil
}

func (c *Certifier) test(s *Sampled) ([]float64, error) {
	values, err := c.form.test(s)
	if err == nil && slices.ContainsFunc(values, math.IsNaN) {
		err = errors.New("a test score is NaN")
	}
	return values, err
}

// Sets answers queries: it lists the labels that each image keeps, given a threshold for each class.
func (c *Certifier) Sets(queries Source, thresholds Thresholds) ([][]int, error) {
	sampled, err := queries(c.QueryNeed(c.Draws))
	if err != nil {
		return nil, err
	}
	values, err := c.test(sampled)
	if err != nil {
		return nil, err
	}
	var sets [][]int
	for own := range slices.Chunk(values, c.classes) {
		sets = append(sets, conformal.Set(own, thresholds))
	}
	return sets, nil
}

// Chances gives the chance that a query keeps a label, by its place in [image][class]. It serves one goroutine.
type Chances func(label int, threshold float64) float64

// Chances foresees the queries for images that were sampled as calibration images are.
func (c *Certifier) Chances(images Source) (Chances, error) {
	sampled, err := images(c.Need(c.Draws))
	if err != nil {
		return nil, err
	}
	if short, ok := c.form.(quorum); ok {
		return short.chances(sampled)
	}
	values, err := c.test(sampled)
	return conformal.Ranks(values).Of, err
}
