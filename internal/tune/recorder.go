package tune

import (
	"context"

	"colep/internal/certificate"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// Recorder runs models that colep cannot. It replaces the experiment's recordings with
// ones of just these images, in this order. Its noise must not be that of the run.
type Recorder func(sigma float64, images []int, draws int) error

// openStandIns is openImages for recordings that have yet to be made.
func openStandIns(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, recorder Recorder) (*tuningImages, error) {
	t, err := openImages(ctx, worker.ForStandIns(exp), choice)
	if err != nil {
		return nil, err
	}
	t.recorder, t.run.Experiment = recorder, certificate.WithDefaults(exp, nil)
	if t.run, err = needs.New(t.run.Manifest); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// rerecord has the recordings made for a problem, and opens them as a run would.
// Only they can show whether a head gives probabilities.
func (t *tuningImages) rerecord(sigma float64, problem *Problem) error {
	if err := t.recorder(sigma, t.indices, problem.Draws); err != nil {
		return err
	}
	models, err := ensemble.Load(t.run.Experiment, t.work.Models.Image, t.work.Threads)
	if err != nil {
		return err
	}
	_ = t.sampler.Close()
	t.work.Models.Close()
	t.work.Models, problem.Heads = models, models.Heads.List
	if t.sampler, err = t.work.Sampler(); err != nil {
		return err
	}
	return models.CheckRecordings(len(t.indices), problem.Draws)
}
