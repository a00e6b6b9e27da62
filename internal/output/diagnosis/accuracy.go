package diagnosis

import (
	"cmp"
	"path/filepath"
	"slices"

	"colep/internal/results"
)

func (r *run) modelName(model int) string {
	entry := r.Run.Experiment.Models[model]
	return filepath.Base(cmp.Or(entry.File, entry.Recorded))
}

func (r *run) isRecorded(model int) bool { return r.Run.Experiment.Models[model].Recorded != "" }

// accuracies judges the classes together, whichever models give them. It lists
// the models of concepts after them, for addConcepts to judge.
func (r *run) accuracies() []results.Accuracy {
	source, clean := r.Run.Heads.Source(), r.Observed[0]
	main := results.Accuracy{Model: r.modelName(source[0]), Task: "classes", Outputs: r.classes, Smoothed: r.heldOutAccuracy(clean.SmoothedTop)}
	if slices.Min(source[:r.classes]) != slices.Max(source[:r.classes]) {
		main.Model = "the classes' models"
	}
	if !slices.ContainsFunc(source[:r.classes], r.isRecorded) {
		main.Noiseless = r.heldOutAccuracy(clean.NoiselessTop)
	}
	all := []results.Accuracy{main}
	for _, concepts := range r.conceptsByModel() {
		all = append(all, results.Accuracy{Model: r.modelName(source[concepts[0]]), Task: "concepts", Outputs: len(concepts)})
	}
	return all
}

// conceptsByModel lists the concepts' leaves of each model that has some.
func (r *run) conceptsByModel() [][]int {
	concepts, source := make([][]int, len(r.Run.Experiment.Models)), r.Run.Heads.Source()
	for leaf := r.classes; leaf < r.width; leaf++ {
		concepts[source[leaf]] = append(concepts[source[leaf]], leaf)
	}
	return slices.DeleteFunc(concepts, func(own []int) bool { return own == nil })
}

// addConcepts leaves out the concepts that no class implies, whose truth is unknown.
func (r *run) addConcepts(found *results.Diagnostics) {
	implied, source, clean := r.Run.ConceptsOfClasses(), r.Run.Heads.Source(), r.Observed[0]
	answers, noiseless := r.answers(), r.clean(clean.Noiseless)
	for i, concepts := range r.conceptsByModel() {
		model := &found.Models[1+i]
		rightAnswers, rightNoiseless, asked := 0, 0, 0
		for _, leaf := range concepts {
			if implied[leaf] == nil {
				continue
			}
			c := countAnswers(answers, leaf, implied[leaf])
			found.Concepts = append(found.Concepts, results.Concept{
				Name: r.Run.Knowledge.Concepts[leaf-r.classes], Model: model.Model, Images: c.present,
				Recall: share(c.found, c.present), Precision: share(c.found, c.claimed),
			})
			rightAnswers, asked = rightAnswers+c.right, asked+len(answers.rows)
			rightNoiseless += countAnswers(noiseless, leaf, implied[leaf]).right
		}
		if clean.Smoothed != nil {
			model.Smoothed = share(rightAnswers, asked)
		}
		if !r.isRecorded(source[concepts[0]]) {
			model.Noiseless = share(rightNoiseless, asked)
		}
	}
}

// answerCounts are the images that have a concept, those that the model says
// have it, those of both kinds, and those on which the model is right.
type answerCounts struct{ present, claimed, found, right int }

func countAnswers(leaves images, leaf int, classHasIt []bool) (c answerCounts) {
	count := func(total *int, holds bool) {
		if holds {
			*total++
		}
	}
	for i, row := range leaves.rows {
		present, claimed := classHasIt[leaves.labels[i]], row[leaf] > 0.5
		count(&c.present, present)
		count(&c.claimed, claimed)
		count(&c.found, present && claimed)
		count(&c.right, present == claimed)
	}
	return c
}

func (r *run) attackedAccuracies() []results.AttackedAccuracy {
	var all []results.AttackedAccuracy
	for _, observed := range r.Observed[1:] {
		accuracy := results.AttackedAccuracy{
			Objective: observed.Attack.Objective.String(), Radius: observed.Attack.Radius, Images: len(observed.Images),
			Noiseless: r.topAccuracy(observed.NoiselessTop, observed.Images), Smoothed: r.topAccuracy(observed.SmoothedTop, observed.Images),
		}
		if r.Run.Replays() {
			accuracy.Noiseless = nil
		}
		for _, m := range r.Run.Methods {
			if r.Run.AttackedImages(m, accuracy.Radius) == observed.ImageSet {
				accuracy.Methods = append(accuracy.Methods, m.Name)
			}
		}
		all = append(all, accuracy)
	}
	return all
}

// heldOutAccuracy takes the top classes of all the run's images.
func (r *run) heldOutAccuracy(tops []int) *float64 {
	if tops == nil {
		return nil
	}
	picked := make([]int, len(r.heldOut))
	for i, index := range r.heldOut {
		picked[i] = tops[index]
	}
	return r.topAccuracy(picked, r.heldOut)
}

// topAccuracy takes the top classes of the images with these indices, or none.
func (r *run) topAccuracy(tops, indices []int) *float64 {
	right := 0
	for i, top := range tops {
		if top == r.Run.Images.Labels[indices[i]] {
			right++
		}
	}
	return share(right, len(tops))
}

// certifiedAccuracy takes Cohen's radii, with a negative one where the answer is wrong or withheld.
func certifiedAccuracy(radii []float64, sigma float64) *results.CertifiedAccuracy {
	const stepsInSigma = 16
	radii = slices.Sorted(slices.Values(radii))
	if len(radii) == 0 || radii[len(radii)-1] < 0 || !(sigma > 0) {
		return nil
	}
	curve := &results.CertifiedAccuracy{Step: sigma / stepsInSigma}
	for below := 0; below < len(radii); {
		below, _ = slices.BinarySearch(radii, float64(len(curve.Accuracies))*curve.Step)
		curve.Accuracies = append(curve.Accuracies, *share(len(radii)-below, len(radii)))
	}
	return curve
}

func share(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}
