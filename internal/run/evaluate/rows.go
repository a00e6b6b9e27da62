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
	// Theorem 3's figures, by split.
	worstCases, certified []float64
}

func (c *Collector) newCell(t *track, alpha float64, splits *split.Repeats) (*cell, error) {
	clean := c.newTally(t, alpha, splits)
	made := &cell{rows: []*tally{clean}}
	if attacked := c.run.AttackedImages(t.Method, t.Radius); attacked != nil {
		made.rows = append(made.rows, clean.on(attacked))
	}
	for _, row := range made.rows {
		row.firstSets = split.NewBits(len(row.images.Images) * c.images.Classes)
	}
	variants, err := c.tracksOf(t.OtherQueries(shownQueryDraws, t.Draws), t.Radius)
	for _, variant := range variants {
		made.otherQueries = append(made.otherQueries, c.newTally(variant, alpha, splits))
	}
	return made, err
}

// addTheorem3 keeps the figures of the next split.
func (c *cell) addTheorem3(next parts) error {
	t := c.rows[0]
	worstCase, certified, err := t.Theorem3(t.clean, next.calibration, next.test, t.alpha)
	c.worstCases, c.certified = append(c.worstCases, worstCase), append(c.certified, certified)
	return err
}

// deployed has the thresholds that predicting uses, given the cell's judged rows:
// the first split's, unless all the held-out images are to calibrate.
func (c *cell) deployed(rows []results.Row, first parts, heldOut *certificate.Part) (_ certificate.Calibrated, err error) {
	t := c.rows[0]
	found := t.thresholds.inSplit(0)
	made := certificate.Calibrated{Method: t.Method, Alpha: t.alpha, Radius: t.Radius, Guarantee: rows[0].Guarantee}
	for _, row := range rows {
		made.Warnings = append(made.Warnings, slices.DeleteFunc(slices.Clone(row.Warnings), func(w string) bool { return slices.Contains(made.Warnings, w) })...)
	}
	if t.run.Experiment.Split.Calibration.All {
		if found, err = t.Calibrate(t.clean, heldOut, t.alpha); err != nil {
			return made, err
		}
		ofFewer := t.Hopeless(first.calibration, t.alpha)
		made.Warnings = slices.DeleteFunc(append(made.Warnings, t.Hopeless(heldOut, t.alpha)), func(w string) bool { return w == "" })
		if i := slices.Index(made.Warnings, ofFewer); i >= 0 {
			made.Warnings = slices.Delete(made.Warnings, i, i+1)
		}
	}
	for class := range t.run.Heads.Classes {
		made.Classes = append(made.Classes, figure(found.Of(class)))
	}
	return made, nil
}

// figures are the cell's rows, before any verdict.
func (c *cell) figures(first parts) []results.Row {
	var rows []results.Row
	for _, t := range c.rows {
		rows = append(rows, t.row(first))
	}
	clean := &rows[0]
	clean.WorstCaseCoverage, clean.CertifiedCoverage = figure(stat.Mean(c.worstCases, nil)), figure(stat.Mean(c.certified, nil))
	if clean.QueryDraws > 0 {
		for _, t := range slices.Concat(c.otherQueries, c.rows[:1]) {
			clean.ByQueryDraws = append(clean.ByQueryDraws, results.QueryFigures{
				QueryDraws: t.QueryDraws, Coverage: t.mean(sums.coverage), SetSize: t.mean(sums.meanSize),
			})
		}
		slices.SortFunc(clean.ByQueryDraws, func(a, b results.QueryFigures) int { return a.QueryDraws - b.QueryDraws })
	}
	return rows
}

func (t *tally) row(first parts) results.Row {
	coverages, sizes := t.each(sums.coverage), t.each(sums.meanSize)
	row := results.Row{
		Method: t.Name, Alpha: t.alpha, Radius: t.Radius, Input: results.Clean, Guarantee: t.Guarantee(),
		Coverage: stat.Mean(coverages, nil), SetSize: stat.Mean(sizes, nil),
		CoverageSD: figure(stat.StdDev(coverages, nil)), SetSizeSD: figure(stat.StdDev(sizes, nil)),
		CalibrationImages: len(first.calibration.Indices), TestImages: int(t.bySplit[0].tests),
		Definition: t.Method,
	}
	row.Name = "" // it is in Method
	if t.images.Attack != nil {
		row.Input = results.Attacked
	}
	if t.run.Images.Groups != nil {
		row.CalibrationGroups, row.TestGroups = first.calibration.Units(), int(math.Round(t.bySplit[0].weight))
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
		if t.ByClass() {
			row.Classes[class].Alpha = new(t.ClassAlpha(class, t.alpha))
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
