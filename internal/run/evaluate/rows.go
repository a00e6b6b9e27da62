package evaluate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/output/results"
	"colep/internal/run/folder"
	"colep/internal/run/method"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/smoothing"
)

// Outcome is a calibrated run.
type Outcome struct {
	Run *needs.Run
	// Observed has an entry for each of the run's image sets.
	Observed []*Observed
	// Previews holds the small picture of an image, for some image indices.
	Previews map[int]*folder.Statistic
	Results  *results.Results
	// Split is the first split, to which Thresholds and Sets belong.
	Split split.Parts
	// Calibrations are every split's calibration images.
	Calibrations [][]int

	radii   []certifiedRadius
	tallies []*tally // one per row
}

// tally accumulates one row over the splits.
type tally struct {
	track       *track
	alpha       float64
	underAttack bool

	first                                                  []float64 // the first split's thresholds
	testImages                                             int
	coverages, sizes, sizeErrors, worstCases, certificates []float64
	classImages, classCovered, classLabels                 []int
}

// Finish calibrates and tests every method on every split, once all blocks are in.
func (c *Collector) Finish() (*Outcome, error) {
	exp := c.Run.Experiment
	outcome := &Outcome{Run: c.Run, Observed: c.Observed, Previews: c.Previews, radii: c.radii, Split: c.Run.Split(0), Results: &results.Results{
		Format: results.Format, Skipped: c.Run.Skipped,
		Run: results.Run{
			Name: exp.Name, Classes: exp.Classes, Images: len(c.Run.Images.Labels), Subset: c.subset(), Repeats: exp.Split.Repeats,
			Sigma: exp.Smoothing.Sigma, Draws: exp.Smoothing.Draws, Eta: exp.Conformal.Eta, Gamma: exp.Conformal.Gamma,
			Seed: exp.Seed, Engine: c.Run.Engine.String(),
		},
	}}
	for _, alpha := range exp.Conformal.Alpha {
		for _, t := range c.tracks {
			outcome.tallies = append(outcome.tallies, newTally(t, alpha, false))
			if t.attack != nil {
				outcome.tallies = append(outcome.tallies, newTally(t, alpha, true))
			}
		}
	}
	for repeat := range exp.Split.Repeats {
		split := c.Run.Split(repeat)
		outcome.Calibrations = append(outcome.Calibrations, split.Calibration)
		for _, tally := range outcome.tallies {
			if err := tally.add(split); err != nil {
				return nil, fmt.Errorf("%s: %w", tally.track.scorer.Name, err)
			}
		}
	}
	for _, tally := range outcome.tallies {
		outcome.Results.Results = append(outcome.Results.Results, tally.row(outcome.Split))
	}
	return outcome, nil
}

func (c *Collector) subset() string {
	data := c.Run.Experiment.Data
	var parts []string
	if data.List != "" {
		parts = append(parts, "the images named in a list")
	}
	if data.Sample > 0 {
		parts = append(parts, fmt.Sprintf("a random sample of %d (seed %d)", data.Sample, data.SampleSeed))
	}
	if data.Limit > 0 {
		parts = append(parts, fmt.Sprintf("the first %d", data.Limit))
	}
	return strings.Join(parts, ", then ")
}

func newTally(t *track, alpha float64, underAttack bool) *tally {
	return &tally{
		track: t, alpha: alpha, underAttack: underAttack,
		classImages: make([]int, t.scorer.classes), classCovered: make([]int, t.scorer.classes), classLabels: make([]int, t.scorer.classes),
	}
}

func (t *tally) add(split split.Parts) error {
	thresholds, err := t.track.thresholds(t.track.clean.calibration, split.Calibration, t.alpha, t.track.scorer.Level)
	if err != nil {
		return err
	}
	in := t.track.inputs(split, t.underAttack)
	if t.first == nil {
		t.first, t.testImages = thresholds, len(in.indices)
	}
	if len(in.indices) == 0 {
		return nil // this split calibrates on all the attacked images
	}
	covered, sizes := 0, make([]float64, len(in.indices))
	for i, index := range in.indices {
		set, label := conformal.Set(in.values[i], thresholds), t.track.scorer.run.Images.Labels[index]
		sizes[i] = float64(len(set))
		t.classImages[label]++
		t.classLabels[label] += len(set)
		if slices.Contains(set, label) {
			covered++
			t.classCovered[label]++
		}
	}
	images := float64(len(sizes))
	t.coverages, t.sizes = append(t.coverages, float64(covered)/images), append(t.sizes, stat.Mean(sizes, nil))
	t.sizeErrors = append(t.sizeErrors, math.Sqrt(max(0, stat.PopVariance(sizes, nil))/images))
	if t.underAttack {
		return nil
	}
	worstCase, certified, err := t.track.theorem3(split, t.alpha)
	t.worstCases, t.certificates = append(t.worstCases, worstCase), append(t.certificates, certified)
	return err
}

func (t *tally) input() string {
	if t.underAttack {
		return results.Attacked
	}
	return results.Clean
}

func (t *tally) row(split split.Parts) results.Row {
	s := t.track.scorer
	row := results.Row{
		Method: s.Name, Alpha: t.alpha, Radius: s.Radius, Input: t.input(), Guarantee: s.Guarantee(),
		Coverage: stat.Mean(t.coverages, nil), SetSize: stat.Mean(t.sizes, nil), SetSizeSE: stat.Mean(t.sizeErrors, nil),
		CoverageSD: figure(stat.StdDev(t.coverages, nil)), SetSizeSD: figure(stat.StdDev(t.sizes, nil)),
		WorstCaseCoverage: figure(stat.Mean(t.worstCases, nil)), CertifiedCoverage: figure(stat.Mean(t.certificates, nil)),
		CalibrationImages: len(split.Calibration), TestImages: t.testImages,
		Reasoning: s.Reasoning, Certificate: s.Certificate, Calibration: s.Calibration, Score: s.Score, Bounds: s.Bounds,
	}
	total := 0
	for class, images := range t.classImages {
		total += images
		row.Classes = append(row.Classes, results.ClassFigures{
			Images:   float64(images) / float64(len(t.coverages)),
			Coverage: figure(float64(t.classCovered[class]) / float64(images)),
			SetSize:  figure(float64(t.classLabels[class]) / float64(images)),
		})
		if s.Calibration != method.Marginal {
			row.Classes[class].Alpha = new(s.classAlpha(class, t.alpha))
		}
	}
	const tail = 0.025
	perSplit := total / len(t.coverages)
	row.CoverageLow = smoothing.BinomialLower(int(math.Floor(row.Coverage*float64(perSplit)+1e-9)), perSplit, tail)
	row.CoverageHigh = smoothing.BinomialUpper(int(math.Ceil(row.Coverage*float64(perSplit)-1e-9)), perSplit, tail)
	row.Warnings = t.warnings(row, split)
	return row
}

// figure is nil for the NaN of a mean or spread of too few values.
func figure(value float64) *float64 {
	if math.IsNaN(value) {
		return nil
	}
	return &value
}
