package certificate

import "colep/conformal"

// paper is the paper's calibration. It scores the right answer to "is it class j?"
// for every j, on raw means.
type paper struct{ ranked }

func (p paper) read(clean batch, of view) ([]float64, error) {
	switch {
	case of == calibrated && p.c.kind().guarantee == CleanOnly:
		of = smoothed
	case of == calibrated:
		of = shifted
	case of == attacked || !p.c.Noisy():
		return nil, nil
	}
	lower, upper, err := p.c.rawBounds(clean, of)
	right := make([]float64, len(lower))
	for i := range right {
		if right[i] = 1 - upper[i]; i%p.c.classes == clean.labels[i/p.c.classes] {
			right[i] = lower[i]
		}
	}
	return p.yesNo(right, clean.Sampled), err
}

func (p paper) test(s *Sampled) ([]float64, error) {
	scores, err := p.c.scores(s)
	return p.yesNo(scores, s), err
}

// yesNo scores answers that have these [image][class] probabilities.
func (p paper) yesNo(probabilities []float64, s *Sampled) []float64 {
	values := make([]float64, len(probabilities))
	for i, probability := range probabilities {
		values[i] = conformal.YesNo(probability, float64(s.Uniforms[i/p.c.classes]))
	}
	return values
}

func (paper) separates(_, _ float64, _ Stratum, _ float64) bool { return true }
