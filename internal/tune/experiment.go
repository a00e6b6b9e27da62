package tune

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

// maxLogits bounds the tuning images' logits, which are held in memory.
const maxLogits = 1 << 28

// Options say what to tune for. Zero values take the experiment's preferred
// method among those that reason, jointly if any does, and its largest radius.
type Options struct {
	hardware.Choice
	Method       string
	Radius       float64
	Draws, Steps int
	TieWeights   bool
}

// Tune writes the tuned experiment as YAML. It records the tuning images in the
// same file, so that the settings cannot be used without that record.
func Tune(ctx context.Context, exp *experiment.Experiment, options Options, w io.Writer) error {
	if exp.Split.Tuning == 0 {
		return exp.At("split").Errorf("tuning needs images of its own: set split.tuning, to a few hundred")
	}
	if len(exp.Members) > 0 {
		logrus.Warn("the sweep is left out: choose one of its settings with --set")
	}
	work, err := worker.Open(exp, options.Choice)
	if err != nil {
		return err
	}
	defer work.Close()
	run, err := work.Needs(ctx)
	if err != nil {
		return err
	}
	exp = run.Experiment // which has its draws
	m, err := choose(run, options.Method)
	if err != nil {
		return err
	}
	radius := options.Radius
	if radius == 0 {
		radius = slices.Max(run.Radii())
	}
	parts := run.Split(0)
	// A run refuses settings that were tuned on a copy of one of its own images.
	copies := split.Matching(run.Manifest, parts.Tuning, split.Fingerprints(run.Manifest, parts.HeldOut()))
	images := slices.DeleteFunc(parts.Tuning, func(index int) bool { _, copied := slices.BinarySearch(copies, index); return copied })
	if len(images) == 0 {
		return exp.At("split.tuning").Errorf("every tuning image is an exact copy of a calibration or test image; name the copies in split.groups, or leave them out")
	} else if len(copies) > 0 {
		logrus.Infof("%d tuning images are left out, being exact copies of calibration or test images", len(copies))
	}
	problem := Problem{
		Labels: work.Labels(images), Draws: min(options.Draws, exp.Smoothing.Draws), Heads: run.Heads.List,
		Knowledge: run.Knowledge, TieWeights: options.TieWeights, Steps: options.Steps, Seed: exp.Seed,
		Method: m, Alpha: exp.Conformal.Alpha[0],
		Settings: certificate.Settings{Conformal: exp.Conformal, Draws: exp.Smoothing.Draws, Sigma: run.Sigma(m), Radius: radius},
	}
	if run.Images.Groups != nil {
		for _, index := range images {
			problem.Groups = append(problem.Groups, run.Images.Groups[index])
		}
	}
	noise := run.Noise(run.ImageSets[0])
	if !m.Noisy() {
		noise, problem.Draws = device.Noise{}, 1
	}
	if problem.Logits, err = sampleLogits(ctx, work, images, noise, problem.Draws); err != nil {
		return err
	}
	meter := progress.Start("tuning", "steps", int64((folds+1)*options.Steps))
	problem.Progress = func() { meter.Add(1) }
	result, err := Fit(ctx, problem)
	if meter.Stop(); err != nil {
		return err
	}

	tuned, err := withSettings(run, m, result, images)
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Tuned for %s at radius %g on %d images.\n%s", m.Name, radius, len(images), result.describe())
	for line := range strings.SplitSeq(summary, "\n") {
		logrus.Info(line)
	}
	return writeYAML(w, tuned, summary+"\nKeep tuned_on with these settings.")
}

// describe gives the sizes, and what was chosen by them.
func (r *Result) describe() string {
	sizes := fmt.Sprintf("Mean set size: %.3f as written, %.3f fitted (on images that the fit did not see)", r.Sizes[AsWritten], r.Sizes[Fitted])
	reasons := len(r.Knowledge.Circuits) > 0
	if reasons {
		sizes += fmt.Sprintf(", %.3f with no rules", r.Sizes[NoRules])
	}
	switch {
	case r.Choice == Fitted:
		return sizes + ".\nThe fit is kept."
	case r.Choice == NoRules && reasons:
		return sizes + ".\nNothing clearly beats having no rules, so they are dropped, with the models that only they read."
	}
	return sizes + ".\nThe settings stay as they were written."
}

func choose(run *needs.Run, name string) (certificate.Method, error) {
	at := run.Experiment.At("conformal.methods")
	methods := slices.DeleteFunc(slices.Clone(run.Methods), func(m certificate.Method) bool {
		return !m.Tunable() || name != "" && !strings.EqualFold(m.Name, name)
	})
	if len(methods) == 0 {
		return certificate.Method{}, at.Errorf("the experiment has no method %q that can be tuned, as all but crown-ibp can", name)
	}
	reasoning := map[string]int{certificate.Mixture: 1, certificate.Joint: 2}
	return slices.MaxFunc(methods, func(a, b certificate.Method) int {
		return cmp.Or(reasoning[a.Reasoning]-reasoning[b.Reasoning], certificate.Preferring(run.Experiment)(a, b))
	}), nil
}

func sampleLogits(ctx context.Context, work *worker.Inputs, indices []int, noise device.Noise, draws int) ([]float32, error) {
	if most := maxLogits / len(indices) / work.Models.Heads.Columns; draws > most {
		return nil, badinput.Errorf("at most %d draws of these %d images fit in memory", most, len(indices))
	}
	sampler, err := work.Sampler()
	if err != nil {
		return nil, err
	}
	defer sampler.Close()
	meter := progress.Start("sampling", "draws", int64(len(indices)*draws))
	defer meter.Stop()
	var all []float32
	for part := range slices.Chunk(indices, folder.BlockSize) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		images, err := work.Read(part)
		if err != nil {
			return nil, err
		}
		logits, err := sampler.Logits(noise, images, device.Draws{To: draws})
		if err != nil {
			return nil, err
		}
		all = append(all, logits...)
		meter.Add(len(part) * draws)
	}
	return all, nil
}
