package ensemble

import (
	"slices"

	"colep/internal/device"
	"colep/internal/input/npz"
)

// stagedValues bounds the tensors that pass through Go between a device's stages.
const stagedValues = 1 << 22

// Job describes the models to a device, with the scores to compute on each draw.
func (e *Ensemble) Job(scores []device.Score) *device.Job {
	job := &device.Job{Image: e.Image, Heads: e.Heads.List, Classes: e.Heads.Classes, Leaves: e.Heads.Leaves, Scores: scores}
	for _, model := range e.Models {
		job.Models = append(job.Models, device.Model{Plan: model.Plan, Width: model.Width()})
	}
	return job
}

// Sampler loads a job on a device. Its Logits hold the columns of every model,
// and are checked. Without noise, the columns of a recording are zero.
func (e *Ensemble) Sampler(dev device.Device, job *device.Job) (device.Sampler, error) {
	inner, err := dev.Sampler(job)
	if err != nil {
		return nil, err
	}
	return &sampler{Sampler: inner, device: dev, ensemble: e}, nil
}

// sampler supplies the logits that the device's kernels cannot compute.
type sampler struct {
	device.Sampler
	device   device.Device
	ensemble *Ensemble
}

func (s *sampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	if !slices.ContainsFunc(s.ensemble.Models, func(model *Model) bool { return model.Plan == nil }) {
		return s.ensemble.Explain(s.Sampler.Sample(noise, images, draws, into))
	}
	for _, part := range cut(draws, len(images)*s.ensemble.Heads.Columns) {
		logits, err := s.Logits(noise, images, part)
		if err != nil {
			return err
		}
		if err := s.Reduce(logits, images, part, into); err != nil {
			return err
		}
	}
	return nil
}

func (s *sampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	return s.ensemble.Explain(s.Sampler.Reduce(logits, images, draws, into))
}

func (s *sampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	logits, err := s.Sampler.Logits(noise, images, draws)
	if err != nil {
		return nil, s.ensemble.Explain(err)
	}
	column := 0
	for _, model := range s.ensemble.Models {
		if model.network != nil || model.recording != nil && noise.Sigma != 0 {
			if err := s.supply(model, noise, images, draws, logits[column:]); err != nil {
				return nil, err
			}
		}
		column += model.Width()
	}
	return logits, s.ensemble.Explain(s.ensemble.Heads.Check(logits, images))
}

// supply writes one model's columns, the first of which starts logits.
func (s *sampler) supply(model *Model, noise device.Noise, images []device.Image, draws device.Draws, logits []float32) error {
	width := model.Width()
	for _, part := range cut(draws, len(images)*s.ensemble.Image.Size()) {
		outputs, err := s.outputs(model, noise, images, part)
		if err != nil {
			return err
		}
		for row := range len(images) * part.Len() {
			at := row/part.Len()*draws.Len() + part.From - draws.From + row%part.Len()
			copy(logits[at*s.ensemble.Heads.Columns:], outputs[row*width:][:width])
		}
	}
	return nil
}

func (s *sampler) outputs(model *Model, noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	if array := model.recording; array != nil {
		perImage := draws.Len() * model.Width()
		outputs := make([]float32, len(images)*perImage)
		for i, image := range images {
			first := (int(image.Index)*array.Shape[1] + draws.From) * model.Width()
			if err := npz.Read(array, first, outputs[i*perImage:][:perImage]); err != nil {
				return nil, err
			}
		}
		return outputs, nil
	}
	noisy, err := s.device.Noisy(noise, images, draws)
	if err != nil {
		return nil, err
	}
	s.ensemble.external.Lock()
	defer s.ensemble.external.Unlock()
	return model.network.Forward(noisy)
}

// cut divides draws into parts of about stagedValues values.
func cut(draws device.Draws, valuesPerDraw int) []device.Draws {
	var parts []device.Draws
	for from, step := draws.From, max(1, stagedValues/max(1, valuesPerDraw)); from < draws.To; from += step {
		parts = append(parts, device.Draws{From: from, To: min(draws.To, from+step)})
	}
	return parts
}
