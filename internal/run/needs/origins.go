package needs

import "colep/internal/run/folder"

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
