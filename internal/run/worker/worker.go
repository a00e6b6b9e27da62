// Package worker opens an experiment's images, models and devices, and fills
// blocks of statistics in steps short enough to save or stop between them.
package worker

import (
	"context"
	"errors"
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
	// Replayed names the attack whose recorded outputs stand in for Images, if any.
	Replayed string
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
	pace     Pace
	stride   int // passes per step of draws
}

// New loads the models and the given scores on a device.
func New(dev device.Device, run *needs.Run, models *ensemble.Ensemble, scores []certificate.Score, threads int) (*Worker, error) {
	deviceScores, err := run.OnDevice(scores...)
	if err != nil {
		return nil, err
	}
	w := &Worker{Job: models.Job(deviceScores), device: dev, run: run, models: models, scores: scores, threads: threads, pace: Pace{Usual: StepTime}, stride: 1}
	if w.sampler, err = models.Sampler(dev, w.Job); err != nil {
		return nil, err
	}
	return w, nil
}

// Follow has a worker that was loaded for a draft go on with the run that came of it.
func (w *Worker) Follow(run *needs.Run) { w.run = run }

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

// Fill brings every statistic of some tasks at one Stage to its target. After each step
// it calls stepped with the forward passes that the step took. Then, and whenever it
// returns, also with an error, each block holds only whole steps and may be saved.
func (w *Worker) Fill(ctx context.Context, tasks []Task, stepped func(passes int)) error {
	first := tasks[0]
	if slices.ContainsFunc(tasks, func(task Task) bool { return task.Stage() != first.Stage() }) {
		return errors.New("blocks at different stages cannot be filled together")
	}
	for ctx.Err() == nil {
		pending := slices.DeleteFunc(slices.Clone(first.Statistics), func(needed needs.Statistic) bool { return first.done(needed.Name) >= needed.Target })
		if len(pending) == 0 {
			return nil
		}
		started, images := time.Now(), span(tasks).count()
		passes, err := w.step(ctx, tasks, pending)
		if err != nil {
			return err
		}
		perImage := time.Since(started).Seconds() / float64(images)
		for _, task := range tasks {
			task.Block.Seconds += perImage * float64(len(task.Images))
		}
		stepped(passes * images)
	}
	return context.Cause(ctx)
}

// step does a little of what is pending, and returns the passes per image. The
// attack comes first, since all else reads its images, and the long work last.
func (w *Worker) step(ctx context.Context, tasks span, pending []needs.Statistic) (int, error) {
	each := func(needed needs.Statistic, do func(Task, needs.Statistic) error) (int, error) {
		for _, task := range tasks {
			if err := do(task, needed); err != nil {
				return 0, err
			}
		}
		return int(needed.Passes), nil
	}
	if i := slices.IndexFunc(pending, func(s needs.Statistic) bool { return s.Kind == needs.AttackedPixels }); i >= 0 {
		return each(pending[i], func(task Task, needed needs.Statistic) error { return w.attackStep(ctx, task, needed) })
	}
	if tasks[0].Attack != nil {
		tasks = slices.Clone(tasks)
		for i, task := range tasks {
			tasks[i].Images = withPixels(task.Images, task.Block.Statistics[needs.PixelsName].Values)
		}
	}
	i := slices.IndexFunc(pending, func(s needs.Statistic) bool { return !s.Kind.Noisy() })
	if i < 0 {
		return w.draw(tasks, pending)
	}
	switch needed := pending[i]; needed.Kind {
	case needs.Preview:
		return each(needed, w.preview)
	case needs.NoiselessLogits:
		return 1, w.noiseless(tasks, needed)
	case needs.LeafIntervals:
		return each(needed, w.propagate)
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
