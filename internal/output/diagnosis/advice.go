package diagnosis

import (
	"fmt"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// advise says what to do about rules that look helpful, harmful or false. It only
// ever points to tuning, as a choice by the run's own figures would void its guarantee.
func advise(run *needs.Run, found *results.Diagnostics) (advice []string) {
	exp := run.Experiment
	if exp.Knowledge == nil {
		return nil
	}
	tune, tunable := tuneCommand(run), slices.ContainsFunc(run.Methods, func(m certificate.Method) bool { return m.Reasoning != certificate.None && m.Tunable() })
	overall := func(effect func(results.Comparison) bool) bool {
		return tunable && slices.ContainsFunc(found.Comparisons, func(c results.Comparison) bool { return c.Circuit == "" && effect(c) })
	}
	inUse := slices.MaxFunc(run.Methods, certificate.Preferring(exp)).Reasoning != certificate.None
	switch {
	case overall(results.Comparison.Helps) && !inUse:
		advice = append(advice, "The rules look helpful, but predicting leaves them out until tuning confirms that on images of its own: "+tune)
	case overall(results.Comparison.Hurts) && inUse:
		advice = append(advice, "The rules hurt, and predicting uses them. Tuning fits their weights, or drops them: "+tune)
	case overall(results.Comparison.Hurts):
		advice = append(advice, "Predicting leaves the rules out. Tuning may find weights at which they help: "+tune)
	}
	if rules := found.Rules; rules != nil && rules.Contradicted > 0 {
		text := fmt.Sprintf("The data contradicts %d of %d rules, such as %q. That can make sets larger, and leaves the guarantee intact. Correct them",
			rules.Contradicted, rules.Checked, rules.Worst[0].Rule)
		if tunable && exp.Knowledge.KeptFor == "" {
			advice = append(advice, text+", or let tuning turn them down: "+tune)
		} else {
			advice = append(advice, text+", or take them out.")
		}
	}
	return advice
}

// tuneCommand finds a split.tuning that tune accepts, and that leaves images to test on.
func tuneCommand(run *needs.Run) string {
	const enough = 500
	exp, parts := run.Experiment, run.Split(0)
	spare := (len(parts.Tuning) + len(parts.Test)) / 2
	if exp.Split.Calibration.All {
		spare = len(run.Images.Labels) / 3
	}
	data := slices.Concat(parts.Tuning, parts.HeldOut())[:len(run.Images.Labels)-run.Images.OwnCalibration]
	fewest := split.TuningFolds * len(data) / len(split.Groups(run.Manifest, data))
	for _, count := range []int{exp.Split.Tuning, max(fewest, min(enough, spare))} {
		changed, manifest := *exp, *run.Manifest
		changed.Split.Tuning, manifest.Experiment = count, &changed
		if len(split.Groups(&manifest, split.Of(&manifest, 0).Tuning)) < split.TuningFolds || split.Check(&manifest) != nil {
			continue
		}
		setting := ""
		if count != exp.Split.Tuning {
			setting = fmt.Sprintf(" --set split.tuning=%d", count)
		}
		return fmt.Sprintf("colep tune %[1]s%[2]s > %[1]s-tuned.yaml && colep run %[1]s-tuned.yaml --out %[1]s-tuned", results.RunFolder, setting)
	}
	return "colep tune needs more images than this run can spare, so add some to data, and set split.tuning to their number."
}
