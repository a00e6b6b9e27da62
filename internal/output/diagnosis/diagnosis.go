// Package diagnosis explains a run's results: how good each model is, which
// rules the data contradicts, and what the knowledge adds. It reads the stored
// answers on the calibration and test images, and nothing is fitted on its figures.
// Without knowledge it needs only each image's top class.
package diagnosis

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"colep/internal/certificate"
	"colep/internal/input/experiment"
	"colep/internal/results"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// Diagnose adds diagnostics and advice to the results of a calibrated run, on up to so many threads.
func Diagnose(ctx context.Context, outcome *evaluate.Outcome, threads int) (err error) {
	if outcome.Results.Diagnostics, err = measure(ctx, outcome, threads); err == nil {
		outcome.Results.Advice = advise(outcome.Run, outcome.Results.Diagnostics)
	}
	return err
}

func measure(ctx context.Context, outcome *evaluate.Outcome, threads int) (*results.Diagnostics, error) {
	r := &run{Outcome: outcome, stopped: func() error { return context.Cause(ctx) }, threads: max(1, threads), classes: outcome.Run.Heads.Classes, width: outcome.Run.Heads.Leaves}
	r.heldOut = slices.Sorted(slices.Values(slices.Concat(outcome.Split.Calibration, outcome.Split.Test)))
	found := &results.Diagnostics{
		Setting: setting(outcome.Run), Images: len(r.heldOut),
		Models: r.accuracies(), Attacks: r.attackedAccuracies(), CertifiedAccuracy: certifiedAccuracy(outcome.CertifiedRadii(), outcome.Run.Experiment.Smoothing.Sigma),
		Notes: []string{},
	}
	knowledge := outcome.Run.Knowledge
	if len(knowledge.Circuits) == 0 {
		found.Notes = append(found.Notes, "the experiment has no knowledge")
		return found, nil
	}
	r.addComparisons(found)
	r.addConcepts(found)
	found.Rules = checkRules(knowledge, r.answers())
	if r.contradictsChains() {
		found.Notes = append(found.Notes, "the closed world contradicts a chain of these rules, since knowledge.follow_chains is off, as it is in folders made before that key")
	}
	if r.Observed[0].Smoothed == nil {
		found.Notes = append(found.Notes, "nothing is smoothed, and Theorems 4 and 5 and the paper's Figure 5 are about smoothed probabilities")
		return found, nil
	}

	// Rules that only joint reasoning can take are no fault of the run.
	mixture, err := r.Run.Circuit(certificate.Mixture)
	if err == nil {
		_, err = r.Run.Intervals(certificate.Mixture, certificate.Colep(r.Run.Methods).Bounds)
	}
	if err != nil {
		found.Notes = append(found.Notes, "these rules are too entangled for the mixture, which Theorems 4 and 5 and Figure 5 are about")
		return found, nil
	}
	if found.Theorems, err = r.theorems(mixture); err != nil {
		return nil, err
	}
	return found, r.addGains(found)
}

type run struct {
	*evaluate.Outcome
	stopped        func() error
	threads        int
	classes, width int
	heldOut        []int // the calibration and test images, which are the same in every split
}

func (r *run) addComparisons(found *results.Diagnostics) {
	found.Comparisons = r.Comparisons
	if len(r.Comparisons) < (len(r.Run.Compared())-1)*len(r.Run.Radii())*len(r.Run.Experiment.Conformal.Alpha) {
		found.Notes = append(found.Notes, "some effects of the rules on set size were not measured, since the folder was sampled without their scores")
	}
}

// contradictsChains reports whether following chains would change joint reasoning, in a run that does not.
func (r *run) contradictsChains() bool {
	following := certificate.Circuits{Knowledge: r.Run.Knowledge}
	following.Knowledge.IgnoreChains = false
	return r.Run.Knowledge.IgnoreChains && following.ChainsChangeScores(certificate.Joint)
}

// images are some labelled rows of values.
type images struct {
	rows   [][]float64
	labels []int
}

// clean picks the calibration and test images from values of the clean image set.
func (r *run) clean(values []float64) images { return r.pick(values, r.heldOut) }

func (r *run) pick(values []float64, indices []int) images {
	var picked images
	width := len(values) / len(r.Run.Images.Labels)
	for _, index := range indices {
		picked.rows, picked.labels = append(picked.rows, values[index*width:][:width]), append(picked.labels, r.Run.Images.Labels[index])
	}
	return picked
}

// answers are the leaves' means or, if nothing is smoothed, the leaves without noise.
func (r *run) answers() images {
	if r.Observed[0].Smoothed == nil {
		return r.clean(r.Observed[0].Noiseless)
	}
	return r.clean(r.Observed[0].Smoothed)
}

// attacked picks the test images from values of an attack's image set. Another tool may have attacked more.
func (r *run) attacked(set *needs.ImageSet, values []float64) (picked images) {
	width := len(values) / len(set.Images)
	for position, index := range set.Images {
		if r.Splits.Tests(0, index) {
			picked.rows, picked.labels = append(picked.rows, values[position*width:][:width]), append(picked.labels, r.Run.Images.Labels[index])
		}
	}
	return picked
}

// partImages bounds the memory that a pass through a circuit takes.
const partImages = 256

// eachPart visits the images [from, to) of so many, in parallel.
func (r *run) eachPart(count int, visit func(from, to int) error) error {
	var group errgroup.Group
	group.SetLimit(r.threads)
	for from := 0; from < count; from += partImages {
		group.Go(func() error {
			if err := r.stopped(); err != nil {
				return err
			}
			return visit(from, min(count, from+partImages))
		})
	}
	return group.Wait()
}

// inParts maps [image][leaf] values to [image][class] values.
func (r *run) inParts(reason func([]float64) ([]float64, error), leaves []float64) ([]float64, error) {
	scores := make([]float64, len(leaves)/r.width*r.classes)
	return scores, r.eachPart(len(leaves)/r.width, func(from, to int) error {
		part, err := reason(leaves[from*r.width : to*r.width])
		copy(scores[from*r.classes:], part)
		return err
	})
}

func setting(run *needs.Run) results.Setting {
	exp := run.Experiment
	short := func(values ...any) string { return folder.Digest(values...)[:8] }
	leaves := run.Depends(needs.Statistic{Kind: needs.LeafIntervals})
	scores := run.Depends(needs.Statistic{Kind: needs.ScoreMoments, Score: certificate.Score{Reasoning: certificate.Joint}})
	other := []any{exp.Split.Tuning, exp.Split.Shuffle, fmt.Sprint(exp.Conformal.ClassAlpha), exp.Conformal.RAPS}
	if exp.Split.Groups != "" {
		other = append(other, run.Images.Groups)
	}
	values := run.Images.Shape().Size()
	if run.Images.Entry.LabelsOnly() {
		values = 0
	}
	return results.Setting{
		DataFormat: run.Images.Entry.Format, Attack: describeAttack(exp.Attack), Replayed: run.Replays(), ClassAlpha: exp.Conformal.ClassAlpha,
		TuningImages: exp.Split.Tuning, InputValues: values,
		Data: short(run.Images.SHA256), Models: short(leaves), Knowledge: short(scores["knowledge"]),
		Other: short(other...),
	}
}

func describeAttack(attack *experiment.Attack) string {
	if attack == nil {
		return ""
	}
	if attack.Images != "" {
		return "images made by another tool"
	}
	text := fmt.Sprintf("PGD, %d steps of %d draws", attack.Steps, attack.Draws)
	if attack.Objective == "paper" {
		text += ", the paper's objective"
	}
	if attack.Limit > 0 {
		text += fmt.Sprintf(", on up to %d images", attack.Limit)
	}
	return text
}
