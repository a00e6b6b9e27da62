package certificate

import (
	"colep/conformal"
	"colep/smoothing"
)

// paper is the paper's calibration. It scores the right answer to "is it class j?"
// for every j, on raw means.
type paper struct {
	ranked
	of form // the certificate that it replaces
}

func (p paper) read(clean batch) (found reading, err error) {
	classes := p.c.classes
	rightAnswers := func(lower, upper []float64) []float64 {
		values := make([]float64, len(lower))
		for i := range values {
			right := 1 - upper[i]
			if i%classes == clean.labels[i/classes] {
				right = lower[i]
			}
			values[i] = conformal.YesNo(right, float64(clean.Uniforms[i/classes]))
		}
		return values
	}
	if found.values[calibrated] = rightAnswers(clean.scores, clean.scores); !p.c.Noisy() {
		return found, nil
	}
	var lower, upper []float64
	if l, ok := p.of.(leaves); ok {
		lower, upper, err = l.whole.Shifted(clean.Moments)
	} else {
		for _, mean := range clean.scores {
			lower, upper = append(lower, smoothing.Shift(mean, -p.c.rho)), append(upper, smoothing.Shift(mean, p.c.rho))
		}
	}
	found.values[smoothed], found.values[shifted] = found.values[calibrated], rightAnswers(lower, upper)
	if p.c.kind().guarantee != CleanOnly {
		found.values[calibrated] = found.values[shifted]
	}
	return found, err
}

func (p paper) test(s *Sampled) ([]float64, error) {
	values, err := p.c.scores(s)
	for i, score := range values {
		values[i] = conformal.YesNo(score, float64(s.Uniforms[i/p.c.classes]))
	}
	return values, err
}

func (paper) separates(_, _ float64, _ Stratum, _ float64) bool { return true }
