package ensemble

import (
	"cmp"
	"fmt"
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/network/plan"
)

// front is a network whose first output is every model's input.
type front struct {
	*Model
	output    plan.Shape
	normalize experiment.Normalize
}

func (l loader) openFront(entry *experiment.Front, image plan.Shape) (*front, error) {
	model, file, err := l.open(entry.File, entry.Normalize, image)
	if err != nil {
		return nil, err
	}
	dims := file.Outputs[0].Dims
	if model.network != nil {
		dims = model.network.Dims()
	}
	shape, index, err := asImage(dims, file.Input.ChannelsFirst)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", model.Name, err)
	}
	b, outputs := plan.NewBuilder(plan.Shape{H: 1, W: 1, C: model.Width()})
	value := b.Add(plan.Step{Op: plan.Gather, Name: "front", In: []plan.Value{outputs}, Index: index}, shape)
	switch file.Outputs[0].Ending() {
	case plan.SoftmaxEnding:
		return nil, fmt.Errorf("%s ends in a softmax, but a front must give an image or features", model.Name)
	case plan.SigmoidEnding: // it was taken off, as for a classifier
		step := plan.Unchanged("front", value, shape.C)
		step.Activation.Kind = plan.Sigmoid
		value = b.Add(step, shape)
	}
	tail, err := b.Finish(value)
	if err != nil {
		return nil, err
	}
	return &front{model, shape, *cmp.Or(entry.Normalize, &experiment.Normalize{})}, model.extend(tail)
}

// asImage reads an output as an image, a table of tokens or a vector of features. It
// gives the place in that output of each element, channels last.
func asImage(dims []int, channelsFirst bool) (plan.Shape, []int32, error) {
	var shape plan.Shape
	switch {
	case dims[0] != 1 || len(dims) < 2 || len(dims) > 4:
		return shape, nil, fmt.Errorf("its output of %v for one image is neither an image, tokens nor features", dims)
	case len(dims) == 2:
		shape = plan.Shape{H: 1, W: 1, C: dims[1]}
	case len(dims) == 3:
		shape = plan.Shape{H: dims[1], W: dims[2], C: 1}
	case channelsFirst:
		shape = plan.Shape{H: dims[2], W: dims[3], C: dims[1]}
	default:
		shape = plan.Shape{H: dims[1], W: dims[2], C: dims[3]}
	}
	index := make([]int32, shape.Size())
	for i := range index {
		if index[i] = int32(i); channelsFirst {
			pixel, channel := i/shape.C, i%shape.C
			index[i] = int32(channel*shape.H*shape.W + pixel)
		}
	}
	return shape, index, nil
}

// hashes are those that a model may have in a run, today's first. Behind a front, which may
// be nil, they cover the front, and which of the two ran natively when the run began.
func (f *front) hashes(model readout.Record) (hashes []string) {
	if f == nil || model.Runner == readout.Recorded {
		return []string{model.SHA256}
	}
	for _, first := range []bool{f.Runner == readout.Native, false} {
		for _, second := range []bool{model.Runner == readout.Native, false} {
			hashes = append(hashes, rehash(model.SHA256, "front", f.SHA256, first, second, f.normalize.Mean, f.normalize.Std))
		}
	}
	return hashes
}

// putBehindFront makes the front part of each model: of its function, its runner and
// its training images, as it is of its hash. So nothing that is stored need know of a front.
func (e *Ensemble) putBehindFront() (err error) {
	var plans []*plan.Plan
	for _, model := range e.Models {
		if model.Runner == readout.Recorded {
			continue
		}
		model.TrainedOn = slices.Concat(model.TrainedOn, e.front.TrainedOn)
		switch {
		case e.front.Plan == nil:
			model.Plan, model.Runner = nil, e.front.Runner
		case model.Plan != nil:
			plans = append(plans, model.Plan)
			if model.Plan, err = e.front.Plan.Then(model.Plan); err != nil {
				return err
			}
		}
	}
	if len(plans) == len(e.Models) {
		e.whole, err = e.front.Plan.Then(plans...)
	}
	return err
}
