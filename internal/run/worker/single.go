package worker

import (
	"math"
	"slices"

	"colep/internal/device"
	"colep/internal/run/needs"
)

// This file makes the statistics that are no sums over draws.

const previewSide = 64

func (w *Worker) preview(task Task, needed needs.Statistic) error {
	shape := w.models.Image
	step := (max(shape.H, shape.W) + previewSide - 1) / previewSide
	statistic := task.statistic(needed, 1, (shape.H+step-1)/step, (shape.W+step-1)/step, shape.C)
	var pixels []float32
	for y := 0; y < shape.H; y += step {
		for x := 0; x < shape.W; x += step {
			pixels = append(pixels, task.Images[0].Pixels[(y*shape.W+x)*shape.C:][:shape.C]...)
		}
	}
	if low, high := slices.Min(pixels), slices.Max(pixels); low < 0 || high > 1 { // under data.range
		for i := range pixels {
			pixels[i] = (pixels[i] - low) / max(high-low, math.SmallestNonzeroFloat32)
		}
	}
	statistic.Values, statistic.Done = pixels, 1
	return nil
}

func (w *Worker) noiseless(tasks span, needed needs.Statistic) error {
	logits, err := w.Logits(device.Noise{}, tasks.images(), device.Draws{To: 1})
	if err != nil {
		return err
	}
	share(tasks, logits, func(task Task, own []float32) {
		statistic := task.statistic(needed, len(task.Images), w.Job.Width())
		statistic.Values, statistic.Done = own, 1
	})
	return nil
}

func (w *Worker) propagate(task Task, needed needs.Statistic) error {
	intervals, err := w.models.Intervals(task.Images, task.Labels, needed.Radius, w.threads)
	if err != nil {
		return err
	}
	statistic := task.statistic(needed, len(task.Images), 2, w.Job.Leaves)
	statistic.Intervals, statistic.Done = intervals, 1
	return nil
}
