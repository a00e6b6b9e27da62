package evaluate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"colep/internal/certificate"
	"colep/internal/input/experiment"
	"colep/internal/results"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// Outcome is a calibrated run.
type Outcome struct {
	Run     *needs.Run
	Results *results.Results
	// Observed has an entry for each of the run's image sets.
	Observed []*Observed
	// Previews holds the small picture of an image, for some image indices.
	Previews map[int]*folder.Statistic
	// Splits are all the run's. Split is the first, to which Calibration and Sets belong.
	Splits *split.Repeats
	Split  split.Parts
	// Comparisons say what the rules do to the sets of the recommended method that reasons.
	Comparisons []results.Comparison
	// Calibrated has what a predictor needs of each method, α and radius.
	Calibrated []certificate.Calibrated

	radii  []certifiedRadius
	rows   []*tally
	images certificate.Images
}

// Reader reads some statistics of a finished block again.
type Reader func(at needs.Block, names []string) (*folder.Block, error)

// Finish calibrates and tests every method on every split, once all blocks are in.
func (c *Collector) Finish(ctx context.Context, read Reader, threads int) (*Outcome, error) {
	o := &Outcome{Run: c.run, Results: c.header(), Observed: c.observed, Previews: c.previews, Splits: split.Repeat(c.run.Manifest), radii: c.radii, images: c.images}
	o.Split = o.Splits.First()
	var all []*cell
	for _, alpha := range c.run.Experiment.Conformal.Alpha {
		for _, t := range c.tracks {
			next, err := c.newCell(t, alpha, o.Splits)
			if err != nil {
				return nil, err
			}
			all = append(all, next)
		}
	}
	comparisons, tallies := c.newComparisons()
	for _, next := range all {
		tallies, o.rows = slices.Concat(tallies, next.rows, next.otherQueries), append(o.rows, next.rows...)
	}
	if err := c.calibrate(ctx, all, tallies, threads); err != nil {
		return nil, err
	}
	if err := c.test(ctx, tallies, read, threads); err != nil {
		return nil, err
	}

	first, heldOut := partsOf(c.images, o.Split), c.images.Part(o.Split.HeldOut())
	doubts, unlike := split.Doubts(c.run.Manifest), checkExchangeability(all, first)
	o.Results.Warnings = slices.Concat(doubts, cohenAdvice(c.run.Draws()))
	for _, next := range all {
		rows := next.judge(first, doubts, unlike)
		deployed, err := next.deployed(rows, first, heldOut)
		if err != nil {
			return nil, err
		}
		o.Results.Results, o.Calibrated = append(o.Results.Results, rows...), append(o.Calibrated, deployed)
	}
	for _, next := range comparisons {
		o.Comparisons = append(o.Comparisons, next.result())
	}
	return o, nil
}

// parts are a split's images, as the methods take them.
type parts struct{ calibration, test *certificate.Part }

func partsOf(images certificate.Images, of split.Parts) parts {
	return parts{images.Part(of.Calibration), images.Part(of.Test)}
}

// calibrate draws each split once, for all that need it.
func (c *Collector) calibrate(ctx context.Context, cells []*cell, tallies []*tally, threads int) error {
	jobs := map[*split.Repeats][]func(parts) error{}
	for _, t := range tallies {
		if t.images.Attack == nil {
			jobs[t.splits] = append(jobs[t.splits], t.calibrate)
		}
	}
	for _, cell := range cells {
		jobs[cell.rows[0].splits] = append(jobs[cell.rows[0].splits], cell.addTheorem3)
	}
	// The next split is drawn while the jobs work on the last.
	done := make(chan error, 1)
	done <- nil
	for splits, own := range jobs {
		for next := range splits.All {
			parts := parts{c.images.Part(slices.Clone(next.Calibration)), c.images.Part(slices.Clone(next.Test))}
			if err := cmp.Or(<-done, context.Cause(ctx)); err != nil {
				return err
			}
			go func() {
				var group errgroup.Group
				group.SetLimit(threads)
				for _, job := range own {
					group.Go(func() error { return job(parts) })
				}
				done <- group.Wait()
			}()
		}
	}
	return <-done
}

// test scores blocks side by side, and tallies them in turn.
func (c *Collector) test(ctx context.Context, tallies []*tally, read Reader, threads int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	turn := make(chan struct{})
	close(turn)
	for _, at := range c.run.Blocks() {
		own := slices.DeleteFunc(slices.Clone(tallies), func(t *tally) bool { return t.images != at.Set })
		mine, next := turn, make(chan struct{})
		turn = next
		group.Go(func() error {
			defer close(next)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			testing := map[*split.Repeats][]split.Bits{}
			for _, t := range own {
				if testing[t.splits] == nil {
					testing[t.splits] = t.splits.Testing(at.Set.BlockImages(at.Index))
				}
			}
			scored, err := c.score(at, own, read)
			if <-mine; err != nil {
				return err
			}
			for _, t := range own {
				t.add(at, scored[t.track], testing[t.splits])
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Collector) score(at needs.Block, tallies []*tally, read Reader) (map[*track]certificate.Chances, error) {
	var names []string
	for _, t := range tallies {
		names = append(names, c.run.TestStatistic(t.Method).Name)
	}
	block, err := read(at, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, err
	}
	source, scored := c.run.Source(at, block), map[*track]certificate.Chances{}
	for _, t := range tallies {
		if scored[t.track] != nil {
			continue
		}
		if scored[t.track], err = t.Chances(source); err != nil {
			return nil, blame(t.track, at, err)
		}
	}
	return scored, nil
}

// WorstCaseCoverages gives the figure of that name for scores that have no row, on the run's splits.
func (o *Outcome) WorstCaseCoverages(method *certificate.Certifier, alpha float64, scores []*certificate.Clean) (means []float64, _ error) {
	coverages := make([][]float64, len(scores))
	for next := range o.Splits.All {
		parts := partsOf(o.images, next)
		for i, clean := range scores {
			coverage, _, err := method.Theorem3(clean, parts.calibration, parts.test, alpha)
			if coverages[i] = append(coverages[i], coverage); err != nil {
				return nil, err
			}
		}
	}
	for _, own := range coverages {
		means = append(means, stat.Mean(own, nil))
	}
	return means, nil
}

func (c *Collector) header() *results.Results {
	exp := c.run.Experiment
	return &results.Results{Format: results.Format, Skipped: c.run.Skipped, Run: results.Run{
		Name: exp.Name, Classes: exp.Classes, Images: len(c.run.Images.Labels), Subset: subset(exp.Data), Repeats: exp.Split.Repeats,
		Sigma: exp.Smoothing.Sigma, Draws: c.run.Draws(), Eta: exp.Conformal.Eta, Gamma: exp.Conformal.Gamma,
		Seed: exp.Seed, Engine: c.run.Engine.String(), Poisoned: exp.Conformal.Poisoned, Tries: exp.Conformal.Tries,
		Recommended: slices.MaxFunc(c.run.Methods, certificate.Preferring(exp)).Name,
	}}
}

func subset(data *experiment.Data) string {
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
