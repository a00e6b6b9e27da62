package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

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

// certified is a run whose outputs are written, and not yet in place.
type certified struct {
	dir     string
	run     *needs.Run
	outputs *receipt.Batch
	member  results.Member
}

// certify makes the outputs of the run in dir, out of sight. Publish or discard them.
func certify(ctx context.Context, dir string, manifest *folder.Manifest, options Options) (*certified, error) {
	manifest, err := manifest.With(options.Set)
	if err != nil {
		return nil, err
	}
	outputs := receipt.Run.Begin(ctx, dir)
	outcome, err := abandonable(ctx, func() (*evaluate.Outcome, error) {
		if err := split.Check(manifest); err != nil {
			return nil, err
		}
		run, err := needs.New(manifest)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(folder.Guard(dir), run.GuardDraws(dir)); err != nil {
			return nil, err
		}
		outcome, err := collect(ctx, dir, run, options)
		if err != nil {
			return nil, err
		}
		return outcome, addOutputs(ctx, outputs, dir, outcome, options.choice().CPUThreads())
	})
	if err != nil {
		outputs.Discard()
		return nil, explainStop(ctx, dir, err)
	}
	return &certified{dir, outcome.Run, outputs, results.Member{Name: filepath.Base(dir), Dir: dir, Results: outcome.Results}}, nil
}

// publish puts the outputs in place. The runs that one command certifies share a sweep.
func (c *certified) publish(ctx context.Context, sweep string) error {
	defer c.outputs.Discard()
	err := c.run.ExportDraws(ctx, c.dir)
	if err == nil {
		err = c.run.Publish(c.dir, c.outputs, sweep)
	}
	if err != nil {
		return explainStop(ctx, c.dir, err)
	}
	logrus.Infof("results are in %s", c.dir)
	return nil
}

func explainStop(ctx context.Context, dir string, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return fmt.Errorf("stopped (%w); the results in %s are as they were, and the same command starts again from its statistics", context.Cause(ctx), dir)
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
	drawn, err := figures.Add(outputs, folder.FiguresFolder, []figures.Run{{Source: dir, Results: outcome.Results}}, threads)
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
