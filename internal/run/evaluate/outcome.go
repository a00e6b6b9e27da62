package evaluate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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
	Comparisons []Comparison

	radii      []certifiedRadius
	rows       []*tally
	thresholds []Thresholds
}

// Reader reads some statistics of a finished block again.
type Reader func(at needs.Block, names []string) (*folder.Block, error)

// Finish calibrates and tests every method on every split, once all blocks are in.
func (c *Collector) Finish(ctx context.Context, read Reader, threads int) (*Outcome, error) {
	o := &Outcome{Run: c.run, Results: c.header(), Observed: c.observed, Previews: c.previews, Splits: split.Repeat(c.run.Manifest), radii: c.radii}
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
	comparisons := c.newComparisons()
	var tallies []*tally
	for _, next := range all {
		tallies, o.rows = slices.Concat(tallies, next.rows, next.otherQueries), append(o.rows, next.rows...)
	}
	for _, next := range comparisons {
		tallies = append(tallies, next.tallies...)
	}
	if err := calibrate(ctx, all, tallies, threads); err != nil {
		return nil, err
	}
	if err := c.test(ctx, tallies, read, threads); err != nil {
		return nil, err
	}

	doubts, unlike := split.Doubts(c.run.Manifest), checkExchangeability(all, o.Split)
	o.Results.Warnings = slices.Concat(doubts, cohenAdvice(c.run.Draws()))
	for _, next := range all {
		rows := next.judge(o.Split, doubts, unlike)
		deployed, err := next.deployed(rows, o.Split)
		if err != nil {
			return nil, err
		}
		o.Results.Results, o.thresholds = append(o.Results.Results, rows...), append(o.thresholds, deployed)
	}
	for _, next := range comparisons {
		o.Comparisons = append(o.Comparisons, next.results()...)
	}
	return o, nil
}

// calibrate draws each split once, for all that need it.
func calibrate(ctx context.Context, cells []*cell, tallies []*tally, threads int) error {
	jobs := map[*split.Repeats][]func(split.Parts) error{}
	for _, t := range tallies {
		if t.images.Attack == nil {
			jobs[t.splits] = append(jobs[t.splits], t.calibrate)
		}
	}
	for _, c := range cells {
		if splits := c.rows[0].splits; c.ordinary != nil {
			jobs[splits] = append(jobs[splits], c.ordinary.add)
		}
	}
	for splits, own := range jobs {
		for parts := range splits.All {
			var group errgroup.Group
			group.SetLimit(threads)
			for _, job := range own {
				group.Go(func() error { return job(parts) })
			}
			if err := cmp.Or(group.Wait(), context.Cause(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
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
				t.add(at, scored[t.track.scorer.labelsKey()], testing[t.splits])
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Collector) score(at needs.Block, tallies []*tally, read Reader) (map[labelsKey]*labels, error) {
	var names []string
	for _, t := range tallies {
		names = append(names, c.run.TestStatistic(t.track.scorer.Method).Name)
	}
	block, err := read(at, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, err
	}
	batch, scored := c.batch(at, block), map[labelsKey]*labels{}
	for _, t := range tallies {
		if s := t.track.scorer; s.statistic(batch) == nil {
			return nil, blame(t.track, at, errors.New("its statistic has gone"))
		} else if scored[s.labelsKey()] == nil {
			found, err := s.labels(batch)
			if err != nil {
				return nil, blame(t.track, at, err)
			}
			scored[s.labelsKey()] = &found
		}
	}
	return scored, nil
}

func (c *Collector) header() *results.Results {
	exp := c.run.Experiment
	return &results.Results{Format: results.Format, Skipped: c.run.Skipped, Run: results.Run{
		Name: exp.Name, Classes: exp.Classes, Images: len(c.run.Images.Labels), Subset: subset(exp.Data), Repeats: exp.Split.Repeats,
		Sigma: exp.Smoothing.Sigma, Draws: c.run.Draws(), Eta: exp.Conformal.Eta, Gamma: exp.Conformal.Gamma,
		Seed: exp.Seed, Engine: c.run.Engine.String(), Poisoned: exp.Conformal.Poisoned,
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
