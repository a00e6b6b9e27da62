package runfolder

import (
	"fmt"
	"math"

	"colep/internal/device"
	"colep/internal/network/readout"
	"colep/internal/run/method"
)

// Noise is the noise that a series' statistics are drawn with.
func (l *Layout) Noise(series *Series) device.Noise {
	return device.Noise{Seed: l.Experiment.Seed, Purpose: series.Purpose, Sigma: float32(l.Experiment.Smoothing.Sigma)}
}

// Sigma is the noise that a method's bounds may count on. Devices round σ to
// float32. And a score that reads r separately drawn copies of an image sees an
// attack r times, which moves it √r times as far.
func (l *Layout) Sigma(m method.Method) float64 {
	sigma := l.Experiment.Smoothing.Sigma
	return min(sigma, float64(float32(sigma))) / math.Sqrt(float64(l.NoiseSources(m)))
}

// NoiseSources counts the separately drawn copies behind one draw of a method's
// score. Recordings from elsewhere are taken to share theirs, as the format asks.
func (l *Layout) NoiseSources(m method.Method) int {
	if m.BoundsLeaves() {
		return 1 // each leaf is smoothed by itself
	}
	sources := map[string]bool{}
	for _, model := range l.modelsRead(m) {
		switch {
		case model.Runner != readout.Recorded:
			sources[fmt.Sprint(l.Experiment.Seed)] = true
		case model.Origin != nil:
			sources[fmt.Sprint(model.Origin.Seed)] = true
		default:
			sources["elsewhere"] = true
		}
	}
	return len(sources)
}

// TrustsRecordings reports whether a method reads a recording that colep did not make.
func (l *Layout) TrustsRecordings(m method.Method) bool {
	for _, model := range l.modelsRead(m) {
		if model.Runner == readout.Recorded && model.Origin == nil {
			return true
		}
	}
	return false
}

func (l *Layout) modelsRead(m method.Method) []readout.Record {
	if m.Reasoning != method.None {
		return l.Models
	}
	var models []readout.Record
	for _, model := range l.Heads.Source()[:l.Heads.Classes] {
		models = append(models, l.Models[model])
	}
	return models
}

// checkOrigins refuses a recording that colep made of other images or noise.
func (m *Manifest) checkOrigins() error {
	for i, model := range m.Models {
		entry := m.Experiment.Models[i]
		switch origin := model.Origin; {
		case origin == nil:
		case origin.Sigma != m.Experiment.Smoothing.Sigma:
			return entry.At.Errorf("%s was recorded with σ = %g, not %g", entry.Recorded, origin.Sigma, m.Experiment.Smoothing.Sigma)
		case origin.Images != m.Images.SHA256:
			return entry.At.Errorf("%s was recorded on other images, or in another order", entry.Recorded)
		}
	}
	return nil
}
