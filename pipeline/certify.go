package pipeline

import (
	"context"
	"fmt"
	"io"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
	"colep/internal/output/diagnosis"
	"colep/internal/output/figures"
	"colep/internal/output/report"
	"colep/internal/predict"
	"colep/internal/receipt"
	"colep/internal/results"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// certify writes the outputs of a manifest that is stored in dir. The runs that
// one command certifies share a sweep.
func certify(ctx context.Context, dir string, manifest *folder.Manifest, sweep string, options Options) (*results.Results, error) {
	manifest, err := manifest.With(options.Set)
	if err != nil {
		return nil, err
	}
	outputs := receipt.Run.Begin(ctx, dir)
	defer outputs.Discard()
	outcome, err := abandonable(ctx, func() (*evaluate.Outcome, error) {
		if err := split.Check(manifest); err != nil {
			return nil, err
		}
		run, err := needs.New(manifest)
		if err != nil {
			return nil, err
		}
		outcome, err := collect(ctx, dir, run, options)
		if err != nil {
			return nil, err
		}
		return outcome, addOutputs(ctx, outputs, dir, outcome, options.choice().CPUThreads())
	})
	if err == nil {
		err = outcome.Run.ExportDraws(ctx, dir)
	}
	if err == nil {
		err = manifest.Publish(dir, outputs, sweep)
	}
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("stopped (%w); the results in %s are as they were, and the same command starts again from its statistics", context.Cause(ctx), dir)
	} else if err != nil {
		return nil, err
	}
	logrus.Infof("results are in %s", dir)
	return outcome.Results, nil
}

// abandonable returns as soon as ctx ends, and leaves work to stop at its next
// look at ctx. So no long calculation delays the answer to a signal.
func abandonable[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// addOutputs adds results.json last, so that it marks a finished run to any reader.
func addOutputs(ctx context.Context, outputs *receipt.Batch, dir string, outcome *evaluate.Outcome, threads int) (err error) {
	if err := diagnosis.Diagnose(ctx, outcome, threads); err != nil {
		return err
	}
	calibration, err := predict.NewCalibration(dir, outcome.Run.Manifest, outcome.Calibrated)
	if err != nil {
		return err
	}
	drawn, err := figures.Add(outputs, "figures", []figures.Run{{Source: dir, Results: outcome.Results}}, threads)
	if err != nil {
		return err
	}
	for _, reason := range drawn.Skipped {
		logrus.Infof("skipped %s", reason)
	}
	for _, file := range []struct {
		name string
		fill func(io.Writer) error
	}{
		{folder.TableFile, outcome.Results.WriteCSV},
		{folder.SetsFile, outcome.WriteSets},
		{folder.RadiiFile, outcome.WriteRadii},
		{folder.ReportFile, func(w io.Writer) error { return report.Write(w, outcome.Results, report.Samples(outcome)) }},
		{folder.CalibrationFile, atomicfile.JSON(calibration)},
		{folder.ResultsFile, atomicfile.JSON(outcome.Results)},
	} {
		if err := outputs.Add(file.name, file.fill); err != nil {
			return err
		}
	}
	return nil
}
