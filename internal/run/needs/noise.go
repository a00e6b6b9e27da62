package needs

import (
	"fmt"
	"slices"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/models/readout"
	"colep/internal/run/folder"
	"colep/smoothing"
)

// Noise is the noise that an image set's statistics are drawn with.
func (r *Run) Noise(set *ImageSet) device.Noise {
	return device.Noise{Seed: r.Experiment.Seed, Purpose: set.Purpose, Sigma: float32(r.Experiment.Smoothing.Sigma)}
}

// Sigma is the noise that a method's bounds may count on. Devices round σ to float32.
func (r *Run) Sigma(m certificate.Method) float64 {
	sigma := r.Experiment.Smoothing.Sigma
	return smoothing.JointSigma(min(sigma, float64(float32(sigma))), r.NoiseSources(m))
}

// NoiseSources counts the separately drawn copies behind one draw of a method's
// score. Recordings from elsewhere are taken to share theirs, as the format asks.
func (r *Run) NoiseSources(m certificate.Method) int {
	if m.BoundsLeaves() {
		return 1 // each leaf is smoothed by itself
	}
	sources := map[string]bool{}
	for _, i := range r.ModelsRead(m) {
		switch model := r.Models[i]; {
		case model.Runner != readout.Recorded:
			sources[fmt.Sprint(r.Experiment.Seed)] = true
		case model.Origin != nil:
			sources[fmt.Sprint(model.Origin.Seed)] = true
		default:
			sources["elsewhere"] = true
		}
	}
	return len(sources)
}

// TrustsRecordings reports whether a method reads a recording that colep did not make.
func (r *Run) TrustsRecordings(m certificate.Method) bool {
	for _, i := range r.ModelsRead(m) {
		if model := r.Models[i]; model.Runner == readout.Recorded && model.Origin == nil {
			return true
		}
	}
	return false
}

// ModelsRead are the indices of the models whose outputs a method reads, in order.
func (r *Run) ModelsRead(m certificate.Method) []int {
	sources := r.Heads.Source()
	if m.Reasoning == certificate.None {
		sources = sources[:r.Heads.Classes]
	}
	return slices.Compact(slices.Sorted(slices.Values(sources)))
}

// checkOrigins refuses a recording that colep made of other images or noise.
func checkOrigins(m *folder.Manifest) error {
	for i, model := range m.Models {
		entry := m.Experiment.Models[i]
		switch origin := model.Origin; {
		case origin == nil:
		case origin.Sigma != m.Experiment.Smoothing.Sigma:
			return entry.At.Errorf("%s was recorded with σ = %g, not %g", entry.Recorded, origin.Sigma, m.Experiment.Smoothing.Sigma)
		case origin.Images != "" && origin.Images != m.Images.SHA256:
			return entry.At.Errorf("%s was recorded on other images, or in another order", entry.Recorded)
		}
	}
	return nil
}
