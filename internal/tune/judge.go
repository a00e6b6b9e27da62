package tune

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"

	"colep/circuit"
	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/smoothing"
)

// judge applies the method to tuning images.
type judge struct {
	problem Problem
	reads   certificate.Reading
	// One of the two is set.
	certificate conformal.Certificate
	credited    certificate.Credited
	keepChances map[int]float64 // of credited, by the draws that reach a threshold
	edges       []float64
	// readsMeans is set if the certificate tests the mean of the draws, rather
	// than counting those that reach a threshold.
	readsMeans bool
}

// record is what one image adds to a mean set size.
type record struct {
	// The calibration value of its label, and the test values of all classes. A
	// certificate that reads one draw has these for each of several draws.
	calibration, test []float64
	// For credits, its label's histogram, and its expected set size at each edge.
	own   smoothing.Histogram
	sizes []float64
}

func newJudge(problem Problem) (*judge, error) {
	m := problem.Method
	entry, known := certificate.Certificates[m.Certificate]
	if !known || entry.Reads == certificate.LeafBounds {
		return nil, fmt.Errorf("the %q certificate cannot be tuned for; tune for another method", m.Certificate)
	}
	j := &judge{problem: problem, reads: entry.Reads, keepChances: map[int]float64{}}
	for _, edge := range device.Edges() {
		j.edges = append(j.edges, float64(edge))
	}
	settings := certificate.Settings{Rho: m.Rho, Eta: m.Eta, Draws: m.Draws, QueryDraws: m.QueryDraws, Ends: 1}
	if entry.NewCredited != nil {
		var err error
		j.credited, err = entry.NewCredited(settings)
		return j, err
	}
	j.certificate = entry.New(settings)
	if level := j.certificate.Level(m.Alpha); level.Rank(len(problem.Labels)) == 0 {
		return nil, badinput.Errorf("%d tuning images give every set all labels; this method and alpha need at least %v", len(problem.Labels), level.ImagesNeeded())
	}
	onlyMoments := conformal.NoEvidence()
	onlyMoments.Moments = j.moments(0.5, 0)
	j.readsMeans = !math.IsNaN(j.certificate.Test(onlyMoments)) // missing evidence gives NaN
	return j, nil
}

// size is the mean set size, calibrating and testing on the same records.
func (j *judge) size(records []record) float64 {
	if j.credited != nil {
		return j.creditedSize(records)
	}
	var calibration []float64
	for _, r := range records {
		calibration = append(calibration, r.calibration...)
	}
	threshold, err := conformal.Threshold(calibration, j.certificate.Level(j.problem.Method.Alpha))
	if err != nil {
		return math.NaN()
	}
	kept := 0
	for _, r := range records {
		for _, value := range r.test {
			if !(value < threshold) {
				kept++
			}
		}
	}
	return float64(kept) / float64(len(calibration))
}

func (j *judge) creditedSize(records []record) float64 {
	histograms := make([]smoothing.Histogram, len(records))
	for i, r := range records {
		histograms[i] = r.own
	}
	threshold, err := j.credited.Credits(histograms).Threshold(j.edges, conformal.Level{Alpha: j.problem.Method.Alpha}, 0)
	if err != nil {
		return math.NaN()
	}
	edge, kept := sort.SearchFloat64s(j.edges, threshold), 0.0
	for _, r := range records {
		kept += r.sizes[edge]
	}
	return kept / float64(len(records))
}

// records scores some images at a point.
func (j *judge) records(p *point, images []int) ([]record, error) {
	reasoner, err := circuit.Compile(p.knowledge, j.problem.Method.Reasoning)
	if err != nil {
		return nil, err
	}
	if j.reads == certificate.LeafMeans {
		return j.leafRecords(p, reasoner, images)
	}
	records := make([]record, len(images))
	for i, image := range images {
		leaves, _ := p.activate(j.problem.logitsOf(image), j.problem.width())
		scores, err := reasoner.Marginals(leaves)
		if err != nil {
			return nil, err
		}
		records[i] = j.drawRecord(scores, p.classes(), j.problem.Labels[image])
	}
	return records, nil
}

// drawRecord reads an image's scores, as [draw][class].
func (j *judge) drawRecord(scores []float64, classes, label int) (r record) {
	if j.credited != nil {
		return j.creditedRecord(scores, classes, label)
	}
	if j.reads != certificate.EveryDraw {
		const mostDraws = 16
		r.test = slices.Clone(scores[:min(len(scores), mostDraws*classes)])
		for draw := range slices.Chunk(r.test, classes) {
			r.calibration = append(r.calibration, draw[label])
		}
		return r
	}
	for class := range classes {
		evidence := j.evidence(column(scores, class, classes))
		if r.test = append(r.test, j.certificate.Test(evidence)); class == label {
			r.calibration = []float64{j.certificate.Calibrate(evidence)}
		}
	}
	return r
}

func (j *judge) creditedRecord(scores []float64, classes, label int) record {
	r := record{sizes: make([]float64, len(j.edges))}
	for class := range classes {
		histogram := j.evidence(column(scores, class, classes)).Histogram
		if class == label {
			r.own = histogram
		}
		reaching, chance := 0, 0.0
		for edge, count := range slices.Backward(histogram.Counts) {
			if count > 0 {
				reaching += int(count)
				chance = j.keepChance(reaching)
			}
			r.sizes[edge] += chance
		}
	}
	return r
}

func (j *judge) keepChance(reaching int) float64 {
	if _, known := j.keepChances[reaching]; !known {
		j.keepChances[reaching] = j.credited.KeepChance(reaching)
	}
	return j.keepChances[reaching]
}

func (j *judge) leafRecords(p *point, reasoner *circuit.Reasoner, images []int) ([]record, error) {
	m := j.problem.Method
	bounder, err := reasoner.Bounder(cmp.Or(m.Bounds, circuit.Exact))
	if err != nil {
		return nil, err
	}
	var moments []smoothing.Moments
	var labels []int
	for _, image := range images {
		leaves, _ := p.activate(j.problem.logitsOf(image), j.problem.width())
		for leaf := range p.leaves() {
			moments = append(moments, j.moments(stat.Mean(column(leaves, leaf, p.leaves()), nil), 0))
		}
		labels = append(labels, j.problem.Labels[image])
	}
	certificate := conformal.Leaves{Rho: m.Rho, Eta: m.Eta, Classes: p.classes(), Circuit: bounder}
	calibration, err := certificate.Calibrate(moments, labels)
	if err != nil {
		return nil, err
	}
	upper, err := certificate.Test(moments, len(labels))
	if err != nil {
		return nil, err
	}
	records := make([]record, len(images))
	for i := range records {
		records[i] = record{calibration: calibration[i : i+1], test: upper[i*p.classes():][:p.classes()]}
	}
	return records, nil
}

// evidence is what the method's number of draws would show, were they spread as these are.
func (j *judge) evidence(scores []float64) conformal.Evidence {
	evidence := conformal.NoEvidence()
	evidence.Moments = j.moments(stat.PopMeanVariance(scores, nil))
	counts := make([]uint32, len(j.edges))
	for _, score := range scores {
		counts[sort.Search(len(j.edges), func(bin int) bool { return j.edges[bin] > score })-1]++
	}
	seen, given := 0, 0
	for bin, count := range counts {
		seen += int(count)
		due := (seen*j.problem.Method.Draws + len(scores)/2) / len(scores)
		counts[bin], given = uint32(due-given), due
	}
	evidence.Histogram = smoothing.Histogram{Edges: j.edges, Counts: counts}
	return evidence
}

func (j *judge) moments(mean, variance float64) smoothing.Moments {
	draws := j.problem.Method.Draws
	scale := float64(draws) * smoothing.Unit
	return smoothing.Moments{Draws: draws, Sum: uint64(min(max(mean, 0), 1) * scale), Squares: uint64(min(variance+mean*mean, 1) * scale)}
}

// column copies one column of a [row][width] table.
func column(table []float64, at, width int) []float64 {
	values := make([]float64, 0, len(table)/width)
	for row := range slices.Chunk(table, width) {
		values = append(values, row[at])
	}
	return values
}
