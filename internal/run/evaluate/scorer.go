// Package evaluate turns stored statistics into thresholds, label sets and the
// figures of a run. It is float64 Go, and runs no network.
package evaluate

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"colep/circuit"
	"colep/conformal"
	"colep/internal/device"
	"colep/internal/run/folder"
	"colep/internal/run/method"
	"colep/internal/run/needs"
	"colep/smoothing"
)

// Batch is a finished block, with what its images' scores depend on besides.
type Batch struct {
	*folder.Block
	Uniforms []float32
	Labels   []int // not read by Test
}

// Scorer gives one method's values at one radius. It is safe for concurrent use.
type Scorer struct {
	method.Method
	Radius float64

	run         *needs.Run
	classes     int
	rho         float64
	reasoner    *circuit.Reasoner
	bounder     *circuit.Bounder // for the certificates that bound leaves
	leaves      conformal.Leaves
	certificate conformal.Certificate
}

// NewScorer prepares a method of the run.
func NewScorer(run *needs.Run, m method.Method, radius float64) (*Scorer, error) {
	exp := run.Experiment
	s := &Scorer{Method: m, Radius: radius, run: run, classes: len(exp.Classes), rho: radius / run.Sigma(m)}
	var err error
	if s.reasoner, err = run.Circuit(m.Reasoning); err != nil {
		return nil, err
	}
	if m.BoundsLeaves() {
		if s.bounder, err = run.Intervals(m.Reasoning, m.Bounds); err != nil {
			return nil, err
		}
		s.leaves = conformal.Leaves{Rho: s.rho, Eta: exp.Conformal.Eta, Classes: s.classes, Circuit: s.bounder}
	}
	s.certificate = s.certificateFor(exp.Smoothing.Draws)
	return s, nil
}

func (s *Scorer) certificateFor(draws int) conformal.Certificate {
	settings := method.Settings{Rho: s.rho, Eta: s.run.Experiment.Conformal.Eta, Draws: draws}
	if s.bounder != nil {
		settings.Ends = s.bounder.Ends(0)
	}
	return s.New(settings)
}

// Level is the level of the method's threshold.
func (s *Scorer) Level(alpha float64) conformal.Level {
	if s.Calibration == method.Paper {
		return conformal.Level{Alpha: alpha}
	}
	return s.certificate.Level(alpha)
}

// Test gives the [image][class] values that are compared with the thresholds.
func (s *Scorer) Test(batch Batch) (values []float64, err error) {
	switch {
	case s.Calibration == method.Paper:
		values, err = s.Point(batch)
		for i, p := range values {
			values[i] = conformal.YesNo(p, float64(batch.Uniforms[i/s.classes]))
		}
	case s.Reads() == method.LeafMeans:
		values, err = s.leaves.Test(s.statistic(batch).Moments(), len(batch.Uniforms))
	case s.Reads() == method.LeafBounds:
		_, values, err = s.bounder.Bounds(s.statistic(batch).Ends())
	default:
		var evidence []conformal.Evidence
		evidence, err = s.evidence(batch)
		for _, e := range evidence {
			values = append(values, s.certificate.Test(e))
		}
	}
	if err == nil && slices.ContainsFunc(values, math.IsNaN) {
		err = errors.New("a test score is NaN")
	}
	return values, err
}

// Point gives the [image][class] scores with no margin for sampling or attack.
func (s *Scorer) Point(batch Batch) ([]float64, error) {
	if s.ScoresEveryDraw() {
		return s.statistic(batch).Means(), nil
	}
	scores, err := s.reasoner.Marginals(s.LeafValues(batch))
	if err != nil || s.Score == method.LAC {
		return scores, err
	}
	var aps conformal.APS
	if s.Score == method.RAPS {
		aps = conformal.APS(s.run.Experiment.Conformal.RAPS)
	}
	for i, u := range batch.Uniforms {
		row := scores[i*s.classes:][:s.classes]
		copy(row, aps.Scores(row, float64(u)))
	}
	return scores, nil
}

// LeafValues are the [image][leaf] probabilities that the method starts from:
// their means, where it reads many draws.
func (s *Scorer) LeafValues(batch Batch) []float64 {
	switch s.Reads() {
	case method.NoiselessPass:
		return s.run.Heads.Forward(s.statistic(batch).Values)
	case method.FirstDraw:
		return s.run.Heads.Forward(s.statistic(batch).DrawLogits(device.Draws{To: 1}))
	case method.LeafBounds:
		lower, _ := s.statistic(batch).Ends()
		return lower
	}
	return batch.Statistics[needs.LeavesName].Means()
}

func (s *Scorer) statistic(batch Batch) *folder.Statistic {
	return batch.Statistics[s.run.TestStatistic(s.Method).Name]
}

func (s *Scorer) evidence(batch Batch) ([]conformal.Evidence, error) {
	evidence := slices.Repeat([]conformal.Evidence{conformal.NoEvidence()}, len(batch.Uniforms)*s.classes)
	if !s.ScoresEveryDraw() {
		scores, err := s.Point(batch)
		for i, score := range scores {
			evidence[i].Noiseless, evidence[i].FirstDraw = score, score
		}
		return evidence, err
	}
	statistic := s.statistic(batch)
	for i, moments := range statistic.Moments() {
		evidence[i].Moments, evidence[i].Histogram = moments, statistic.Histogram(i)
	}
	return evidence, nil
}

// cleanValues are what clean images add to a calibration: a value per image or,
// under the paper's calibration, per image and class. Those that do not apply
// to the method are nil.
type cleanValues struct {
	calibration []float64
	smoothed    []float64 // the score that a set with no adversary in mind is calibrated on
	shifted     []float64 // the same, with every mean shifted against it
	attacked    []float64 // the same, with the Monte Carlo error on both sides
}

func (s *Scorer) clean(batch Batch) (cleanValues, error) {
	switch {
	case s.Calibration == method.Paper:
		return s.cleanByPaper(batch)
	case s.Reads() == method.LeafMeans:
		return s.cleanByLeaves(batch)
	case s.Reads() == method.LeafBounds:
		lower, _, err := s.bounder.Bounds(batch.Statistics[needs.IntervalsName(s.Radius)].Ends())
		return cleanValues{calibration: ofTrueLabels(lower, batch.Labels)}, err
	}
	var values cleanValues
	evidence, err := s.evidence(batch)
	for _, e := range ofTrueLabels(evidence, batch.Labels) {
		values.calibration = append(values.calibration, s.certificate.Calibrate(e))
		if s.ScoresEveryDraw() {
			values.smoothed = append(values.smoothed, e.Moments.Mean())
			values.shifted = append(values.shifted, smoothing.Shift(e.Moments.Mean(), -s.rho))
			values.attacked = append(values.attacked, conformal.AttackedScore(e.Moments, s.rho, s.run.Experiment.Conformal.Eta))
		}
	}
	return values, err
}

func (s *Scorer) cleanByLeaves(batch Batch) (cleanValues, error) {
	moments := s.statistic(batch).Moments()
	calibration, calibrationErr := s.leaves.Calibrate(moments, batch.Labels)
	smoothed, smoothedErr := s.Point(batch)
	shifted, _, shiftedErr := s.leaves.Shifted(moments)
	attacked, attackedErr := s.leaves.AttackedScores(moments, batch.Labels)
	return cleanValues{calibration, ofTrueLabels(smoothed, batch.Labels), ofTrueLabels(shifted, batch.Labels), attacked},
		cmp.Or(calibrationErr, smoothedErr, shiftedErr, attackedErr)
}

// cleanByPaper scores the right answer to "is it class j?" for every j, on raw means.
func (s *Scorer) cleanByPaper(batch Batch) (cleanValues, error) {
	point, err := s.Point(batch)
	if err != nil {
		return cleanValues{}, err
	}
	rightAnswers := func(lower, upper []float64) []float64 {
		values := make([]float64, len(lower))
		for i := range values {
			p := 1 - upper[i]
			if i%s.classes == batch.Labels[i/s.classes] {
				p = lower[i]
			}
			values[i] = conformal.YesNo(p, float64(batch.Uniforms[i/s.classes]))
		}
		return values
	}
	if s.Noiseless() {
		return cleanValues{calibration: rightAnswers(point, point)}, nil
	}
	var lower, upper []float64
	if s.Reads() == method.LeafMeans {
		lower, upper, err = s.leaves.Shifted(s.statistic(batch).Moments())
	} else {
		for _, p := range point {
			lower, upper = append(lower, smoothing.Shift(p, -s.rho)), append(upper, smoothing.Shift(p, s.rho))
		}
	}
	values := cleanValues{smoothed: rightAnswers(point, point), shifted: rightAnswers(lower, upper)}
	if values.calibration = values.shifted; s.Certificate == method.Smoothed {
		values.calibration = values.smoothed
	}
	return values, err
}

// ofTrueLabels picks each image's own label from [image][class] values.
func ofTrueLabels[T any](values []T, labels []int) []T {
	if values == nil {
		return nil
	}
	picked := make([]T, len(labels))
	for i, label := range labels {
		picked[i] = values[i*len(values)/len(labels)+label]
	}
	return picked
}
