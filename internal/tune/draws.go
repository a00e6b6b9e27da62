package tune

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/device"
	"colep/smoothing"
)

// drawCertificate is a method that reasons on every draw.
type drawCertificate struct {
	sample
	method            Method
	exact             conformal.Certificate
	calibration, test reader
}

// reader is one side of a certificate, off the histogram's grid: either a
// weighted sum of the sorted scores, or a function of their moments.
type reader struct {
	weights []float64 // by ascending score
	moments func(mean, variance float64) float64
}

func newDrawCertificate(s sample, method Method, exact conformal.Certificate) drawCertificate {
	c := drawCertificate{sample: s, method: method, exact: exact}
	c.calibration, c.test = c.readerOf(exact.Calibrate), c.readerOf(exact.Test)
	return c
}

// readerOf asks the certificate what it reads: missing evidence gives NaN.
func (c drawCertificate) readerOf(side func(conformal.Evidence) float64) reader {
	if math.IsNaN(side(momentEvidence(0.5, 0, c.method.Draws))) {
		return c.byRanks(side)
	}
	return c.byMoments(side)
}

func (c drawCertificate) byMoments(side func(conformal.Evidence) float64) reader {
	return reader{moments: func(mean, variance float64) float64 {
		return side(momentEvidence(mean, variance, c.method.Draws))
	}}
}

// byRanks reads each rank's weight off the certificate itself, by raising the
// scores from 0 to 1 one at a time.
func (c drawCertificate) byRanks(side func(conformal.Evidence) float64) reader {
	weights := make([]float64, c.stepDraws())
	valueOf := func(ones int) float64 {
		counts := scaleCounts([]int{len(weights) - ones, ones}, len(weights), c.method.Draws)
		return min(max(side(conformal.Evidence{Histogram: smoothing.Histogram{Edges: []float64{0, 1}, Counts: counts}}), 0), 1)
	}
	for ones := range weights {
		weights[len(weights)-1-ones] = max(0, valueOf(ones+1)-valueOf(ones))
	}
	return reader{weights: weights}
}

// momentEvidence is what so many draws with these moments would show.
func momentEvidence(mean, variance float64, draws int) conformal.Evidence {
	scale := float64(draws) * smoothing.Unit
	moments := smoothing.Moments{Draws: draws, Sum: uint64(min(max(mean, 0), 1) * scale), Squares: uint64(min(variance+mean*mean, 1) * scale)}
	return conformal.Evidence{Noiseless: mean, FirstDraw: mean, Moments: moments}
}

// scaleCounts turns a histogram of some draws into one of another number.
func scaleCounts(counts []int, from, to int) []uint32 {
	scaled, seen, given := make([]uint32, len(counts)), 0, 0
	for bin, count := range counts {
		seen += count
		due := (seen*to + from/2) / from
		scaled[bin], given = uint32(due-given), due
	}
	return scaled
}

func (r reader) read(sorted []float64) float64 {
	if r.moments == nil {
		return floats.Dot(r.weights, sorted)
	}
	return r.moments(stat.PopMeanVariance(sorted, nil))
}

// slopes gives the value's slope in each of the sorted scores.
func (r reader) slopes(sorted []float64) []float64 {
	if r.moments == nil {
		return r.weights
	}
	mean, variance := stat.PopMeanVariance(sorted, nil)
	step := 1e-3*min(mean, 1-mean) + 1e-12
	inMean := (r.moments(mean+step, variance) - r.moments(mean-step, variance)) / (2 * step)
	step = 1e-3*variance + 1e-10
	inVariance := (r.moments(mean, variance+step) - r.moments(mean, variance)) / step
	slopes := make([]float64, len(sorted))
	for rank, score := range sorted {
		slopes[rank] = (inMean + 2*inVariance*(score-mean)) / float64(len(sorted))
	}
	return slopes
}

func (c drawCertificate) side(column int) reader {
	if column == calibrationColumn {
		return c.calibration
	}
	return c.test
}

// scores reasons on some draws, and returns [class][draw].
func (p *point) scores(logits []float32, width int) ([][]float64, error) {
	leaves, _ := p.activate(logits, width)
	corrected, err := p.reasoner.Marginals(leaves)
	if err != nil {
		return nil, err
	}
	scores := make([][]float64, p.classes())
	for class := range scores {
		scores[class] = make([]float64, len(corrected)/len(scores))
		for draw := range scores[class] {
			scores[class][draw] = corrected[draw*len(scores)+class]
		}
	}
	return scores, nil
}

func (c drawCertificate) size(p *point) (float64, error) {
	var edges, calibration, test []float64
	for _, edge := range device.Edges() {
		edges = append(edges, float64(edge))
	}
	counts := make([]int, len(edges))
	for image, label := range c.labels {
		scores, err := p.scores(c.logits[image], c.width)
		if err != nil {
			return 0, err
		}
		for class, draws := range scores {
			mean, variance := stat.PopMeanVariance(draws, nil)
			evidence := momentEvidence(mean, variance, c.method.Draws)
			if c.calibration.moments == nil {
				clear(counts)
				for _, score := range draws {
					counts[sort.Search(len(edges), func(bin int) bool { return edges[bin] > score })-1]++
				}
				evidence.Histogram = smoothing.Histogram{Edges: edges, Counts: scaleCounts(counts, c.draws, c.method.Draws)}
			}
			if test = append(test, c.exact.Test(evidence)); class == label {
				calibration = append(calibration, c.exact.Calibrate(evidence))
			}
		}
	}
	return c.meanSize(calibration, test)
}

func (c drawCertificate) evaluate(p *point, step int) (*evaluation, error) {
	e := &evaluation{classes: p.classes(), rank: c.level.Rank(len(c.labels)), floor: -logitRange}
	for image := range c.labels {
		scores, err := p.scores(c.window(image, step), c.width)
		if err != nil {
			return nil, err
		}
		for _, draws := range scores {
			slices.Sort(draws)
		}
		for column := range 1 + len(scores) {
			e.values = append(e.values, c.side(column).read(scores[c.class(image, column)]))
		}
	}
	// Probes arrive image by image, and many fall on the same one.
	lastImage, lastScores := -1, [][]float64(nil)
	e.probe = func(image, column int, random *rand.Rand) (result probe, err error) {
		logits := c.window(image, step)
		if image != lastImage {
			if lastScores, err = p.scores(logits, c.width); err != nil {
				return result, err
			}
			lastImage = image
		}
		result.class = c.class(image, column)
		var draw int
		draw, result.slope = c.side(column).pick(lastScores[result.class], random)
		result.leaves, result.tangents = p.activate(logits[draw*c.width:][:c.width], c.width)
		return result, nil
	}
	return e, nil
}

// pick chooses a draw, favouring those whose scores can move most, and gives
// the slope that makes up for the odds of the choice.
func (r reader) pick(scores []float64, random *rand.Rand) (draw int, slope float64) {
	sorted, draws := slices.Clone(scores), make([]int, len(scores))
	floats.Argsort(sorted, draws)
	slopes, odds := r.slopes(sorted), make([]float64, len(sorted))
	room := func(rank int) float64 { return max(sorted[rank]*(1-sorted[rank]), 1e-12) }
	for rank := range odds {
		odds[rank] = math.Abs(slopes[rank]) * room(rank)
	}
	total := floats.CumSum(odds, odds)[len(odds)-1]
	rank := sort.SearchFloat64s(odds[:len(odds)-1], (1-random.Float64())*total)
	return draws[rank], math.Copysign(total, slopes[rank]) / room(rank)
}
