package attack

// slopes is the derivative of the objective by [image][draw][leaf] leaves, up
// to a positive factor per image.
func (d *hostDescent) slopes(leaves []float64, labels []int) ([]float64, error) {
	width := d.heads.Leaves
	draws := len(leaves) / width / len(labels)
	if d.objective.Reasoner == nil {
		return d.likelihoodSlopes(leaves, labels), nil
	}
	if !d.objective.OfMeans {
		return d.scoreSlopes(leaves, labels)
	}
	means := make([]float64, len(labels)*width)
	meanOf := func(i int) int { return i/(draws*width)*width + i%width }
	for i, leaf := range leaves {
		means[meanOf(i)] += leaf / float64(draws)
	}
	for i, mean := range means {
		means[i] = min(1, mean)
	}
	byMean, err := d.scoreSlopes(means, labels)
	if err != nil {
		return nil, err
	}
	slopes := make([]float64, len(leaves))
	for i := range slopes {
		slopes[i] = byMean[meanOf(i)]
	}
	return slopes, nil
}

func (d *hostDescent) scoreSlopes(leaves []float64, labels []int) ([]float64, error) {
	rows, classes := len(leaves)/d.heads.Leaves, d.heads.Classes
	byClass := make([]float64, rows*classes)
	for row := range rows {
		byClass[row*classes+labels[row*len(labels)/rows]] = 1
	}
	return d.objective.Reasoner.Gradient(leaves, byClass)
}

// likelihoodSlopes differentiates minus the cross-entropy of the class and
// minus the binary cross-entropy of every implied concept.
func (d *hostDescent) likelihoodSlopes(leaves []float64, labels []int) []float64 {
	const floor = 1e-300
	width := d.heads.Leaves
	rows := len(leaves) / width
	slopes := make([]float64, len(leaves))
	for row := range rows {
		label, p, slope := labels[row*len(labels)/rows], leaves[row*width:], slopes[row*width:]
		slope[label] = 1 / max(floor, p[label])
		for leaf, present := range d.objective.Implied {
			if present[label] {
				slope[leaf] = 1 / max(floor, p[leaf])
			} else {
				slope[leaf] = -1 / max(floor, 1-p[leaf])
			}
		}
	}
	return slopes
}
