package attack

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/models/readout"
)

// heldValues bounds the noisy pixels, and the logits, that are held at once.
const heldValues = 1 << 23

// hostDescent asks a device for noise, logits and gradients, and does the rest in
// float64. Stored attacks resume, so the order of its sums must not change.
type hostDescent struct {
	device    device.Device
	job       *device.Job
	objective device.Objective
	heads     readout.Heads

	forward, backward []*network
}

// OnHost returns a descent that runs on any device.
func OnHost(dev device.Device, job *device.Job, objective device.Objective, threads int) device.Descent {
	d := &hostDescent{device: dev, job: job, objective: objective}
	d.heads = readout.Heads{List: job.Heads, Classes: job.Classes, Leaves: job.Leaves, Columns: job.Width()}
	var modelOf []int
	for i, model := range job.Models {
		modelOf = append(modelOf, slices.Repeat([]int{i}, model.Width)...)
	}
	for _, head := range job.Heads {
		d.heads.Models = append(d.heads.Models, modelOf[head.Columns[0]])
	}
	d.forward, d.backward = networksOf(dev, job.Branches(), threads)
	return d
}

func (d *hostDescent) Close() (err error) {
	for _, n := range slices.Concat(d.forward, d.backward) {
		err = errors.Join(err, n.unload())
	}
	return err
}

func (d *hostDescent) Step(ctx context.Context, step device.DescentStep) ([]float32, error) {
	if err := step.Validate(d.job); err != nil {
		return nil, err
	}
	size, images, next := d.job.Image.Size(), step.Images(), make([]float32, len(step.Current))
	group := max(1, heldValues/(d.heads.Columns*step.Draws.Len()))
	for first := 0; first < len(images); first += group {
		last := min(len(images), first+group)
		gradients, err := d.gradients(ctx, noisyCopies{step.Noise, images[first:last], step.Draws}, step.Labels[first:last])
		if err != nil {
			return nil, err
		}
		for i := first; i < last; i++ {
			gradient := gradients[(i-first)*size:][:size]
			if total := floats.Sum(gradient); math.IsNaN(total) || math.IsInf(total, 0) {
				return nil, device.GradientFailure(images[i])
			}
			descend(next[i*size:][:size], step.Originals[i].Pixels, images[i].Pixels, gradient, step)
		}
	}
	return next, nil
}

// gradients is the objective's derivative by each image's pixels, up to a
// positive factor per image.
func (d *hostDescent) gradients(ctx context.Context, copies noisyCopies, labels []int) ([]float64, error) {
	byLogit, err := d.byLogit(ctx, copies, labels)
	if err != nil {
		return nil, err
	}
	size := d.job.Image.Size()
	gradients := make([]float64, len(copies.images)*size)
	for _, n := range d.backward {
		width := n.branch.Plan.OutputSize()
		err := n.eachBatch(ctx, copies, func(first int, noisy []float32) error {
			own := make([]float32, 0, len(noisy)/size*width)
			for row := first; row < first+len(noisy)/size; row++ {
				for _, slope := range byLogit[row*d.heads.Columns+n.branch.Column:][:width] {
					own = append(own, float32(slope))
				}
			}
			byPixel, err := n.loaded.Forward(noisy, own)
			for row := range len(byPixel) / size {
				sum := gradients[(first+row)/copies.draws.Len()*size:][:size]
				for pixel, slope := range byPixel[row*size:][:size] {
					sum[pixel] += float64(slope)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return gradients, nil
}

// byLogit is the objective's derivative by the [image][draw][column] logits.
func (d *hostDescent) byLogit(ctx context.Context, copies noisyCopies, labels []int) ([]float64, error) {
	perImage := copies.draws.Len() * d.heads.Columns
	logits := make([]float32, len(copies.images)*perImage)
	for _, n := range d.forward {
		width := n.branch.Plan.OutputSize()
		err := n.eachBatch(ctx, copies, func(first int, noisy []float32) error {
			outputs, err := n.loaded.Forward(noisy)
			for row := range len(outputs) / width {
				copy(logits[(first+row)*d.heads.Columns+n.branch.Column:], outputs[row*width:][:width])
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if err := d.heads.Check(logits, copies.images); err != nil {
		return nil, err
	}
	byLeaf, err := d.slopes(d.heads.Forward(logits), labels)
	if err != nil {
		return nil, err
	}
	byLogit := d.heads.Backward(logits, byLeaf)
	// A confident model's derivative would vanish in float32.
	for image := range slices.Chunk(byLogit, perImage) {
		if largest := floats.Norm(image, math.Inf(1)); largest > 1e-300 {
			floats.Scale(1/largest, image)
		}
	}
	return byLogit, nil
}

// descend moves against the gradient, then back into the ball and the pixels' range.
func descend(next, original, current []float32, gradient []float64, step device.DescentStep) {
	offset := make([]float64, len(next))
	for i := range offset {
		offset[i] = float64(current[i]) - float64(original[i])
	}
	if norm := floats.Norm(gradient, 2); norm > 0 {
		floats.AddScaled(offset, -step.Length/norm, gradient)
	}
	if norm, inside := floats.Norm(offset, 2), step.Radius*(1-1e-9); norm > inside {
		floats.Scale(inside/norm, offset)
	}
	for i, origin := range original {
		next[i] = float32(max(step.Low, min(step.High, float64(origin)+offset[i])))
		// Rounding away from the original could leave the ball.
		if math.Abs(float64(next[i])-float64(origin)) > math.Abs(offset[i]) {
			next[i] = math.Nextafter32(next[i], origin)
		}
	}
}
