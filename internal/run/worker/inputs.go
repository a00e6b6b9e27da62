package worker

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// Inputs are the images, models and devices that an experiment names, opened and
// checked against each other.
type Inputs struct {
	Experiment *experiment.Experiment
	Models     *ensemble.Ensemble
	Devices    hardware.Devices
	Threads    int
	// Surveys may be replaced, before Draft and Needs, by those of other runs. Close leaves those open.
	Surveys *Surveys

	engine     device.Engine
	stored     *folder.Manifest  // nil for a new run
	sets       []*dataset.Set    // data, then a calibration entry of its own
	attacked   *dataset.Attacked // attack.images
	survey     *survey           // nil before Draft and Needs
	ownSurveys Surveys
}

// Open opens the images, the models and the chosen devices, for a new run.
func Open(exp *experiment.Experiment, choice hardware.Choice) (*Inputs, error) {
	return Continue(exp, choice, nil)
}

// Continue is Open for a folder that may hold a run already. That run goes on with
// the engine and the reading of images that it began with.
func Continue(exp *experiment.Experiment, choice hardware.Choice, stored *folder.Manifest) (*Inputs, error) {
	w := &Inputs{Experiment: exp, Threads: choice.CPUThreads(), stored: stored}
	if stored != nil {
		choice.Recorded = stored.Engine
	}
	if err := w.open(choice); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Describe says what a run needs, for an engine that this machine need not have. It reads
// the images and the models, and runs no network.
func Describe(ctx context.Context, exp *experiment.Experiment, engine device.Engine, threads int, stored *folder.Manifest) (*needs.Run, error) {
	w := &Inputs{Experiment: exp, Threads: threads, engine: engine, stored: stored}
	defer w.Close()
	if err := w.openInputs(); err != nil {
		return nil, err
	}
	return w.Needs(ctx)
}

func (w *Inputs) open(choice hardware.Choice) error {
	err := w.openInputs()
	if err != nil {
		return err
	}
	w.Models.LogRunners()
	choice.Precision, choice.Kernels = w.Experiment.Precision, w.Experiment.Kernels
	if w.Devices, err = hardware.Open(choice); err != nil {
		return err
	}
	w.engine = w.Devices[0].Engine()
	logrus.Infof("running on %s", w.Devices)
	return nil
}

func (w *Inputs) openInputs() error {
	w.Surveys = &w.ownSurveys
	w.Experiment = certificate.WithDefaults(w.Experiment, cmp.Or(w.stored, &folder.Manifest{}).Experiment)
	exp := w.Experiment
	if err := exp.Require(experiment.NeedData, experiment.NeedModels); err != nil {
		return err
	}
	for _, entry := range []*experiment.Data{exp.Data, exp.Split.Calibration.Data} {
		if entry == nil {
			continue
		}
		set, err := w.reading(entry).Open(entry, exp.Classes)
		if err != nil {
			return err
		}
		if w.sets = append(w.sets, set); set.Shape() != w.sets[0].Shape() {
			return entry.At.Errorf("the calibration images have shape %v, and those of data %v", set.Shape(), w.sets[0].Shape())
		}
		for _, warning := range set.Warnings() {
			logrus.Warn(warning)
		}
	}
	var err error
	if exp.Attack != nil && exp.Attack.Images != "" {
		if w.attacked, err = dataset.OpenAttacked(exp.Attack.Images, w.sets[0]); err != nil {
			return exp.At("attack.images").Errorf("%w", err)
		}
	}
	w.Models, err = ensemble.Load(exp, w.sets[0].Shape(), w.Threads, cmp.Or(w.stored, &folder.Manifest{}).Models...)
	if err != nil {
		return err
	}
	return w.Models.LoadAttacks(exp.Attack != nil)
}

// Close releases all that Open opened.
func (w *Inputs) Close() {
	w.Devices.Close()
	w.ownSurveys.Close()
	if w.Models != nil {
		w.Models.Close()
	}
	if w.attacked != nil {
		_ = w.attacked.Close()
	}
	for _, set := range w.sets {
		_ = set.Close()
	}
}

// Len is the number of images.
func (w *Inputs) Len() int {
	count := 0
	for _, set := range w.sets {
		count += set.Len()
	}
	return count
}

func (w *Inputs) locate(index int) (*dataset.Set, int) {
	if first := w.sets[0]; index >= first.Len() {
		return w.sets[1], index - first.Len()
	}
	return w.sets[0], index
}

// Labels are the classes of some images.
func (w *Inputs) Labels(indices []int) []int {
	labels := make([]int, len(indices))
	for i, index := range indices {
		set, at := w.locate(index)
		labels[i] = set.Label(at)
	}
	return labels
}

// Read decodes some images, in parallel.
func (w *Inputs) Read(indices []int) ([]device.Image, error) {
	size := w.sets[0].Shape().Size()
	images, all := make([]device.Image, len(indices)), make([]float32, len(indices)*size)
	return images, w.inParallel(context.Background(), len(indices), func(_, i int) error {
		index, pixels := indices[i], all[i*size:][:size:size]
		set, at := w.locate(index)
		if err := set.Read(at, pixels); err != nil {
			return err
		}
		if w.survey != nil && dataset.Checksum(pixels) != w.survey.checksums[index] {
			return fmt.Errorf("image %d (%s) changed on disk during the run", index, set.Name(at))
		}
		images[i] = device.Image{Index: uint32(index), Pixels: pixels, Uniform: split.Uniform(w.Experiment.Seed, index)}
		return nil
	})
}

// inParallel shares so many items among the threads, until one fails or ctx ends.
func (w *Inputs) inParallel(ctx context.Context, items int, do func(thread, item int) error) error {
	var taken atomic.Int64
	group, stopped := errgroup.WithContext(ctx)
	for thread := range min(items, max(1, w.Threads)) {
		group.Go(func() error {
			for item := int(taken.Add(1) - 1); item < items && stopped.Err() == nil; item = int(taken.Add(1) - 1) {
				if err := do(thread, item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// Indices lists all the images.
func (w *Inputs) Indices() []int {
	indices := make([]int, w.Len())
	for i := range indices {
		indices[i] = i
	}
	return indices
}

// Explain turns a failure to read one image into an error that names all such images.
func (w *Inputs) Explain(ctx context.Context, err error) error {
	return dataset.Explain(ctx, err, w.sets...)
}

// Task reads what filling one block takes. The block must hold nothing stale.
func (w *Inputs) Task(run *needs.Run, at needs.Block, block *folder.Block) (task Task, err error) {
	set, indices := at.Set, at.Set.BlockImages(at.Index)
	task = Task{
		Statistics: set.ToFill(block), Block: block, Noise: run.Noise(set), Attack: set.Attack, Labels: w.Labels(indices),
		Depends: func(needed needs.Statistic) map[string]string { return set.Depends(needed, at.Index) },
	}
	if set.Attack != nil && run.Replays() {
		task.Attack, task.Replayed = nil, set.Name
	}
	if task.Images, err = w.Read(indices); err != nil || task.Attack == nil || !task.Attack.Given() {
		return task, err
	}
	task.Attack = nil
	for i, image := range task.Images {
		row := at.Index*folder.BlockSize + i
		if err := w.attacked.Read(row, image.Pixels); err != nil {
			return task, err
		}
		if dataset.Fingerprint(image.Pixels) != run.Images.Attacked.Fingerprints[row] {
			return task, fmt.Errorf("attacked image %d changed on disk during the run", row)
		}
	}
	return task, nil
}
