package certificate

import (
	"math"

	"colep/conformal"
	"colep/smoothing"
)

// Theorem3 says how low an attack can push the coverage of the set that is calibrated
// with no adversary in mind. The first figure ignores sampling error. The second pays for
// it, and holds with confidence 1 − γ. NaN marks one that does not apply.
func (c *Certifier) Theorem3(clean *Clean, calibration, test *Part, alpha float64) (worstCase, certified float64, _ error) {
	counts := clean.histograms != nil
	if !counts && clean.values[smoothed] == nil {
		return math.NaN(), math.NaN(), nil
	}
	found, err := c.thresholds(clean, smoothed, calibration, alpha)
	if err != nil {
		return 0, 0, err
	}
	worstCase = 1
	for class, stratum := range c.Strata(calibration) {
		credits, _, err := c.form.credits(clean, shifted, stratum.Indices, class)
		if err != nil {
			return 0, 0, err
		}
		if credits.Count > 0 {
			worstCase = min(worstCase, max(0, stratum.units(credits).Mean(found.Of(class))))
		}
	}
	if !counts && clean.values[attacked] == nil {
		return worstCase, math.NaN(), nil
	}
	credits, _, err := c.form.credits(clean, attacked, test.Indices, 0)
	if err != nil {
		return 0, 0, err
	}
	// Each test image meets the threshold of its own label.
	at := credits.Of
	credits.Of = func(i int, _ float64) float64 { return at(i, found.Of(test.labels[test.Indices[i]])) }
	credits = test.units(credits)
	mean, failure, gamma := credits.Mean(0), c.Conformal.Eta, c.Conformal.Gamma
	if counts {
		failure = 0 // a credit has paid for its sampling error
	} else if test.groups == nil {
		return worstCase, conformal.CertifiedCoverage(int(math.Round(mean*float64(credits.Count))), credits.Count, failure, gamma), nil
	}
	span := 1 - credits.Least
	lowest := credits.Least + span*smoothing.MeanLower((mean-credits.Least)/span, credits.Count, gamma)
	return worstCase, max(0, lowest-failure), nil
}

// rawBounds are those of the [image][class] scores in the smoothed or the shifted view.
// They take each sample mean for its expectation, and so certify nothing.
func (c *Certifier) rawBounds(clean batch, of view) (lower, upper []float64, _ error) {
	switch {
	case of == smoothed:
		return clean.scores, clean.scores, nil
	case c.bounder == nil:
		return shift(clean.scores, -c.rho), shift(clean.scores, c.rho), nil
	}
	ends, _ := once(&clean.derived, c.rho, func() ([2][]float64, error) {
		return [2][]float64{shift(clean.Leaves, -c.rho), shift(clean.Leaves, c.rho)}, nil
	})
	return c.bounder.Bounds(ends[0], ends[1])
}

func shift(means []float64, by float64) []float64 {
	moved := make([]float64, len(means))
	for i, mean := range means {
		moved[i] = smoothing.Shift(mean, by)
	}
	return moved
}

// Colep is the paper's method with a valid guarantee: the first of some methods
// that is so named and defined, or else an unnamed one.
func Colep(among []Method) Method {
	unnamed := Method{Reasoning: Mixture, Certificate: "leaves", Calibration: Marginal, Score: LAC, Bounds: Exact}
	for _, m := range among {
		if m.Name == "colep" && m.Reasoning == unnamed.Reasoning && m.Certificate == unnamed.Certificate && m.Calibration != Paper {
			return m
		}
	}
	return unnamed
}

// Smoothed is equal for the unnamed methods that Theorem 3 cannot tell apart.
func (m Method) Smoothed() Method {
	if m.kind().samples != LeafSums {
		m.Certificate = ""
	}
	return m
}
