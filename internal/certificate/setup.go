package certificate

import (
	"fmt"
	"slices"

	"colep/internal/device"
	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/smoothing"
)

// Noise purposes keep the noise of different stages independent. Stored
// draws depend on the numbers.
const (
	CleanNoise      uint32 = 0
	AttackerNoise   uint32 = 1
	AttackedNoise   uint32 = 2
	PredictionNoise uint32 = 3
)

// Setup is what all methods of a run share, in sampling and in predicting alike:
// the rules, the models' outputs, the grid and the noise.
type Setup struct {
	*Circuits
	Heads readout.Heads
	Grid  *device.Grid

	exp    *experiment.Experiment
	models []readout.Record
	coarse bool
}

// NewSetup matches an experiment with the records of its models.
func NewSetup(exp *experiment.Experiment, circuits *Circuits, models []readout.Record, coarseGrid bool) (*Setup, error) {
	heads, err := readout.Resolve(exp, models)
	return &Setup{circuits, heads, device.GridFor(len(exp.Classes), coarseGrid), exp, models, coarseGrid}, err
}

// NewNoise makes all noise that a certificate rests on, so that it has the σ of Sigma.
func (s *Setup) NewNoise(seed uint64, purpose uint32) device.Noise {
	return device.Noise{Seed: seed, Purpose: purpose, Sigma: float32(s.exp.Smoothing.Sigma)}
}

// Sigma is the noise that a method's bounds may count on. Devices round σ to float32.
func (s *Setup) Sigma(m Method) float64 {
	return smoothing.JointSigma(min(s.exp.Smoothing.Sigma, float64(s.NewNoise(0, 0).Sigma)), s.NoiseSources(m))
}

// Certifier prepares a method for a radius.
func (s *Setup) Certifier(m Method, radius float64) (*Certifier, error) {
	return New(m, Settings{Circuits: s.Circuits, Conformal: s.exp.Conformal, Draws: s.exp.Smoothing.Draws, Sigma: s.Sigma(m), Radius: radius, CoarseGrid: s.coarse})
}

// NoiseSources counts the separately drawn copies behind one draw of a method's
// score. Recordings from elsewhere are taken to share theirs, as the format asks.
func (s *Setup) NoiseSources(m Method) int {
	if m.onIntervals() {
		return 1 // each leaf is smoothed by itself
	}
	sources := map[string]bool{}
	for _, i := range s.ModelsRead(m) {
		switch model := s.models[i]; {
		case model.Runner != readout.Recorded:
			sources[fmt.Sprint(s.exp.Seed)] = true
		case model.Origin != nil:
			sources[fmt.Sprint(model.Origin.Seed)] = true
		default:
			sources["elsewhere"] = true
		}
	}
	return len(sources)
}

// TrustsRecordings reports whether a method reads a recording that colep did not make.
func (s *Setup) TrustsRecordings(m Method) bool {
	return slices.ContainsFunc(s.ModelsRead(m), func(i int) bool { return s.models[i].Runner == readout.Recorded && s.models[i].Origin == nil })
}

// ModelsRead are the indices of the models that a method reads, in order.
func (s *Setup) ModelsRead(m Method) []int {
	sources := s.Heads.Source()
	if m.Reasoning == None && !m.ReadsWeights() {
		sources = sources[:s.Heads.Classes]
	}
	return slices.Compact(slices.Sorted(slices.Values(sources)))
}

// OnDevice says how a device computes scores on every draw.
func (s *Setup) OnDevice(scores ...Score) ([]device.Score, error) {
	var all []device.Score
	for _, score := range scores {
		described := device.Score{Kind: device.APS, Histogram: score.Kind != Vote, Coarse: s.coarse}
		switch score.Kind {
		case LAC:
			described.Kind = device.LAC
		case Vote:
			described.Kind = device.Vote
		case RAPS:
			described.Penalty, described.FreeRanks = float32(s.exp.Conformal.RAPS.Penalty), s.exp.Conformal.RAPS.FreeRanks
		}
		if score.Reasoning != None {
			reasoner, err := s.Circuit(score.Reasoning)
			if err != nil {
				return nil, err
			}
			described.Circuit = reasoner.Program()
		}
		all = append(all, described)
	}
	return all, nil
}
