package device

import (
	"context"
	"fmt"

	"colep/circuit"
	"colep/internal/network/plan"
)

// Objective is what an attack lowers, summed over an image's noisy copies.
type Objective struct {
	// Reasoner makes it the true label's probability after reasoning.
	Reasoner *circuit.Reasoner
	// OfMeans reasons once, on the leaves' means over the copies.
	OfMeans bool
	// Without a Reasoner it is the log-likelihood of the true label, and of each
	// concept in Implied, which says by leaf whether each class has it.
	Implied map[int][]bool
}

// DescentStep is one step of ℓ2 projected gradient descent on some images.
type DescentStep struct {
	Noise     Noise
	Draws     Draws
	Originals []Image
	Labels    []int
	Current   []float32 // [image][pixel]

	Length    float64 // of the move against the gradient
	Radius    float64 // of the ball around the original
	Low, High float64 // the range of a pixel
}

// Descent is a job and an objective, loaded for an attack. It leaves out the
// job's scores, and takes the logits of a model without a plan as zero.
type Descent interface {
	// Step returns the next [image][pixel] images. Each depends on its own
	// image alone, not on the others of the call.
	Step(ctx context.Context, step DescentStep) ([]float32, error)
	Close() error
}

// Descender is a Device that takes whole steps without the host.
type Descender interface {
	Descent(job *Job, objective Objective) (Descent, error)
}

// Branch is a plan from the image to some consecutive columns of a job's logits.
type Branch struct {
	Plan   *plan.Plan
	Column int
}

// Branches are the plans whose gradients sum to the job's.
func (j *Job) Branches() []Branch {
	var branches []Branch
	column := 0
	for _, model := range j.Models {
		if model.Plan != nil {
			branches = append(branches, Branch{model.Plan, column})
		}
		column += model.Width
	}
	return branches
}

// Images are the originals with their current pixels.
func (s DescentStep) Images() []Image {
	images := make([]Image, len(s.Originals))
	for i, image := range s.Originals {
		size := len(image.Pixels)
		image.Pixels = s.Current[i*size:][:size]
		images[i] = image
	}
	return images
}

// Only is the same step for the images at some positions.
func (s DescentStep) Only(positions []int) DescentStep {
	part, images := s, s.Images()
	part.Originals, part.Labels, part.Current = nil, nil, nil
	for _, i := range positions {
		part.Originals, part.Labels = append(part.Originals, s.Originals[i]), append(part.Labels, s.Labels[i])
		part.Current = append(part.Current, images[i].Pixels...)
	}
	return part
}

// Validate checks that the step suits a job.
func (s DescentStep) Validate(job *Job) error {
	size := job.Image.Size()
	if len(s.Labels) != len(s.Originals) || len(s.Current) != len(s.Originals)*size || s.Draws.Len() < 1 {
		return fmt.Errorf("an attack's step has %d images of %d values, but %d labels, %d current values and %d draws",
			len(s.Originals), size, len(s.Labels), len(s.Current), s.Draws.Len())
	}
	for i, image := range s.Originals {
		if len(image.Pixels) != size || s.Labels[i] < 0 || s.Labels[i] >= job.Classes {
			return fmt.Errorf("image %d has %d values and the label %d, but the job has %d values and %d classes",
				image.Index, len(image.Pixels), s.Labels[i], size, job.Classes)
		}
	}
	return nil
}

// GradientFailure reports an image on which an attack cannot go on.
func GradientFailure(image Image) error {
	return fmt.Errorf("the attack's gradient is not finite on image %d", image.Index)
}
