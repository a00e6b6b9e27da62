package diagnosis

import (
	"fmt"

	"colep/internal/certificate"
	"colep/internal/results"
)

// These limits keep Figure 5 readable, and its cost near a second for each radius.
const (
	mostCircuits   = 16
	mostRuleImages = 4_000_000 // rules times the images that some split calibrates on
)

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
	variants := []certificate.Method{m.WithoutRules()}
	for i := range alone {
		variants = append(variants, m.Alone(i))
	}
	if !hasRows {
		variants = append(variants, m)
	}
	certifiers, cleans, err := r.readMeans(variants, calibrating)
	if err != nil {
		return err
	}
	for i, radius := range r.Run.Radii() {
		first := i * len(variants)
		for _, alpha := range exp.Conformal.Alpha {
			coverages, err := r.WorstCaseCoverages(certifiers[first], alpha, cleans[first:][:len(variants)])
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

// readMeans has each method read some images' smoothed leaves, as [radius][method].
func (r *run) readMeans(methods []certificate.Method, indices []int) (certifiers []*certificate.Certifier, cleans []*certificate.Clean, _ error) {
	for _, radius := range r.Run.Radii() {
		for _, m := range methods {
			certifier, err := r.Run.Certifier(m, radius)
			if err != nil {
				return nil, nil, err
			}
			certifiers, cleans = append(certifiers, certifier), append(cleans, certificate.NewClean(len(r.Run.Images.Labels), certificate.ForWorstCase))
		}
	}
	return certifiers, cleans, r.eachPart(len(indices), func(from, to int) error {
		means, labels := &certificate.Sampled{}, []int(nil)
		for _, index := range indices[from:to] {
			means.Leaves, labels = append(means.Leaves, r.Observed[0].Smoothed[index*r.width:][:r.width]...), append(labels, r.Run.Images.Labels[index])
		}
		for i, certifier := range certifiers {
			if err := certifier.Read(cleans[i], means.Source, indices[from:to], labels); err != nil {
				return err
			}
		}
		return nil
	})
}
