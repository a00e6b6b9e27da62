package pipeline

import (
	"context"
	"io"
	"path/filepath"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
	"colep/internal/output/diagnosis"
	"colep/internal/output/figures"
	"colep/internal/output/report"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

func certify(ctx context.Context, dir string, options Options) error {
	manifest, err := folder.ReadManifest(dir)
	if err != nil {
		return err
	}
	if manifest, err = manifest.With(options.Set); err != nil {
		return err
	}
	if err := split.Check(manifest); err != nil {
		return err
	}
	run, err := needs.New(manifest)
	if err != nil {
		return err
	}
	outcome, err := collect(ctx, dir, run, options)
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
	for _, model := range outcome.Run.Experiment.Models {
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
	if err := outcome.Run.ExportDraws(dir); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(filepath.Join(dir, folder.CalibrationFile), calibration); err != nil {
		return err
	}
	return atomicfile.WriteJSON(filepath.Join(dir, folder.ResultsFile), outcome.Results)
}
