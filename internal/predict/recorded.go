package predict

import (
	"context"
	"fmt"
	"math"
	"slices"

	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/npz"
	"colep/internal/models/ensemble"
)

// This file answers for a run on recorded outputs, whose networks the caller runs.

var errOnlyRecorded = badinput.Errorf("the run's model is only a recording, so a query is not an image but its logits: an .npy file of images × draws × outputs")

// columns is the number of logits that a query gives for each draw.
func (p *Predictor) columns() (count int) {
	for _, model := range p.read {
		count += p.manifest.Models[model].GivenWidth()
	}
	return count
}

func (p *Predictor) checkLogitsShape(shape []int) error {
	if len(shape) != 3 || shape[1] < p.draws() || shape[2] != p.columns() {
		return badinput.Errorf("the logits have shape %v, but %s needs images × at least %d draws × %d outputs, those of the models that it reads side by side",
			shape, p.calibrated.Method.Name, p.draws(), p.columns())
	}
	return nil
}

// givenLogits lays out some draws of the queries as a device would, with zeros for the models that are not read.
func (b *batch) givenLogits(draws device.Draws) (logits []float32, _ error) {
	given := b.columns()
	for _, q := range b.queries {
		for row := range slices.Chunk(q.logits[draws.From*given:draws.To*given], given) {
			for model, record := range b.manifest.Models {
				if width := record.GivenWidth(); slices.Contains(b.read, model) {
					logits, row = append(logits, record.FromGiven(row[:width])...), row[width:]
				} else {
					logits = append(logits, make([]float32, record.Width())...)
				}
			}
		}
	}
	if b.setup.Heads.Check(logits, b.images) != nil {
		return nil, badinput.Errorf("the logits hold NaN, +∞, a softmax row that is all −∞, or a probability outside [0, 1]")
	}
	return logits, nil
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
	trust := fmt.Sprintf("the guarantee trusts that these logits come from the calibrated models, on new and secret noise with σ = %g", p.manifest.Experiment.Smoothing.Sigma)
	return p.inBatches(ctx, array.Shape[0], func(image int) (query, error) {
		logits := make([]float32, p.draws()*p.columns())
		return query{logits: logits}, npz.Read(array, image*array.Shape[1]*array.Shape[2], logits)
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
