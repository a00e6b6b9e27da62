package pipeline

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"colep/internal/atomicfile"
	"colep/internal/input/badinput"
	"colep/internal/output/diagnosis"
	"colep/internal/output/figures"
	"colep/internal/output/report"
	"colep/internal/run/evaluate"
	"colep/internal/run/runfolder"
	"colep/internal/shell"
)

func certify(ctx context.Context, dir string, options Options) error {
	manifest, err := runfolder.ReadManifest(dir)
	if err != nil {
		return err
	}
	if manifest, err = manifest.With(options.Set); err != nil {
		return err
	}
	if err := manifest.CheckSplit(); err != nil {
		return err
	}
	layout, err := runfolder.NewLayout(manifest)
	if err != nil {
		return err
	}
	collector, err := collect(ctx, dir, layout, options)
	if err != nil {
		return err
	}
	outcome, err := collector.Finish()
	if err != nil {
		return err
	}
	if err := writeOutcome(dir, outcome, options.choice().CPUThreads()); err != nil {
		return err
	}
	logrus.Infof("results are in %s", dir)
	if options.Table == nil {
		return nil
	}
	return outcome.Results.WriteTable(options.Table)
}

// collect streams every block into a collector, and fails if any is unfit.
func collect(ctx context.Context, dir string, layout *runfolder.Layout, options Options) (*evaluate.Collector, error) {
	collector, err := evaluate.NewCollector(layout)
	if err != nil {
		return nil, err
	}
	places := layout.Places()
	findings := make(runfolder.Findings, len(places))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(options.choice().CPUThreads())
	for i, place := range places {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			finding, block, err := runfolder.Find(dir, place, runfolder.ReadBlock)
			if findings[i] = finding; err != nil || !finding.Finished() {
				return err
			}
			return collector.Add(place, block)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if unfit := findings.Where(func(f runfolder.Finding) bool { return !f.Finished() }); len(unfit) > 0 {
		return nil, refusal(dir, findings, unfit, options.Set)
	}
	return collector, nil
}

// refusal names the unfit blocks and their shards, and the command that mends them.
func refusal(dir string, all, unfit runfolder.Findings, overrides []string) error {
	const mostNamed = 5
	shards := max(1, slices.MaxFunc(all, func(a, b runfolder.Finding) int { return a.Shards - b.Shards }).Shards)
	command := []string{"colep", "sample", dir}
	for _, override := range overrides {
		command = append(command, "--set", override)
	}
	lines := []string{fmt.Sprintf("no results: %d of %d blocks cannot be used", len(unfit), len(all))}
	unfitShards := map[int]bool{}
	for i, finding := range unfit {
		unfitShards[finding.Number%shards] = true
		if i < mostNamed {
			lines = append(lines, fmt.Sprintf("  %s (shard %d/%d) is %s", finding.Path, finding.Number%shards, shards, describeFault(finding)))
		}
	}
	if stale := unfit.Where(func(f runfolder.Finding) bool { return len(f.Stale) > 0 }); len(stale) > 0 {
		lines = append(lines, all.DescribeStale(), "  cost:    "+stale.DescribeCost())
		if slices.ContainsFunc(stale, func(f runfolder.Finding) bool { return f.Costly }) {
			command = append(command, "--resample")
		}
	}
	if len(unfitShards) == 1 && shards > 1 {
		command = append(command, "--shard", fmt.Sprintf("%d/%d", unfit[0].Number%shards, shards))
	} else if shards > 1 {
		lines = append(lines, fmt.Sprintf("Shards %v of %d are affected.", slices.Sorted(maps.Keys(unfitShards)), shards))
	}
	lines = append(lines, "To mend this, run: "+shell.Join(command...))
	return badinput.Position{File: dir}.Errorf("%s", strings.Join(lines, "\n"))
}

func describeFault(finding runfolder.Finding) string {
	switch {
	case finding.Damage != nil:
		return finding.Damage.Error()
	case len(finding.Stale) > 0:
		return "from other settings"
	case finding.Shards == 0:
		return "missing"
	}
	return "unfinished: it lacks " + strings.Join(finding.Missing, ", ")
}

// writeOutcome writes results.json last, so that it marks a finished run.
func writeOutcome(dir string, outcome *evaluate.Outcome, threads int) error {
	diagnostics, err := diagnosis.Diagnose(outcome, threads)
	if err != nil {
		return err
	}
	outcome.Results.Diagnostics = diagnostics
	calibration := outcome.Calibration()
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	for _, model := range outcome.Layout.Experiment.Models {
		// A recording has no file to predict with, and gets a blank path.
		path, _ := filepath.Rel(absolute, model.File)
		calibration.ModelPaths = append(calibration.ModelPaths, path)
	}
	for name, write := range map[string]func(io.Writer) error{
		"results.csv": outcome.Results.WriteCSV,
		"sets.csv":    outcome.WriteSets,
		"radii.tsv":   outcome.WriteRadii,
		"report.html": func(w io.Writer) error { return report.Write(w, outcome.Results, report.Samples(outcome)) },
	} {
		if err := atomicfile.Write(filepath.Join(dir, name), write); err != nil {
			return err
		}
	}
	drawn, err := figures.Write(filepath.Join(dir, "figures"), []figures.Run{{Source: dir, Results: outcome.Results}}, threads)
	if err != nil {
		return err
	}
	for _, reason := range drawn.Skipped {
		logrus.Infof("skipped %s", reason)
	}
	if err := outcome.Layout.ExportDraws(dir); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(filepath.Join(dir, runfolder.CalibrationFile), calibration); err != nil {
		return err
	}
	return atomicfile.WriteJSON(filepath.Join(dir, runfolder.ResultsFile), outcome.Results)
}
