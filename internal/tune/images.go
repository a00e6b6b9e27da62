package tune

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

// maxLogits bounds the tuning images' logits, which are held in memory.
const maxLogits = 1 << 28

// tuningImages are an experiment's tuning split, with its models on a device.
type tuningImages struct {
	work    *worker.Inputs
	run     *needs.Run
	sampler device.Sampler
	indices []int
	// recorder is nil unless the recordings are made on demand.
	recorder Recorder
}

func openImages(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice) (_ *tuningImages, err error) {
	if exp.Split.Tuning == 0 {
		return nil, exp.At("split").Errorf("tuning, and choosing σ, need images of their own: set split.tuning, to a few hundred")
	}
	t := &tuningImages{}
	if t.work, err = worker.Open(exp, choice); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if t.run, err = t.work.Needs(ctx); err != nil {
		return nil, err
	}
	// A run refuses settings that were tuned on a copy of one of its own images.
	parts := t.run.Split(0)
	copies := split.Matching(t.run.Manifest, parts.Tuning, split.Fingerprints(t.run.Manifest, parts.HeldOut()))
	t.indices = slices.DeleteFunc(parts.Tuning, func(index int) bool { _, copied := slices.BinarySearch(copies, index); return copied })
	if len(t.indices) == 0 {
		return nil, exp.At("split.tuning").Errorf("every tuning image is an exact copy of a calibration or test image; name the copies in split.groups, or leave them out")
	} else if len(copies) > 0 {
		logrus.Infof("%d tuning images are left out, being exact copies of calibration or test images", len(copies))
	}
	t.sampler, err = t.work.Sampler()
	return t, err
}

func (t *tuningImages) close() {
	if t.sampler != nil {
		_ = t.sampler.Close()
	}
	t.work.Close()
}

// problem is that of a method under some noise, without its logits.
func (t *tuningImages) problem(setup *certificate.Setup, m certificate.Method, radius float64, draws int) Problem {
	exp := t.run.Experiment
	problem := Problem{
		Labels: t.work.Labels(t.indices), Draws: min(draws, exp.Smoothing.Draws), Heads: setup.Heads.List, Knowledge: setup.Knowledge, Seed: exp.Seed,
		Method: m, Alpha: exp.Conformal.Alpha[0],
		Settings: certificate.Settings{Conformal: exp.Conformal, Draws: exp.Smoothing.Draws, Sigma: setup.Sigma(m), Radius: radius},
	}
	if !m.Noisy() {
		problem.Draws = 1
	}
	if groups := t.run.Images.Groups; groups != nil {
		for _, index := range t.indices {
			problem.Groups = append(problem.Groups, groups[index])
		}
	}
	return problem
}

// sample gives a problem its logits.
func (t *tuningImages) sample(ctx context.Context, setup *certificate.Setup, problem *Problem) error {
	if most := t.mostDraws(); problem.Draws > most {
		return badinput.Errorf("at most %d draws of these %d images fit in memory", most, len(t.indices))
	}
	var noise device.Noise
	if problem.Method.Noisy() {
		noise = setup.NewNoise(problem.Seed, certificate.CleanNoise)
	}
	meter := progress.Start("sampling", "draws", int64(len(t.indices)*problem.Draws))
	defer meter.Stop()
	row := uint32(0)
	for part := range slices.Chunk(t.indices, folder.BlockSize) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		images, err := t.work.Read(part)
		if err != nil {
			return err
		}
		if t.recorder != nil { // its recordings hold no other images
			for i := range images {
				images[i].Index, row = row, row+1
			}
		}
		logits, err := t.sampler.Logits(noise, images, device.Draws{To: problem.Draws})
		if err != nil {
			return err
		}
		problem.Logits = append(problem.Logits, logits...)
		meter.Add(len(part) * problem.Draws)
	}
	return nil
}

func (t *tuningImages) mostDraws() int { return maxLogits / len(t.indices) / t.run.Heads.Columns }

// record is the experiment's tuned_on, with these images added.
func (t *tuningImages) record() (string, error) {
	return dataset.JoinFingerprints(t.run.Experiment.TunedOn, dataset.EncodeFingerprints(split.Fingerprints(t.run.Manifest, t.indices)))
}
