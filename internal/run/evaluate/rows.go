package evaluate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/split"
	"colep/smoothing"
)

// shownQueryDraws are the points of the curve of set size against draws a query.
var shownQueryDraws = []int{1, 2, 4, 8, 16, 32}

// cell is one method at one α and radius: one calibration, and one verdict on it.
type cell struct {
	rows         []*tally // the clean one, then any under attack
	otherQueries []*tally
	ordinary     *ordinarySet // nil where Theorem 3 does not apply
}

func (c *Collector) newCell(t *track, alpha float64, splits *split.Repeats) (*cell, error) {
	s, clean := t.scorer, newTally(t, alpha, splits)
	ordinary, err := t.ordinary(alpha)
	if err != nil {
		return nil, err
	}
	made := &cell{rows: []*tally{clean}, ordinary: ordinary}
	if attacked := c.run.AttackedImages(s.Method, s.Radius); attacked != nil {
		made.rows = append(made.rows, clean.on(attacked))
	}
	for _, row := range made.rows {
		row.firstSets = split.NewBits(len(row.images.Images) * s.classes)
	}
	for _, draws := range shownQueryDraws {
		if other := s.Method; s.Credited() && draws != s.QueryDraws && draws <= c.run.Draws() {
			other.QueryDraws = draws
			scorer, err := NewScorer(c.run, other, s.Radius)
			if err != nil {
				return nil, err
			}
			made.otherQueries = append(made.otherQueries, newTally(&track{scorer, t.clean}, alpha, splits))
		}
	}
	return made, nil
}

// figures are the cell's rows, before any verdict.
func (c *cell) figures(first split.Parts) []results.Row {
	var rows []results.Row
	for _, t := range c.rows {
		rows = append(rows, t.row(first))
	}
	clean := &rows[0]
	if set := c.ordinary; set != nil {
		clean.WorstCaseCoverage, clean.CertifiedCoverage = figure(stat.Mean(set.worstCases, nil)), figure(stat.Mean(set.certified, nil))
	}
	if clean.QueryDraws > 0 {
		for _, t := range slices.Concat(c.otherQueries, c.rows[:1]) {
			clean.ByQueryDraws = append(clean.ByQueryDraws, results.QueryFigures{
				QueryDraws: t.track.scorer.QueryDraws, Coverage: t.mean(sums.coverage), SetSize: t.mean(sums.meanSize),
			})
		}
		slices.SortFunc(clean.ByQueryDraws, func(a, b results.QueryFigures) int { return a.QueryDraws - b.QueryDraws })
	}
	return rows
}

func (t *tally) row(first split.Parts) results.Row {
	s, coverages, sizes := t.track.scorer, t.each(sums.coverage), t.each(sums.meanSize)
	row := results.Row{
		Method: s.Name, Alpha: t.alpha, Radius: s.Radius, Input: results.Clean, Guarantee: s.Guarantee(),
		Coverage: stat.Mean(coverages, nil), SetSize: stat.Mean(sizes, nil),
		CoverageSD: figure(stat.StdDev(coverages, nil)), SetSizeSD: figure(stat.StdDev(sizes, nil)),
		CalibrationImages: len(first.Calibration), TestImages: int(t.bySplit[0].tests),
		Reasoning: s.Reasoning, Certificate: s.Certificate, Calibration: s.Calibration, Score: s.Score, Bounds: s.Bounds, QueryDraws: s.QueryDraws,
	}
	if t.images.Attack != nil {
		row.Input = results.Attacked
	}
	if s.run.Images.Groups != nil {
		row.CalibrationGroups, row.TestGroups = s.units(first.Calibration), int(math.Round(t.bySplit[0].weight))
	}
	// Frames of one object may all fare alike, so only groups count as independent.
	row.SetSizeSE = t.mean(func(s sums) float64 {
		return math.Sqrt(max(0, s.squaredSize/s.weight-s.meanSize()*s.meanSize()) / s.weight)
	})
	const tail, rounding = 0.025, 1e-9
	units := max(1, math.Floor(t.mean(func(s sums) float64 { return s.weight })+rounding))
	row.CoverageLow = smoothing.BinomialLower(int(math.Floor(row.Coverage*units+rounding)), int(units), tail)
	row.CoverageHigh = smoothing.BinomialUpper(int(math.Ceil(row.Coverage*units-rounding)), int(units), tail)
	for class, own := range t.byClass {
		row.Classes = append(row.Classes, results.ClassFigures{
			Images: own.tests / float64(len(coverages)), Coverage: figure(own.coverage()), SetSize: figure(own.meanSize()),
		})
		if s.Calibration != certificate.Marginal {
			row.Classes[class].Alpha = new(s.classAlpha(class, t.alpha))
		}
	}
	return row
}

// figure is nil for what JSON cannot hold: the NaN of a mean or spread of too
// few values, or the threshold −∞.
func figure(value float64) *float64 {
	if math.IsNaN(value) || math.IsInf(value, -1) {
		return nil
	}
	return &value
}
