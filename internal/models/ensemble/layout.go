package ensemble

import (
	"os"

	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

// Fit tells a data set how the first network that reads its images takes them. It
// is nil if there is no such network, or not yet.
func Fit(exp *experiment.Experiment) func(plan.Shape) dataset.Fit {
	readers := exp.Models
	if exp.Front != nil {
		readers = []experiment.Model{{File: exp.Front.File, Normalize: exp.Front.Normalize}}
	}
	for _, model := range readers {
		if _, err := os.Stat(model.File); err == nil {
			return func(image plan.Shape) dataset.Fit { return fit(model, image) }
		}
	}
	return nil
}

func fit(model experiment.Model, image plan.Shape) dataset.Fit {
	input, err := onnx.InputFor(model.File, image)
	if err != nil {
		return dataset.Fit{}
	}
	if n := model.Normalize; n != nil && len(n.Mean) != 1 && len(n.Mean) != image.C {
		return dataset.Fit{}
	}
	order := map[bool]string{true: experiment.ChannelsFirst, false: experiment.ChannelsLast}
	return dataset.Fit{Takes: true, Order: order[input.ChannelsFirst], Favoured: order[!input.MovesChannelsFirst]}
}
