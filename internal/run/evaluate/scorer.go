// Package evaluate turns stored statistics into thresholds, label sets and the
// figures of a run. It is float64 Go, and runs no network.
package evaluate

import (
	"errors"
	"math"
	"slices"
	"sync"

	"colep/circuit"
	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/smoothing"
)

// Batch is a finished block, with what its images' scores depend on besides.
type Batch struct {
	*folder.Block
	Uniforms []float32
	Labels   []int // not read by Test

	// histograms, if set, keeps those of each statistic for the next scorer.
	histograms map[*folder.Statistic][]smoothing.Histogram
}

// allHistograms are those of a score, as [image][class].
func (b Batch) allHistograms(statistic *folder.Statistic) []smoothing.Histogram {
	all := b.histograms[statistic]
	if all == nil {
		all = make([]smoothing.Histogram, len(statistic.Sums))
		for i := range all {
			all[i] = statistic.Histogram(i)
		}
	}
	if b.histograms != nil {
		b.histograms[statistic] = all
	}
	return all
}

// Scorer gives one method's values at one radius. It is safe for concurrent use.
type Scorer struct {
	certificate.Method
	Radius float64

	run            *needs.Run
	classes, draws int
	rho            float64
	reasoner       *circuit.Reasoner
	bounder        *circuit.Bounder // for the certificates that bound leaves
	leaves         conformal.Leaves
	// Exactly one of these is set.
	ranked   conformal.Certificate
	credited certificate.Credited
	// testsHistogram is set if the test needs more than the moments.
	testsHistogram bool
}

// NewScorer prepares a method of the run.
func NewScorer(run *needs.Run, m certificate.Method, radius float64) (*Scorer, error) {
	exp := run.Experiment
	s := &Scorer{Method: m, Radius: radius, run: run, classes: len(exp.Classes)}
	if !m.Noiseless() {
		s.rho = radius / run.Sigma(m)
	}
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
	return s, s.build(exp.Smoothing.Draws)
}

// credits spares every method and α from solving for the same credit again.
var credits sync.Map

// build makes the certificate for so many draws.
func (s *Scorer) build(draws int) (err error) {
	s.draws = draws
	settings := certificate.Settings{Rho: s.rho, Eta: s.run.Experiment.Conformal.Eta, Draws: draws, QueryDraws: s.QueryDraws}
	if s.bounder != nil {
		settings.Ends = s.bounder.Ends(0)
	}
	if !s.Credited() {
		s.ranked = s.New(settings)
		moments := steady(0.5, draws)
		moments.Histogram = smoothing.Histogram{}
		s.testsHistogram = math.IsNaN(s.ranked.Test(moments))
		return nil
	}
	s.testsHistogram = true
	solve := func() (certificate.Credited, error) {
		return certificate.Certificates[s.Certificate].NewCredited(settings)
	}
	once, _ := credits.LoadOrStore([2]any{s.Certificate, settings}, sync.OnceValues(solve))
	s.credited, err = once.(func() (certificate.Credited, error))()
	return err
}

// Level is the level of the method's threshold.
func (s *Scorer) Level(alpha float64) conformal.Level {
	if s.Calibration == certificate.Paper || s.Credited() {
		return conformal.Level{Alpha: alpha}
	}
	return s.ranked.Level(alpha)
}

// Test gives the [image][class] values that are compared with the thresholds,
// from a batch that holds the method's QueryStatistic.
func (s *Scorer) Test(batch Batch) (values []float64, err error) {
	switch {
	case s.Calibration == certificate.Paper:
		values, err = s.Point(batch)
		for i, p := range values {
			values[i] = conformal.YesNo(p, float64(batch.Uniforms[i/s.classes]))
		}
	case s.Reads() == certificate.LeafMeans:
		values, err = s.leaves.Test(s.statistic(batch).Moments(), len(batch.Uniforms))
	case s.Reads() == certificate.LeafBounds:
		_, values, err = s.bounder.Bounds(s.statistic(batch).Ends())
	default:
		values, err = s.testEach(batch)
	}
	if err == nil && slices.ContainsFunc(values, math.IsNaN) {
		err = errors.New("a test score is NaN")
	}
	return values, err
}

func (s *Scorer) testEach(batch Batch) ([]float64, error) {
	evidence, err := s.evidence(batch)
	if err != nil {
		return nil, err
	}
	var tester interface {
		Test(conformal.Evidence) float64
	} = s.ranked
	if s.Credited() {
		tester = s.credited
	}
	values := make([]float64, len(batch.Uniforms)*s.classes)
	var histograms []smoothing.Histogram
	if s.testsHistogram {
		histograms = batch.allHistograms(s.statistic(batch))
	}
	for i := range values {
		e := evidence(i)
		if s.testsHistogram {
			e.Histogram = histograms[i]
		}
		values[i] = tester.Test(e)
	}
	return values, nil
}

// Point gives the [image][class] scores with no margin for sampling or attack.
func (s *Scorer) Point(batch Batch) ([]float64, error) {
	if s.ScoresEveryDraw() {
		return s.statistic(batch).Means(), nil
	}
	scores, err := s.reasoner.Marginals(s.LeafValues(batch))
	if err != nil || s.Score == certificate.LAC {
		return scores, err
	}
	var aps conformal.APS
	if s.Score == certificate.RAPS {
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
	case certificate.NoiselessPass:
		return s.run.Heads.Forward(s.statistic(batch).Values)
	case certificate.FirstDraw:
		return s.run.Heads.Forward(s.statistic(batch).DrawLogits(device.Draws{To: 1}))
	case certificate.LeafBounds:
		lower, _ := s.statistic(batch).Ends()
		return lower
	}
	return batch.Statistics[needs.LeavesName].Means()
}

func (s *Scorer) statistic(batch Batch) *folder.Statistic {
	return batch.Statistics[s.run.TestStatistic(s.Method).Name]
}

// evidence gives what is known of each label, by its place in [image][class].
// It leaves out the histogram, which is costly and not always read.
func (s *Scorer) evidence(batch Batch) (func(i int) conformal.Evidence, error) {
	if !s.ScoresEveryDraw() {
		scores, err := s.Point(batch)
		return func(i int) conformal.Evidence { return conformal.Evidence{Noiseless: scores[i], FirstDraw: scores[i]} }, err
	}
	statistic := s.statistic(batch)
	return func(i int) conformal.Evidence {
		e := conformal.NoEvidence()
		e.Moments = smoothing.Moments{Draws: statistic.Done, Sum: statistic.Sums[i], Squares: statistic.Squares[i]}
		return e
	}, nil
}
