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
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// Needs reads every image once, to identify it, and refuses an experiment that
// could not end in a valid certificate.
func (w *Inputs) Needs(ctx context.Context) (*needs.Run, error) {
	exp, shape := w.Experiment, w.Models.Image
	if err := exp.Require(experiment.NeedSplit); err != nil {
		return nil, err
	}
	if err := w.checkRunners(); err != nil {
		return nil, err
	}
	images := folder.Images{
		Height: shape.H, Width: shape.W, Channels: shape.C, AllFormats: w.stored == nil || w.stored.Images.AllFormats,
		OwnCalibration: w.Len() - w.sets[0].Len(), Labels: w.Labels(w.Indices()),
	}
	if err := w.identify(ctx, &images); err != nil {
		return nil, err
	}
	images.Entry = w.entryToStore()
	if err := w.measureAttacked(ctx, &images); err != nil {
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
	manifest := &folder.Manifest{
		Format: folder.Format, Experiment: exp, Engine: w.engine, Models: w.Models.Records(), Images: images,
	}
	if err := split.Check(manifest); err != nil {
		return nil, err
	}
	return needs.New(manifest)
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
	if w.attacked != nil {
		if i := slices.IndexFunc(exp.Models, func(m experiment.Model) bool { return m.Recorded != "" }); i >= 0 {
			return exp.Models[i].At.Errorf("attack.images must pass through the networks, and this one is only a recording")
		}
	} else if exp.Attack != nil {
		if err := w.Models.RequireNative("an attack"); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(methods.Methods, certificate.Method.ReadsWeights) {
		if err := w.Models.RequireBoundable(); err != nil {
			return err
		}
	}
	return w.Models.CheckRecordings(w.Len(), exp.Smoothing.Draws)
}

func (w *Inputs) identify(ctx context.Context, images *folder.Images) error {
	for _, set := range w.sets {
		if w.Devices != nil { // sampling will read them again
			set.KeepPrepared()
		}
	}
	measures, fingerprints, trained, err := w.survey(ctx)
	if err != nil {
		return w.Explain(ctx, err)
	}
	for index := range fingerprints {
		set, at := w.locate(index)
		if err := measures[index].CheckNoise(w.Experiment.Smoothing.Sigma); err != nil && set.HasPixels() {
			return badinput.Position{File: set.Entry().Path}.Errorf("image %d: %w", at, err)
		}
		if images.Names = append(images.Names, set.Name(at)); trained[index] {
			images.TrainedOn = append(images.TrainedOn, index)
		}
	}
	if w.sets[0].HasPixels() {
		images.Scale = scale.Summarise(measures)
	}
	images.Fingerprints = fingerprints
	images.SHA256 = images.Digest()
	return nil
}

// survey measures and fingerprints every image, on all the threads, and marks those that a model was trained on.
func (w *Inputs) survey(ctx context.Context) ([]scale.Measures, []uint64, []bool, error) {
	measures, fingerprints, trained := make([]scale.Measures, w.Len()), make([]uint64, w.Len()), make([]bool, w.Len())
	trainedOn := map[uint64]bool{}
	for _, model := range w.Models.Models {
		for _, fingerprint := range model.TrainedOn {
			trainedOn[fingerprint] = true
		}
	}
	meter := progress.Start("reading", "images", int64(w.Len()))
	defer meter.Stop()
	checksums, buffers := make([]uint64, w.Len()), make([][]float32, max(1, w.Threads))
	err := w.inParallel(ctx, w.Len(), func(thread, index int) error {
		set, at := w.locate(index)
		if buffers[thread] == nil {
			buffers[thread] = make([]float32, set.Shape().Size())
		}
		pixels := buffers[thread]
		if err := set.Read(at, pixels); err != nil {
			return err
		}
		measures[index], fingerprints[index], checksums[index] = scale.Measure(pixels), dataset.Fingerprint(pixels), dataset.Checksum(pixels)
		trained[index] = trainedOn[fingerprints[index]] || len(trainedOn) > 0 && set.ReadOtherWay(at, pixels) && trainedOn[dataset.Fingerprint(pixels)]
		meter.Add(1)
		return nil
	})
	if err == nil {
		w.checksums = checksums
	}
	return measures, fingerprints, trained, err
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
