package diagnosis

import (
	"slices"

	"colep/circuit"
	"colep/internal/method"
	"colep/internal/results"
	"colep/smoothing"
)

// mostCircuits bounds the time of the passes, and the bars of Figure 5.
const mostCircuits = 16

// variant is some of the knowledge, with the true labels' scores under it.
type variant struct {
	bounder  *circuit.Bounder
	smoothed []float64
	shifted  []float64 // at the radius in hand
}

// gains are the worst-case coverages with no circuit, with all and with each
// alone. It takes the mixture's [image][class] scores.
func (r *run) gains(corrected []float64) ([]results.Gains, error) {
	exp, circuits, m := r.Layout.Experiment, r.Layout.Knowledge.Circuits, r.colep()
	mixture, err := r.Layout.Intervals(method.Mixture, m.Bounds)
	if err != nil {
		return nil, err
	}
	none, err := r.newVariant(nil, circuit.None, circuit.Exact)
	if err != nil {
		return nil, err
	}
	variants := []*variant{none, {bounder: mixture, smoothed: r.ofTrueLabels(corrected)}}
	if len(circuits) > mostCircuits {
		circuits = nil
	}
	for _, alone := range circuits {
		alone.Share = 1
		v, err := r.newVariant([]circuit.Circuit{alone}, circuit.Mixture, circuit.Bounding(m.Bounds))
		if err != nil {
			return nil, err
		}
		variants = append(variants, v)
	}

	var all []results.Gains
	for _, radius := range r.Layout.Radii() {
		if err := r.shift(variants, radius/r.Layout.Sigma()); err != nil {
			return nil, err
		}
		for _, alpha := range exp.Conformal.Alpha {
			coverages := make([]float64, len(variants))
			for i, v := range variants {
				if coverages[i], err = r.WorstCaseCoverage(m.Calibration, alpha, v.smoothed, v.shifted); err != nil {
					return nil, err
				}
			}
			gains := results.Gains{Alpha: alpha, Radius: radius, Calibration: m.Calibration, None: coverages[0], All: coverages[1]}
			for i, alone := range circuits {
				gains.Circuits = append(gains.Circuits, results.CircuitGain{Circuit: alone.Name, WorstCaseCoverage: coverages[2+i]})
			}
			all = append(all, gains)
		}
	}
	return all, nil
}

func (r *run) newVariant(circuits []circuit.Circuit, reasoning circuit.Reasoning, bounding circuit.Bounding) (*variant, error) {
	knowledge := r.Layout.Knowledge
	knowledge.Circuits = circuits
	reasoner, err := circuit.Compile(knowledge, reasoning)
	if err != nil {
		return nil, err
	}
	bounder, err := reasoner.Bounder(bounding)
	if err != nil {
		return nil, err
	}
	scores, err := r.inParts(reasoner.Marginals, r.Observed[0].Smoothed)
	return &variant{bounder: bounder, smoothed: r.ofTrueLabels(scores)}, err
}

// shift gives each variant its lowest scores when every mean may move by rho.
func (r *run) shift(variants []*variant, rho float64) error {
	labels := r.Layout.Images.Labels
	for _, v := range variants {
		v.shifted = make([]float64, len(labels))
	}
	return r.eachPart(len(labels), func(from, to int) error {
		means := r.Observed[0].Smoothed[from*r.width : to*r.width]
		lower, upper := slices.Clone(means), slices.Clone(means)
		for i, mean := range means {
			lower[i], upper[i] = smoothing.Shift(mean, -rho), smoothing.Shift(mean, rho)
		}
		for _, v := range variants {
			lowest, _, err := v.bounder.Bounds(lower, upper)
			if err != nil {
				return err
			}
			for i, label := range labels[from:to] {
				v.shifted[from+i] = lowest[i*r.classes+label]
			}
		}
		return nil
	})
}

func (r *run) ofTrueLabels(scores []float64) []float64 {
	picked := make([]float64, len(r.Layout.Images.Labels))
	for i, label := range r.Layout.Images.Labels {
		picked[i] = scores[i*r.classes+label]
	}
	return picked
}
