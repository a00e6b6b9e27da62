package worker

import (
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"colep/internal/device"
	"colep/internal/models/crown"
	"colep/internal/run/needs"
)

// This file makes the statistics that are no sums over draws.

const previewSide = 64

func (w *Worker) preview(task Task, needed needs.Statistic) {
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
}

func (w *Worker) noiseless(task Task, needed needs.Statistic) error {
	logits, err := w.Logits(device.Noise{}, task.Images, device.Draws{To: 1})
	if err != nil {
		return err
	}
	statistic := task.statistic(needed, len(task.Images), w.Job.Width())
	statistic.Values, statistic.Done = logits, 1
	return nil
}

// propagate bounds every leaf over the ball around each image, in float64.
func (w *Worker) propagate(task Task, needed needs.Statistic) error {
	if err := w.models.RequireBoundable(); err != nil {
		return err
	}
	heads := w.models.Heads
	intervals := make([]float64, len(task.Images)*2*heads.Leaves)
	column := 0
	for i, model := range w.models.Models {
		var own []device.Head
		for h, head := range heads.List {
			if heads.Models[h] == i {
				own = append(own, head)
			}
		}
		propagator, err := crown.New(model.Plan, own, column)
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(w.threads)
		for j, image := range task.Images {
			ends := intervals[j*2*heads.Leaves:][:2*heads.Leaves]
			group.Go(func() error {
				if needed.Radius == 0 {
					return propagator.Bounds(image.Pixels, 0, ends[:heads.Leaves], ends[heads.Leaves:])
				}
				// Only calibration reads these, and only for the true label.
				return propagator.BoundsFor(task.Labels[j], image.Pixels, needed.Radius, ends[:heads.Leaves], ends[heads.Leaves:])
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		column += model.Width()
	}
	statistic := task.statistic(needed, len(task.Images), 2, heads.Leaves)
	statistic.Intervals, statistic.Done = intervals, 1
	return nil
}
