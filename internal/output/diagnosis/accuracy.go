package diagnosis

import (
	"cmp"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/output/results"
)

// accuracies judges the classes together, whichever models give them, and then
// each model's concepts.
func (r *run) accuracies() []results.Accuracy {
	models, source := r.Run.Experiment.Models, r.Run.Heads.Source()
	name := func(model int) string { return filepath.Base(cmp.Or(models[model].File, models[model].Recorded)) }
	noiseless, smoothed := r.clean(r.Observed[0].Noiseless), r.clean(r.Observed[0].Smoothed)

	main := results.Accuracy{Model: name(source[0]), Task: "classes", Outputs: r.classes, Smoothed: r.topClassAccuracy(smoothed)}
	if slices.Min(source[:r.classes]) != slices.Max(source[:r.classes]) {
		main.Model = "the classes' models"
	}
	if !slices.ContainsFunc(source[:r.classes], func(model int) bool { return models[model].Recorded != "" }) {
		main.Noiseless = r.topClassAccuracy(noiseless)
	}
	all := []results.Accuracy{main}

	concepts := make([][]int, len(models))
	for leaf := r.classes; leaf < r.width; leaf++ {
		concepts[source[leaf]] = append(concepts[source[leaf]], leaf)
	}
	implied := r.Run.ConceptsOfClasses()
	for model, own := range concepts {
		if len(own) == 0 {
			continue
		}
		accuracy := results.Accuracy{Model: name(model), Task: "concepts", Outputs: len(own), Smoothed: conceptAccuracy(smoothed, own, implied)}
		if models[model].Recorded == "" {
			accuracy.Noiseless = conceptAccuracy(noiseless, own, implied)
		}
		all = append(all, accuracy)
	}
	return all
}

func (r *run) attackedAccuracies() []results.AttackedAccuracy {
	var all []results.AttackedAccuracy
	for _, observed := range r.Observed[1:] {
		accuracy := results.AttackedAccuracy{
			Objective: observed.Attack.Objective.String(), Radius: observed.Attack.Radius, Images: len(observed.Images),
			Noiseless: r.topClassAccuracy(r.attacked(observed.ImageSet, observed.Noiseless)),
		}
		if observed.Smoothed != nil {
			accuracy.Smoothed = r.topClassAccuracy(r.attacked(observed.ImageSet, observed.Smoothed))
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

func (r *run) topClassAccuracy(leaves images) *float64 {
	right := 0
	for i, row := range leaves.rows {
		if floats.MaxIdx(row[:r.classes]) == leaves.labels[i] {
			right++
		}
	}
	return share(right, len(leaves.rows))
}

// conceptAccuracy leaves out the concepts that no class implies, whose truth is unknown.
func conceptAccuracy(leaves images, concepts []int, implied map[int][]bool) *float64 {
	right, total := 0, 0
	for _, leaf := range concepts {
		truth := implied[leaf]
		if truth == nil {
			continue
		}
		total += len(leaves.rows)
		for i, row := range leaves.rows {
			if row[leaf] > 0.5 == truth[leaves.labels[i]] {
				right++
			}
		}
	}
	return share(right, total)
}

func share(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}
