package pipeline

import (
	"context"
	"fmt"
	"math"
	"slices"

	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/npz"
	"colep/internal/models/ensemble"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// This file answers for a run on recorded outputs, whose networks the caller runs.

var errOnlyRecorded = badinput.Errorf("the run's model is only a recording, so a query is not an image but its logits: an .npy file of images × draws × outputs")

// columns is the number of logits that a query gives for each draw.
func (p *Predictor) columns() (count int) {
	for _, model := range p.read {
		count += p.run.Models[model].Width()
	}
	return count
}

func (p *Predictor) checkLogitsShape(shape []int) error {
	if len(shape) != 3 || shape[1] < p.draws() || shape[2] != p.columns() {
		return badinput.Errorf("the logits have shape %v, but %s needs images × at least %d draws × %d outputs, those of the models that it reads side by side",
			shape, p.thresholds.Method.Name, p.draws(), p.columns())
	}
	return nil
}

// keepLogits takes a task's "pixels" for logits, and stores them as the kept
// draws from which a worker makes any statistic without running a model.
func (p *Predictor) keepLogits(task *worker.Task) error {
	draws, given := p.draws(), p.columns()
	var logits []float32
	for i, image := range task.Images {
		for row := range slices.Chunk(image.Pixels[:draws*given], given) {
			for model, record := range p.run.Models {
				if width := record.Width(); slices.Contains(p.read, model) {
					logits, row = append(logits, row[:width]...), row[width:]
				} else {
					logits = append(logits, make([]float32, width)...)
				}
			}
		}
		task.Images[i].Pixels = nil
	}
	if p.run.Heads.Check(logits, task.Images) != nil {
		return badinput.Errorf("the logits hold NaN, an infinity or (under activation: none) a value outside [0, 1]")
	}
	task.Block.Statistics[needs.DrawsName] = &folder.Statistic{Values: logits, Done: draws, Shape: []int{len(task.Images), draws, p.run.Heads.Columns}}
	task.Statistics = append(task.Statistics, needs.Statistic{Name: needs.DrawsName, Kind: needs.DrawLogits, Target: draws})
	return nil
}

func (p *Predictor) predictRecording(ctx context.Context, path string, visit func(name string, prediction *Prediction) error) error {
	array, err := ensemble.OpenRecording(path)
	if err != nil {
		return badinput.Errorf("%w: %w", errOnlyRecorded, err)
	}
	defer array.Close()
	at := badinput.Position{File: path}
	if err := p.checkLogitsShape(array.Shape); err != nil {
		return at.Errorf("%w", err)
	}
	if err := p.checkNoise(array); err != nil {
		return at.Errorf("%w", err)
	}
	trust := fmt.Sprintf("the guarantee trusts that these logits come from the calibrated models, on new and secret noise with σ = %g", p.run.Experiment.Smoothing.Sigma)
	return p.inBatches(ctx, array.Shape[0], func(image int) (dataset.Query, error) {
		logits := make([]float32, p.draws()*p.columns())
		return dataset.Query{Pixels: logits}, npz.Read(array, image*array.Shape[1]*array.Shape[2], logits)
	}, func(image int, answer answer) error {
		prediction, err := p.explain(answer)
		if err != nil {
			return err
		}
		prediction.Caveats = append(prediction.Caveats, trust)
		return visit(fmt.Sprintf("%s[%d]", path, image), prediction)
	})
}

// checkNoise refuses logits that noise has not touched. Hard votes are let
// through, since those of a few clear images are unanimous under noise too.
func (p *Predictor) checkNoise(array *npz.Array) error {
	steady, err := ensemble.Steady(array, p.draws())
	if err != nil || !steady {
		return err
	}
	outputs := make([]float64, array.Shape[2])
	if err := npz.Read(array, 0, outputs); err != nil {
		return err
	}
	if slices.ContainsFunc(outputs, func(v float64) bool { return v != math.Trunc(v) }) {
		return ensemble.ErrSteady
	}
	return nil
}
