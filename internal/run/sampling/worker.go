// Package sampling fills one block of statistics on one device, in steps short
// enough that the work can be saved or stopped between them.
package sampling

import (
	"context"
	"slices"
	"time"

	"colep/internal/device"
	"colep/internal/network/ensemble"
	"colep/internal/run/attack"
	"colep/internal/run/method"
	"colep/internal/run/runfolder"
)

// Task is a block to fill.
type Task struct {
	Specs   []runfolder.Spec
	Depends func(runfolder.Spec) map[string]string
	Block   *runfolder.Block // none of the statistics in Specs is stale
	Images  []device.Image
	Noise   device.Noise

	Attack *runfolder.Attack // if set, Images are attacked first
	Labels []int

	// Stepped is called after each step, when Block is consistent, with the
	// forward passes that the step took.
	Stepped func(passes int)
}

// Worker is a device with a run's models loaded.
type Worker struct {
	Job *device.Job

	device   device.Device
	layout   *runfolder.Layout
	models   *ensemble.Ensemble
	scores   []runfolder.Score
	sampler  device.Sampler
	attacker *attack.Attacker
	threads  int
	stride   int // draws per step
}

// NewWorker loads the models and the given scores on a device.
func NewWorker(dev device.Device, layout *runfolder.Layout, models *ensemble.Ensemble, scores []runfolder.Score, threads int) (*Worker, error) {
	var deviceScores []device.Score
	for _, score := range scores {
		deviceScore, err := describe(score, layout)
		if err != nil {
			return nil, err
		}
		deviceScores = append(deviceScores, deviceScore)
	}
	w := &Worker{Job: models.Job(deviceScores), device: dev, layout: layout, models: models, scores: scores, threads: threads, stride: 1}
	var err error
	if w.sampler, err = models.Sampler(dev, w.Job); err != nil {
		return nil, err
	}
	return w, nil
}

func describe(score runfolder.Score, layout *runfolder.Layout) (device.Score, error) {
	described := device.Score{Kind: device.APS, Histogram: score.Kind != runfolder.Vote}
	switch score.Kind {
	case method.LAC:
		described.Kind = device.LAC
	case runfolder.Vote:
		described.Kind = device.Vote
	case method.RAPS:
		raps := layout.Experiment.Conformal.RAPS
		described.Penalty, described.FreeRanks = float32(raps.Penalty), raps.FreeRanks
	}
	if score.Reasoning != method.None {
		reasoner, err := layout.Circuit(score.Reasoning)
		if err != nil {
			return described, err
		}
		described.Circuit = reasoner.Program()
	}
	return described, nil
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
		pending := slices.DeleteFunc(slices.Clone(task.Specs), func(spec runfolder.Spec) bool { return task.done(spec.Name) >= spec.Target })
		if len(pending) == 0 {
			return nil
		}
		started := time.Now()
		passes, err := w.step(task, pending)
		if err != nil {
			return err
		}
		task.Block.Seconds += time.Since(started).Seconds()
		task.Stepped(passes * len(task.Images))
	}
	return context.Cause(ctx)
}

// step does a little of the earliest pending kind, and returns the passes per image.
func (w *Worker) step(task Task, pending []runfolder.Spec) (int, error) {
	spec := slices.MinFunc(pending, func(a, b runfolder.Spec) int { return int(a.Kind - b.Kind) })
	if spec.Kind == runfolder.AttackedPixels {
		return w.attack(task, spec)
	}
	if task.Attack != nil {
		task.Images = withPixels(task.Images, task.Block.Statistics[runfolder.PixelsName].Values)
	}
	switch spec.Kind {
	case runfolder.Preview:
		w.preview(task, spec)
		return 0, nil
	case runfolder.NoiselessLogits:
		return 1, w.noiseless(task, spec)
	case runfolder.LeafIntervals:
		return 1, w.propagate(task, spec)
	}
	return w.draw(task, pending)
}

func (t Task) done(name string) int {
	if statistic := t.Block.Statistics[name]; statistic != nil {
		return statistic.Done
	}
	return 0
}

// statistic returns the block's statistic, adding an empty one of that shape if need be.
func (t Task) statistic(spec runfolder.Spec, shape ...int) *runfolder.Statistic {
	if t.Block.Statistics[spec.Name] == nil {
		t.Block.Statistics[spec.Name] = &runfolder.Statistic{Depends: t.Depends(spec), Shape: shape}
	}
	return t.Block.Statistics[spec.Name]
}

func withPixels(images []device.Image, pixels []float32) []device.Image {
	images = slices.Clone(images)
	size := len(pixels) / len(images)
	for i := range images {
		images[i].Pixels = pixels[i*size:][:size]
	}
	return images
}
