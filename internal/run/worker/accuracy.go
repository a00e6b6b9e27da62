package worker

import (
	"cmp"
	"fmt"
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
// without noise and once with. It warns if the classes are near chance, or if noise costs them much.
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
	if complaint := all[0].complaint(heads.Classes, exp.Smoothing.Sigma, exp.LargestRadius()); complaint != "" && w.Models.Models[source[0]].Origin == nil {
		logrus.Warn(complaint)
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

// complaint names the likely cause of a poor accuracy, and is blank for any other.
func (a Accuracy) complaint(classes int, sigma, radius float64) string {
	const noiseCost, check = 0.25, "check the order of the classes, and that normalize is applied exactly once"
	chance := 1 / float64(classes)
	nearChance := chance + 0.15*(1-chance)
	adapt := fmt.Sprintf(`in Python, colep.adapt(model, x_train, y_train, radius=%g, out="adapted.onnx")`, cmp.Or(radius, sigma))
	switch {
	case classes == 1:
	case a.Noiseless > nearChance && (a.Noisy <= nearChance || a.Noiseless-a.Noisy >= noiseCost):
		return fmt.Sprintf("noise will make the sets large: %s is right on %.0f%% of a few images, and on %.0f%% under noise of σ = %g. To mend this, train it with noise: %s",
			a.Model, 100*a.Noiseless, 100*a.Noisy, sigma, adapt)
	case a.Noisy > nearChance:
	case math.IsNaN(a.Noiseless):
		return fmt.Sprintf("%s is near chance under noise (%.0f%% right). If its model is right without noise, train it with noise: %s. If not, %s",
			a.Model, 100*a.Noisy, adapt, check)
	default:
		return fmt.Sprintf("%s is near chance, even without noise (%.0f%% right): %s", a.Model, 100*a.Noiseless, check)
	}
	return ""
}

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
