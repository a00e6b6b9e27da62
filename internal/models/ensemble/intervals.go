package ensemble

import (
	"golang.org/x/sync/errgroup"

	"colep/internal/device"
	"colep/internal/models/crown"
)

// Intervals bounds every leaf over the ball around each image, in float64. They are
// [image][2][leaf]: lower ends, then upper ends. Above radius 0 only calibration
// reads them, so they are made tight for each image's label.
func (e *Ensemble) Intervals(images []device.Image, labels []int, radius float64, threads int) ([]float64, error) {
	if err := e.RequireBoundable(); err != nil {
		return nil, err
	}
	heads := e.Heads
	intervals := make([]float64, len(images)*2*heads.Leaves)
	column := 0
	for i, model := range e.Models {
		var own []device.Head
		for h, head := range heads.List {
			if heads.Models[h] == i {
				own = append(own, head)
			}
		}
		propagator, err := crown.New(model.Plan, own, column)
		if err != nil {
			return nil, err
		}
		var group errgroup.Group
		group.SetLimit(threads)
		for j, image := range images {
			ends := intervals[j*2*heads.Leaves:][:2*heads.Leaves]
			group.Go(func() error {
				if radius == 0 {
					return propagator.Bounds(image.Pixels, 0, ends[:heads.Leaves], ends[heads.Leaves:])
				}
				return propagator.BoundsFor(labels[j], image.Pixels, radius, ends[:heads.Leaves], ends[heads.Leaves:])
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		column += model.Width()
	}
	return intervals, nil
}
