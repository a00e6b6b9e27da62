package worker

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/sirupsen/logrus"

	"colep/internal/certificate"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/scale"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// Draft says what the clean images need, before any has been read. Until Needs returns,
// a block that Await has passed may be filled from it, but must not be stored.
func (w *Inputs) Draft() (*needs.Run, error) {
	manifest, err := w.outline()
	if err != nil {
		return nil, err
	}
	return needs.Draft(manifest)
}

// outline is the manifest as far as it is known without reading images.
// Its fingerprints fill in as they are read.
func (w *Inputs) outline() (*folder.Manifest, error) {
	exp, shape := w.Experiment, w.Models.Image
	if err := exp.Require(experiment.NeedSplit); err != nil {
		return nil, err
	}
	if err := w.checkRunners(); err != nil {
		return nil, err
	}
	if w.survey == nil {
		w.survey = w.Surveys.of(w)
	}
	return &folder.Manifest{
		Format: cmp.Or(w.stored, &folder.Manifest{Format: folder.RunFormat}).Format, Experiment: exp, Engine: w.engine, Models: w.Models.Records(),
		Images: folder.Images{
			Height: shape.H, Width: shape.W, Channels: shape.C, Entry: w.sets[0].Entry(), AllFormats: w.stored == nil || w.stored.Images.AllFormats,
			OwnCalibration: w.Len() - w.sets[0].Len(), Labels: w.Labels(w.Indices()), Fingerprints: w.survey.fingerprints,
		},
	}, nil
}

// Needs reads every image once, to identify it, and refuses an experiment that
// could not end in a valid certificate. Call it once.
func (w *Inputs) Needs(ctx context.Context) (*needs.Run, error) {
	manifest, err := w.outline()
	if err != nil {
		return nil, err
	}
	exp, images := w.Experiment, &manifest.Images
	if err := w.identify(ctx, images); err != nil {
		return nil, err
	}
	images.Entry = w.entryToStore()
	if err := w.measureAttacked(ctx, images); err != nil {
		return nil, err
	}
	groups, err := dataset.Groups(exp, w.sets...)
	if err != nil {
		return nil, err
	}
	images.Groups, images.Warnings = numbered(groups), dataset.Doubts(exp, w.sets...)
	for _, doubt := range images.Warnings {
		logrus.Warn(doubt)
	}
	if err := split.Check(manifest); err != nil {
		return nil, err
	}
	manifest.Images.KeepAttacked = exp.Attack != nil && exp.Smoothing.KeepDraws > 0
	run, err := needs.New(manifest)
	if err != nil {
		return nil, err
	}
	return run, w.checkReplays(run)
}

func (w *Inputs) checkRunners() error {
	exp := w.Experiment
	methods, err := certificate.Resolve(exp)
	if err != nil {
		return err
	}
	if methods.NeedsNoise() {
		if err := exp.Require(experiment.NeedSmoothing); err != nil {
			return err
		}
	}
	if err := w.checkAttackable(); err != nil {
		return err
	}
	if slices.ContainsFunc(methods.Methods, certificate.Method.ReadsWeights) {
		if err := w.Models.RequireBoundable(); err != nil {
			return err
		}
	}
	return w.Models.CheckRecordings(w.Len(), exp.Smoothing.Draws)
}

func (w *Inputs) identify(ctx context.Context, images *folder.Images) error {
	if err := w.survey.take(ctx, w); err != nil {
		return w.Explain(ctx, err)
	}
	trainedOn := map[uint64]bool{}
	for _, model := range w.Models.Models {
		for _, fingerprint := range model.TrainedOn {
			trainedOn[fingerprint] = true
		}
	}
	for index, otherWay := range w.survey.otherWay {
		set, at := w.locate(index)
		if err := w.survey.measures[index].CheckNoise(w.Experiment.Smoothing.Sigma); err != nil && set.HasPixels() {
			return badinput.Position{File: set.Entry().Path}.Errorf("image %d: %w", at, err)
		}
		if images.Names = append(images.Names, set.Name(at)); trainedOn[images.Fingerprints[index]] || trainedOn[otherWay] {
			images.TrainedOn = append(images.TrainedOn, index)
		}
	}
	if w.sets[0].HasPixels() {
		images.Scale = scale.Summarise(w.survey.measures)
	}
	images.SHA256 = images.Digest()
	return nil
}

// measureAttacked finds how far each of attack.images lies from its original.
func (w *Inputs) measureAttacked(ctx context.Context, images *folder.Images) error {
	if w.attacked == nil {
		return nil
	}
	given, pixels := &folder.AttackedImages{}, make([]float32, images.Shape().Size())
	for row := range w.attacked.Len() {
		originals, err := w.Read([]int{w.attacked.Index(row)})
		if err = cmp.Or(err, w.attacked.Read(row, pixels), context.Cause(ctx)); err != nil {
			return err
		}
		squared := 0.0
		for i, original := range originals[0].Pixels {
			change := float64(pixels[i]) - float64(original)
			squared += change * change
		}
		given.Indices, given.Distances = append(given.Indices, w.attacked.Index(row)), append(given.Distances, math.Sqrt(squared))
		given.Fingerprints = append(given.Fingerprints, dataset.Fingerprint(pixels))
	}
	images.Attacked = given
	return nil
}

// numbered replaces names by their order of first appearance.
func numbered(names []string) (numbers []int) {
	seen := map[string]int{}
	for _, name := range names {
		if _, known := seen[name]; !known {
			seen[name] = len(seen)
		}
		numbers = append(numbers, seen[name])
	}
	return numbers
}
