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
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/needs"
)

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
func Tune(ctx context.Context, exp *experiment.Experiment, options Options, w io.Writer) (err error) {
	if len(exp.Members) > 0 {
		logrus.Warn("the sweep is left out: choose one of its settings with --set")
	}
	if exp.Smoothing.AutoSigma {
		if exp, err = ChooseSigma(ctx, exp, options.Choice, nil); err != nil {
			return err
		}
	}
	images, err := openImages(ctx, exp, options.Choice)
	if err != nil {
		return err
	}
	defer images.close()
	run := images.run
	m, err := choose(run, options.Method)
	if err != nil {
		return err
	}
	radius := cmp.Or(options.Radius, exp.LargestRadius())
	problem := images.problem(run.Setup, m, radius, options.Draws)
	problem.TieWeights, problem.Steps = options.TieWeights, options.Steps
	if err := images.sample(ctx, run.Setup, &problem); err != nil {
		return err
	}
	meter := progress.Start("tuning", "steps", int64((folds+1)*options.Steps))
	problem.Progress = func() { meter.Add(1) }
	result, err := Fit(ctx, problem)
	if meter.Stop(); err != nil {
		return err
	}

	tuned, err := withSettings(images, m, result)
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Tuned for %s at radius %g on %d images.\n%s", m.Name, radius, len(images.indices), result.describe())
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
