package ensemble

import (
	"errors"
	"slices"
	"sync"

	"colep/internal/device"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
)

// Job describes the models to a device, with the scores to compute on each draw.
// With a front, the job may have one model for them all.
func (e *Ensemble) Job(scores []device.Score) *device.Job {
	job := &device.Job{Image: e.Image, Heads: e.Heads.List, Classes: e.Heads.Classes, Leaves: e.Heads.Leaves, Scores: scores}
	if e.whole != nil {
		job.Models = []device.Model{{Plan: e.whole, Width: e.Heads.Columns}}
		return job
	}
	for _, model := range e.Models {
		entry := device.Model{Width: model.Width()}
		if !e.staged(model) {
			entry.Plan = model.Plan
		}
		job.Models = append(job.Models, entry)
	}
	return job
}

// staged reports a model whose logits pass through Go. Behind a front, either all
// models do or none, so that the front runs once.
func (e *Ensemble) staged(model *Model) bool {
	return model.Plan == nil || e.front != nil && e.whole == nil
}

// Sampler loads a job on a device. Its Logits hold the columns of every model,
// and are checked. Without noise, the columns of a recording are zero.
func (e *Ensemble) Sampler(dev device.Device, job *device.Job) (device.Sampler, error) {
	inner, err := dev.Sampler(job)
	if err != nil {
		return nil, err
	}
	return &sampler{Sampler: inner, device: dev, ensemble: e, loaded: map[*Model]device.Network{}}, nil
}

// sampler supplies the logits that the device's kernels cannot compute.
type sampler struct {
	device.Sampler
	device   device.Device
	ensemble *Ensemble
	loaded   map[*Model]device.Network // the own plans of staged models, once they have run
}

func (s *sampler) Close() error {
	err := s.Sampler.Close()
	for _, network := range s.loaded {
		err = errors.Join(err, network.Close())
	}
	return err
}

func (s *sampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	if !slices.ContainsFunc(s.ensemble.Models, s.ensemble.staged) {
		return s.ensemble.Explain(s.Sampler.Sample(noise, images, draws, into))
	}
	return device.SampleInStages(s, s.ensemble.Heads.Columns, noise, images, draws, into)
}

func (s *sampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	return s.ensemble.Explain(s.Sampler.Reduce(logits, images, draws, into))
}

func (s *sampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	logits, err := s.Sampler.Logits(noise, images, draws)
	if err != nil {
		return nil, s.ensemble.Explain(err)
	}
	for _, part := range draws.Parts(len(images) * s.ensemble.Image.Size()) {
		if err := s.supply(noise, images, draws, part, logits); err != nil {
			return nil, err
		}
	}
	return logits, s.ensemble.Explain(s.ensemble.Heads.Check(logits, images))
}

// supply writes the staged models' columns for a part of the draws.
func (s *sampler) supply(noise device.Noise, images []device.Image, draws, part device.Draws, logits []float32) error {
	inputs := sync.OnceValues(func() ([]float32, error) {
		noisy, err := s.device.Noisy(noise, images, part)
		if err != nil || s.ensemble.front == nil {
			return noisy, err
		}
		return s.forward(s.ensemble.front.Model, noisy)
	})
	column := 0
	for _, model := range s.ensemble.Models {
		var outputs []float32
		var err error
		switch {
		case model.recording != nil && noise.Sigma != 0:
			outputs, err = model.replay(model.recording, func(index int) int { return index }, images, part)
		case model.network != nil, model.own != nil && s.ensemble.staged(model):
			if outputs, err = inputs(); err == nil {
				outputs, err = s.forward(model, outputs)
			}
		}
		if err != nil {
			return err
		}
		width := model.Width()
		for row := range len(outputs) / width {
			image, draw := row/part.Len(), part.From+row%part.Len()
			at := image*draws.Len() + draw - draws.From
			copy(logits[at*s.ensemble.Heads.Columns+column:], outputs[row*width:][:width])
		}
		column += width
	}
	return nil
}

// replay reads recorded outputs, in which rowOf finds an image by its index.
func (m *Model) replay(array *npz.Array, rowOf func(int) int, images []device.Image, draws device.Draws) ([]float32, error) {
	perImage := draws.Len() * m.GivenWidth()
	outputs := make([]float32, len(images)*perImage)
	for i, image := range images {
		first := (rowOf(int(image.Index))*array.Shape[1] + draws.From) * m.GivenWidth()
		if err := npz.Read(array, first, outputs[i*perImage:][:perImage]); err != nil {
			return nil, err
		}
	}
	return m.FromGiven(outputs), nil
}

// forward runs a model's own part: ONNX Runtime if it needs that, then its plan.
func (s *sampler) forward(model *Model, values []float32) (_ []float32, err error) {
	if model.network != nil {
		s.ensemble.external.Lock()
		values, err = model.network.Forward(values)
		s.ensemble.external.Unlock()
		if front := s.ensemble.front; front == nil || model != front.Model {
			readout.Unmask(values)
		}
	}
	if err != nil || model.own == nil {
		return values, err
	}
	if s.loaded[model] == nil {
		network, err := s.device.Load(model.own)
		if err != nil {
			return nil, err
		}
		s.loaded[model] = network
	}
	return s.loaded[model].Forward(values)
}
