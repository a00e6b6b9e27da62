package diagnosis

import (
	"fmt"

	"colep/circuit"
	"colep/internal/certificate"
	"colep/internal/results"
	"colep/smoothing"
)

// These limits keep Figure 5 readable, and its cost near a second for each radius.
const (
	mostCircuits   = 16
	mostRuleImages = 4_000_000 // rules times the images that some split calibrates on
)

// variant is some of the knowledge, with the true labels' scores under it.
// Only those of calibration images are filled in.
type variant struct {
	reasoner          *circuit.Reasoner
	bounder           *circuit.Bounder
	smoothed, shifted []float64 // shifted is at the radius in hand
}

// addGains measures the worst-case coverage with no circuit, with each alone
// and with all. The last is read from colep's rows, if the run has them.
func (r *run) addGains(found *results.Diagnostics) error {
	exp, alone, m := r.Run.Experiment, r.Run.Knowledge.Circuits, certificate.Colep(r.Run.Methods)
	calibrating := r.Splits.EverCalibrating()
	hasRows, rules := m.Name != "", 0
	for _, c := range alone {
		rules += len(c.Rules)
	}
	if len(alone) > mostCircuits || rules*len(calibrating) > mostRuleImages {
		found.Notes = append(found.Notes, fmt.Sprintf("%d rules in %d circuits are too many to measure each circuit's gain", rules, len(alone)))
		if alone = nil; !hasRows {
			return nil
		}
	}
	choices := [][]circuit.Circuit{nil}
	for _, c := range alone {
		c.Share = 1
		choices = append(choices, []circuit.Circuit{c})
	}
	if !hasRows {
		choices = append(choices, r.Run.Knowledge.Circuits)
	}
	variants, err := r.compile(choices, circuit.Bounding(m.Bounds))
	if err != nil {
		return err
	}
	method, err := r.Run.Certifier(m, 0)
	if err != nil {
		return err
	}

	for i, radius := range r.Run.Radii() {
		if err := r.score(variants, calibrating, radius/r.Run.Sigma(m), i == 0); err != nil {
			return err
		}
		var scores []*certificate.Clean
		for _, v := range variants {
			scores = append(scores, certificate.TrueLabelScores(v.smoothed, v.shifted))
		}
		for _, alpha := range exp.Conformal.Alpha {
			coverages, err := r.WorstCaseCoverages(method, alpha, scores)
			if err != nil {
				return err
			}
			gains := results.Gains{Alpha: alpha, Radius: radius, Calibration: m.Calibration, None: coverages[0], All: coverages[len(variants)-1]}
			for _, row := range r.Results.Results {
				if row.Method == m.Name && row.Alpha == alpha && row.Radius == radius && row.Input == results.Clean {
					gains.All = *row.WorstCaseCoverage
				}
			}
			for j, c := range alone {
				gains.Circuits = append(gains.Circuits, results.CircuitGain{Circuit: c.Name, WorstCaseCoverage: coverages[1+j]})
			}
			found.Gains = append(found.Gains, gains)
		}
	}
	return nil
}

// compile makes a mixture of each choice of circuits.
func (r *run) compile(choices [][]circuit.Circuit, bounding circuit.Bounding) ([]variant, error) {
	variants, images := make([]variant, len(choices)), len(r.Run.Images.Labels)
	for i, circuits := range choices {
		knowledge, reasoning, bounds := r.Run.Knowledge, circuit.Mixture, bounding
		if knowledge.Circuits = circuits; circuits == nil {
			reasoning, bounds = circuit.None, circuit.Exact
		}
		reasoner, err := circuit.Compile(knowledge, reasoning)
		if err != nil {
			return nil, err
		}
		bounder, err := reasoner.Bounder(bounds)
		if err != nil {
			return nil, err
		}
		variants[i] = variant{reasoner, bounder, make([]float64, images), make([]float64, images)}
	}
	return variants, nil
}

// score gives each variant its lowest scores when every mean may move by rho
// and, if asked, its scores at the means.
func (r *run) score(variants []variant, indices []int, rho float64, alsoSmoothed bool) error {
	return r.eachPart(len(indices), func(from, to int) error {
		means := make([]float64, 0, (to-from)*r.width)
		for _, index := range indices[from:to] {
			means = append(means, r.Observed[0].Smoothed[index*r.width:][:r.width]...)
		}
		lower, upper := make([]float64, len(means)), make([]float64, len(means))
		for i, mean := range means {
			lower[i], upper[i] = smoothing.Shift(mean, -rho), smoothing.Shift(mean, rho)
		}
		keepTrueLabels := func(into, scores []float64) {
			for i, index := range indices[from:to] {
				into[index] = scores[i*r.classes+r.Run.Images.Labels[index]]
			}
		}
		for _, v := range variants {
			lowest, _, err := v.bounder.Bounds(lower, upper)
			if err != nil {
				return err
			}
			if keepTrueLabels(v.shifted, lowest); !alsoSmoothed {
				continue
			}
			scores, err := v.reasoner.Marginals(means)
			if err != nil {
				return err
			}
			keepTrueLabels(v.smoothed, scores)
		}
		return nil
	})
}
