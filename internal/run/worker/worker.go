// Package worker opens an experiment's images, models and devices, and fills
// blocks of statistics in steps short enough to save or stop between them.
package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/models/ensemble"
	"colep/internal/run/attack"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// Task is a block to fill.
type Task struct {
	Statistics []needs.Statistic
	Depends    func(needs.Statistic) map[string]string
	Block      *folder.Block // none of the statistics in Statistics is stale
	Images     []device.Image
	Noise      device.Noise

	Attack *needs.Attack // if set, Images are attacked first
	Labels []int

	// Stepped is called after each step, when Block is consistent, with the
	// forward passes that the step took.
	Stepped func(passes int)
}

// Worker is a device with a run's models loaded.
type Worker struct {
	Job *device.Job

	device   device.Device
	run      *needs.Run
	models   *ensemble.Ensemble
	scores   []certificate.Score
	sampler  device.Sampler
	attacker *attack.Attacker
	threads  int
	stride   int // draws per step
}

// New loads the models and the given scores on a device.
func New(dev device.Device, run *needs.Run, models *ensemble.Ensemble, scores []certificate.Score, threads int) (*Worker, error) {
	deviceScores, err := run.OnDevice(scores...)
	if err != nil {
		return nil, err
	}
	w := &Worker{Job: models.Job(deviceScores), device: dev, run: run, models: models, scores: scores, threads: threads, stride: 1}
	if w.sampler, err = models.Sampler(dev, w.Job); err != nil {
		return nil, err
	}
	return w, nil
}

// Logits are the models' outputs, as [image][draw][column].
func (w *Worker) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	return w.sampler.Logits(noise, images, draws)
}

// Close releases the device's memory, but not the device.
func (w *Worker) Close() error {
	if w.attacker != nil {
		w.attacker.Close()
	}
	return w.sampler.Close()
}

// Fill brings every statistic of the task to its target. Whenever it returns,
// also with an error, the block holds only whole steps and may be saved.
func (w *Worker) Fill(ctx context.Context, task Task) error {
	for ctx.Err() == nil {
		pending := slices.DeleteFunc(slices.Clone(task.Statistics), func(needed needs.Statistic) bool { return task.done(needed.Name) >= needed.Target })
		if len(pending) == 0 {
			return nil
		}
		started := time.Now()
		passes, err := w.step(ctx, task, pending)
		if err != nil {
			return err
		}
		task.Block.Seconds += time.Since(started).Seconds()
		task.Stepped(passes * len(task.Images))
	}
	return context.Cause(ctx)
}

// step does a little of what is pending, and returns the passes per image. The
// attack comes first, since all else reads its images, and the long work last.
func (w *Worker) step(ctx context.Context, task Task, pending []needs.Statistic) (int, error) {
	if i := slices.IndexFunc(pending, func(s needs.Statistic) bool { return s.Kind == needs.AttackedPixels }); i >= 0 {
		return w.attackStep(ctx, task, pending[i])
	}
	if task.Attack != nil {
		task.Images = withPixels(task.Images, task.Block.Statistics[needs.PixelsName].Values)
	}
	i := slices.IndexFunc(pending, func(s needs.Statistic) bool { return !s.Kind.Noisy() })
	if i < 0 {
		return w.draw(task, pending)
	}
	switch needed := pending[i]; needed.Kind {
	case needs.Preview:
		w.preview(task, needed)
		return 0, nil
	case needs.NoiselessLogits:
		return 1, w.noiseless(task, needed)
	case needs.LeafIntervals:
		return 1, w.propagate(task, needed)
	}
	return 0, fmt.Errorf("no step makes %s", pending[i].Kind)
}

func (t Task) done(name string) int {
	if statistic := t.Block.Statistics[name]; statistic != nil {
		return statistic.Done
	}
	return 0
}

// statistic returns the block's statistic, adding an empty one of that shape if need be.
func (t Task) statistic(needed needs.Statistic, shape ...int) *folder.Statistic {
	if t.Block.Statistics[needed.Name] == nil {
		t.Block.Statistics[needed.Name] = &folder.Statistic{Depends: t.Depends(needed), Shape: shape}
	}
	return t.Block.Statistics[needed.Name]
}

func withPixels(images []device.Image, pixels []float32) []device.Image {
	images = slices.Clone(images)
	size := len(pixels) / len(images)
	for i := range images {
		images[i].Pixels = pixels[i*size:][:size]
	}
	return images
}
