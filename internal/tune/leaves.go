package tune

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"colep/circuit"
	"colep/conformal"
	"colep/smoothing"
)

// leafCertificate is a method that smooths the leaves, and reasons on intervals.
type leafCertificate struct {
	sample
	method Method
}

func (c leafCertificate) bounder(p *point) (*circuit.Bounder, error) {
	return p.reasoner.Bounder(cmp.Or(c.method.Bounds, circuit.Exact))
}

// means averages the leaves and their tangents over some draws.
func (p *point) means(logits []float32, width int) (means, tangents []float64) {
	leaves, slopes := p.activate(logits, width)
	means, tangents = make([]float64, p.leaves()), make([]float64, p.leaves())
	draws := float64(len(leaves) / len(means))
	for first := 0; first < len(leaves); first += len(means) {
		for leaf := range means {
			means[leaf] += leaves[first+leaf] / draws
			tangents[leaf] += slopes[first+leaf] / draws
		}
	}
	return means, tangents
}

func (c leafCertificate) size(p *point) (float64, error) {
	b, err := c.bounder(p)
	if err != nil {
		return 0, err
	}
	var moments []smoothing.Moments
	for _, logits := range c.logits {
		means, _ := p.means(logits, c.width)
		for _, mean := range means {
			moments = append(moments, momentEvidence(mean, 0, c.method.Draws).Moments)
		}
	}
	exact := conformal.Leaves{Rho: c.method.Rho, Eta: c.method.Eta, Classes: p.classes(), Circuit: b}
	calibration, err := exact.Calibrate(moments, c.labels)
	if err != nil {
		return 0, err
	}
	upper, err := exact.Test(moments, len(c.labels))
	if err != nil {
		return 0, err
	}
	return c.meanSize(calibration, upper)
}

// intervals are the ends of all leaves, as [image][leaf], by lower and upper.
type intervals [2][]float64

// evaluate gives every class the median class's share of η, so that one set of
// intervals serves them all.
func (c leafCertificate) evaluate(p *point, step int) (*evaluation, error) {
	b, err := c.bounder(p)
	if err != nil {
		return nil, err
	}
	ends := make([]int, p.classes())
	for class := range ends {
		ends[class] = b.Ends(class)
	}
	slices.Sort(ends)
	failure := conformal.Leaves{Eta: c.method.Eta}.Failure(ends[len(ends)/2])
	limits := [2]func(float64, int, float64) float64{smoothing.MeanLower, smoothing.MeanUpper}
	shifts := [2]float64{-c.method.Rho, c.method.Rho}

	var means, tangents []float64
	var clean, attacked intervals
	for image := range c.labels {
		m, t := p.means(c.window(image, step), c.width)
		means, tangents = append(means, m...), append(tangents, t...)
	}
	for end := range clean {
		for _, mean := range means {
			limit := limits[end](mean, c.method.Draws, failure)
			clean[end], attacked[end] = append(clean[end], limit), append(attacked[end], smoothing.Shift(limit, shifts[end]))
		}
	}
	lower, _, err := b.Bounds(attacked[0], attacked[1])
	if err != nil {
		return nil, err
	}
	_, upper, err := b.Bounds(clean[0], clean[1])
	if err != nil {
		return nil, err
	}

	e := &evaluation{classes: p.classes(), rank: c.level.Rank(len(c.labels)), floor: -3 * logitRange}
	for image, label := range c.labels {
		e.values = append(append(e.values, lower[image*e.classes+label]), upper[image*e.classes:][:e.classes]...)
	}
	e.probe = func(image, column int, _ *rand.Rand) (probe, error) {
		first, result := image*p.leaves(), probe{class: c.class(image, column), slope: 1}
		ends, err := p.corner(means[first:][:p.leaves()], result.class, column != calibrationColumn)
		for leaf, end := range ends {
			const nudge = 1e-5 // of the temperature
			value, moved := clean[end][first+leaf], limits[end](means[first+leaf]+nudge*tangents[first+leaf], c.method.Draws, failure)
			if column == calibrationColumn {
				value, moved = attacked[end][first+leaf], smoothing.Shift(moved, shifts[end])
			}
			result.leaves, result.tangents = append(result.leaves, value), append(result.tangents, (moved-value)/nudge)
		}
		return result, err
	}
	return e, nil
}

// corner chooses for each leaf the end, 0 or 1, that raises or lowers a class,
// judging by the slopes at the means. Where directions are known, that is the
// corner that the exact bound reads.
func (p *point) corner(means []float64, class int, raise bool) ([]int, error) {
	inside, selector := make([]float64, len(means)), make([]float64, p.classes())
	for leaf, mean := range means {
		inside[leaf] = min(max(mean, 0.01), 0.99)
	}
	selector[class] = 1
	slopes, err := p.reasoner.Gradient(inside, selector)
	ends := make([]int, len(slopes))
	for leaf, slope := range slopes {
		if raise == (slope > -1e-14) {
			ends[leaf] = 1
		}
	}
	return ends, err
}
