package certificate

import (
	"slices"

	"colep/conformal"
	"colep/smoothing"
)

// ranked is a certificate whose threshold is a rank among one value for each
// image. That is a credit of 0 or 1.
type ranked struct {
	conformal.Certificate
	c *Certifier
}

func byRank(certificate func(*Certifier) conformal.Certificate) func(*Certifier) (form, error) {
	return func(c *Certifier) (form, error) { return ranked{certificate(c), c}, nil }
}

func (r ranked) read(clean batch, of view) (values []float64, _ error) {
	if of != calibrated && r.c.kind().samples == OnePass {
		return nil, nil
	}
	for image, label := range clean.labels {
		i := image*r.c.classes + label
		value, evidence := clean.scores[i], clean.evidence(clean.scores, i)
		switch of {
		case calibrated:
			if clean.Histogram != nil {
				evidence.Histogram = clean.Histogram(i)
			}
			value = r.Calibrate(evidence)
		case shifted:
			value = smoothing.Shift(value, -r.c.rho)
		case attacked:
			value = conformal.AttackedScore(evidence.Moments, r.c.rho, r.c.Conformal.Eta)
		}
		values = append(values, value)
	}
	return values, nil
}

func (r ranked) credits(clean *Clean, of view, images []int, class int) (conformal.Credits, []float64, error) {
	values, picked := clean.values[of], make([]float64, len(images))
	width := len(values) / len(clean.Own)
	for i, index := range images {
		picked[i] = values[index*width+min(class, width-1)]
	}
	if of == shifted || of == attacked { // no threshold is sought among these
		return conformal.Ranks(picked), nil, nil
	}
	return conformal.Ranks(picked), slices.Sorted(slices.Values(picked)), nil
}

func (r ranked) test(s *Sampled) ([]float64, error) { return r.c.testEach(s, r.Test) }

// testEach tests every label by itself.
func (c *Certifier) testEach(s *Sampled, test func(conformal.Evidence) float64) ([]float64, error) {
	scores, err := c.scores(s)
	var histograms []smoothing.Histogram
	if err == nil && c.kind().countsDraws {
		histograms, err = s.histograms()
	}
	values := make([]float64, len(scores))
	for i := range values {
		evidence := s.evidence(scores, i)
		if histograms != nil {
			evidence.Histogram = histograms[i]
		}
		values[i] = test(evidence)
	}
	return values, err
}

func (r ranked) separates(right, wrong float64, _ Stratum, _ float64) bool {
	return r.Test(steady(wrong, r.c.Draws)) < r.Calibrate(steady(right, r.c.Draws))
}

// steady is the evidence of a score that is the same on every draw.
func steady(score float64, draws int) conformal.Evidence {
	var one smoothing.Moments
	one.Add(score)
	return conformal.Evidence{
		Noiseless: score, FirstDraw: score,
		Moments:   smoothing.Moments{Draws: draws, Sum: one.Sum * uint64(draws), Squares: one.Squares * uint64(draws)},
		Histogram: smoothing.Histogram{Edges: []float64{0, score}, Counts: []uint32{0, uint32(draws)}},
	}
}
