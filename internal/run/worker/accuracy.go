package worker

import (
	"math"
	"slices"

	"github.com/sirupsen/logrus"
	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/models/readout"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// Accuracy is how often a model is right on a few images. NaN marks a figure
// that cannot be known.
type Accuracy struct {
	Model            string // or "classes", if several models give them
	Classes          bool   // it is the top class that is judged, not each concept
	Noiseless, Noisy float64
}

// Accuracies runs the models on up to count images, spread over the data, once
// without noise and once with. It warns if the classes are no better than chance.
func (w *Inputs) Accuracies(worker *Worker, run *needs.Run, count int) ([]Accuracy, error) {
	indices := make([]int, min(count, w.Len()))
	for i := range indices {
		indices[i] = i * w.Len() / len(indices)
	}
	heads, exp := w.Models.Heads, w.Experiment
	var leaves [2][]float64
	for part := range slices.Chunk(indices, folder.BlockSize) {
		images, err := w.Read(part)
		if err != nil {
			return nil, err
		}
		for i, noise := range []device.Noise{{}, run.Noise(run.ImageSets[0])} {
			logits, err := worker.Logits(noise, images, device.Draws{To: 1})
			if err != nil {
				return nil, err
			}
			leaves[i] = append(leaves[i], heads.Forward(logits)...)
		}
	}

	labels, source, concepts := w.Labels(indices), heads.Source(), run.ConceptsOfClasses()
	measure := func(model int, name string, classes bool, right func(leaves []float64, label int) float64) Accuracy {
		var shares [2]float64
		for i := range shares {
			for row, label := range labels {
				shares[i] += right(leaves[i][row*heads.Leaves:], label) / float64(len(labels))
			}
		}
		if w.Models.Models[model].Runner == readout.Recorded {
			shares[0] = math.NaN()
		}
		return Accuracy{name, classes, shares[0], shares[1]}
	}
	name := w.Models.Models[source[0]].Name
	if slices.Min(source[:heads.Classes]) != slices.Max(source[:heads.Classes]) {
		name = "classes"
	}
	all := []Accuracy{measure(source[0], name, true, func(leaves []float64, label int) float64 {
		return indicator(floats.MaxIdx(leaves[:heads.Classes]) == label)
	})}
	// Whatever made a recording for colep had the model, and could tell if noise is the cause.
	if w.Models.Models[source[0]].Origin == nil {
		warnNearChance(all[0], heads.Classes, exp.Smoothing.Sigma)
	}
	for i, model := range w.Models.Models {
		var own []int
		for leaf, from := range source {
			if from == i && concepts[leaf] != nil {
				own = append(own, leaf)
			}
		}
		if len(own) > 0 {
			all = append(all, measure(i, model.Name, false, func(leaves []float64, label int) (share float64) {
				for _, leaf := range own {
					share += indicator(leaves[leaf] > 0.5 == concepts[leaf][label]) / float64(len(own))
				}
				return share
			}))
		}
	}
	return all, nil
}

func warnNearChance(accuracy Accuracy, classes int, sigma float64) {
	chance := 1 / float64(classes)
	switch nearChance := chance + 0.15*(1-chance); {
	case accuracy.Noisy > nearChance || classes == 1:
	case accuracy.Noiseless > nearChance:
		logrus.Warnf("%s is near chance under noise (%.0f%% right, %.0f%% without): was it trained with σ = %g?",
			accuracy.Model, 100*accuracy.Noisy, 100*accuracy.Noiseless, sigma)
	default:
		logrus.Warnf("%s is near chance (%.0f%% right): check the order of the classes, and that normalize is applied exactly once",
			accuracy.Model, 100*accuracy.Noisy)
	}
}

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
