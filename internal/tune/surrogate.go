package tune

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

const (
	// logitRange is as far as the histograms, and float32, tell scores apart.
	logitRange = 14
	// rankBand is the spread of the ranks that make the soft threshold, as a
	// part of the threshold's rank.
	rankBand = 0.25
	// softness is the width of the soft step, as a part of the spread of the
	// values at those ranks; leastSpread keeps it above 0.
	softness    = 0.25
	leastSpread = 0.05
)

// surrogate is the logarithm of a smooth mean set size, with its slope in the
// logit of each value. The threshold becomes an average over nearby ranks, and
// "at least the threshold" a sigmoid. The sigmoid's width follows the spread of
// those ranks' values, so merely stretching all scores gains nothing.
func surrogate(e *evaluation) (logSize float64, slopes []float64) {
	stride, images := e.classes+1, len(e.values)/(e.classes+1)
	logits := make([]float64, len(e.values))
	for i, value := range e.values {
		logits[i] = e.logit(value)
	}

	sorted, order, weights := make([]float64, images), make([]int, images), make([]float64, images)
	for image := range sorted {
		sorted[image] = logits[image*stride+calibrationColumn]
		distance := float64(image+1-e.rank) / max(1, rankBand*float64(e.rank))
		weights[image] = math.Exp(-distance * distance / 2)
	}
	floats.ArgsortStable(sorted, order)
	floats.Scale(1/floats.Sum(weights), weights)
	threshold, variance := floats.Dot(weights, sorted), leastSpread*leastSpread
	for rank, x := range sorted {
		variance += weights[rank] * (x - threshold) * (x - threshold)
	}
	width := softness * math.Sqrt(variance)

	slopes = make([]float64, len(logits))
	var kept, inThreshold, inLogWidth float64
	for i, x := range logits {
		if i%stride != calibrationColumn {
			margin := (x - threshold) / width
			chance := sigmoid(margin)
			slopes[i] = chance * (1 - chance) / width
			kept, inThreshold, inLogWidth = kept+chance, inThreshold-slopes[i], inLogWidth-slopes[i]*(x-threshold)
		}
	}
	for rank, image := range order {
		slopes[image*stride+calibrationColumn] = weights[rank] * (inThreshold + inLogWidth*(sorted[rank]-threshold)/variance)
	}
	for i, x := range logits {
		if slopes[i] /= kept; x <= e.floor || x >= logitRange {
			slopes[i] = 0
		}
	}
	return math.Log(kept / float64(images)), slopes
}

func (e *evaluation) logit(value float64) float64 {
	value = min(max(value, 0), 1)
	return min(max(math.Log(value/(1-value)), e.floor), logitRange)
}

// drawProbes picks values in proportion to their slopes, at even steps from a
// random start. The probes' summed gradient is on average the surrogate's.
func drawProbes(e *evaluation, slopes []float64, count int, random *rand.Rand) ([]probe, error) {
	spacing := floats.Norm(slopes, 1) / float64(count)
	var probes []probe
	ahead := spacing * random.Float64()
	for i, slope := range slopes {
		for ahead -= math.Abs(slope); ahead < 0 && len(probes) < count; ahead += spacing {
			p, err := e.probe(i/(e.classes+1), i%(e.classes+1), random)
			if err != nil {
				return nil, err
			}
			p.slope *= math.Copysign(spacing, slope) / (e.values[i] * (1 - e.values[i]))
			probes = append(probes, p)
		}
	}
	return probes, nil
}
