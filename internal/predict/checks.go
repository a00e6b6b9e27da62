package predict

import (
	"slices"

	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/scale"
)

// This file holds arrays of queries to the units of the inputs that calibrated.
// An image file needs none of it, since its scale is known.

// reach is how far an attack that the run allows for can have moved a query.
func (p *Predictor) reach() float64 {
	return slices.Max(append([]float64{p.calibrated.Radius}, p.manifest.Experiment.Conformal.Radii...))
}

// entry prepares queries as the run's images were, and checks their range.
func (p *Predictor) entry() *experiment.Data {
	entry := p.manifest.Images.Entry
	entry.Reach = new(p.reach())
	return &entry
}

// checkScale takes a query that is in the entry's range.
func (p *Predictor) checkScale(values []float32) error {
	measured := scale.Measure(values)
	// Half of what calibrating demands, so that no query like the run's inputs is at the edge.
	if err := measured.CheckNoise(2 * p.manifest.Experiment.Smoothing.Sigma); err != nil && p.certifier.Noisy() {
		return err
	}
	if p.manifest.Images.Entry.Range == nil {
		return nil // any image is a fair query, however dark
	}
	return p.manifest.Images.Scale.CheckOne(measured, p.reach())
}

// checked looks at some of an array's queries together, and returns a reader that checks each.
func (p *Predictor) checked(queries *dataset.Queries, path string) (func(int) (dataset.Query, error), error) {
	const mostTogether = 64
	if !queries.IsArray() {
		return queries.Read, nil
	}
	read := func(i int) (dataset.Query, error) {
		query, err := queries.Read(i)
		if err != nil {
			return query, err
		}
		if err := p.checkScale(query.Pixels); err != nil {
			return query, badinput.Position{File: queries.Name(i)}.Errorf("%w", err)
		}
		return query, nil
	}
	measures := make([]scale.Measures, min(queries.Len(), mostTogether))
	for i := range measures {
		// A query that is bad by itself is refused in its turn.
		if query, err := read(i * queries.Len() / len(measures)); err == nil {
			measures[i] = scale.Measure(query.Pixels)
		}
	}
	if err := p.manifest.Images.Scale.CheckTogether(measures, p.reach()); err != nil {
		return nil, badinput.Position{File: path}.Errorf("%w", err)
	}
	return read, nil
}
