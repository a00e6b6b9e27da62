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

func (r ranked) read(clean batch) (found reading, _ error) {
	add := func(to view, value float64) { found.values[to] = append(found.values[to], value) }
	for image, label := range clean.labels {
		i := image*r.c.classes + label
		if r.c.kind().samples == OnePass {
			add(calibrated, r.Calibrate(onePass(clean.scores[i])))
			continue
		}
		add(calibrated, r.Calibrate(manyDraws(clean.Moments[i], clean.Histogram(i))))
		if !clean.brief {
			add(smoothed, clean.scores[i])
			add(shifted, smoothing.Shift(clean.scores[i], -r.c.rho))
			add(attacked, conformal.AttackedScore(clean.Moments[i], r.c.rho, r.c.Conformal.Eta))
		}
	}
	return found, nil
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

func (r ranked) test(s *Sampled) ([]float64, error) {
	values, err := r.c.scores(s)
	if err != nil {
		return nil, err
	}
	kind := r.c.kind()
	var histograms []smoothing.Histogram
	if kind.countsDraws { // they are costly
		if histograms, err = s.histograms(); err != nil {
			return nil, err
		}
	}
	for i, score := range values {
		switch {
		case kind.samples == OnePass:
			values[i] = r.Test(onePass(score))
		case kind.countsDraws:
			values[i] = r.Test(manyDraws(s.Moments[i], histograms[i]))
		default:
			values[i] = r.Test(manyDraws(s.Moments[i], smoothing.Histogram{}))
		}
	}
	return values, nil
}

func (r ranked) separates(right, wrong float64, _ Stratum, _ float64) bool {
	return r.Test(steady(wrong, r.c.Draws)) < r.Calibrate(steady(right, r.c.Draws))
}

func onePass(score float64) conformal.Evidence {
	return conformal.Evidence{Noiseless: score, FirstDraw: score}
}

func manyDraws(moments smoothing.Moments, histogram smoothing.Histogram) conformal.Evidence {
	evidence := conformal.NoEvidence()
	evidence.Moments, evidence.Histogram = moments, histogram
	return evidence
}

// steady is the evidence of a score that is the same on every draw.
func steady(score float64, draws int) conformal.Evidence {
	var one smoothing.Moments
	one.Add(score)
	evidence := onePass(score)
	evidence.Moments = smoothing.Moments{Draws: draws, Sum: one.Sum * uint64(draws), Squares: one.Squares * uint64(draws)}
	evidence.Histogram = smoothing.Histogram{Edges: []float64{0, score}, Counts: []uint32{0, uint32(draws)}}
	return evidence
}
