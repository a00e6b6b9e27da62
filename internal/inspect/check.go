package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/evaluate"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

const checkImages = 256

// Check validates all that a run would, then prints how accurate the models
// are and what each stage will cost.
func Check(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, w io.Writer) error {
	if radius := exp.LargestRadius(); exp.Smoothing.AutoSigma && radius > 0 {
		exp = exp.WithSigma(radius)
		fmt.Fprintf(w, "The run will choose σ, which can double the time of sampling. Here it is %g, the radius.\n", radius)
	}
	inputs, err := worker.Open(exp, choice)
	if err != nil {
		return suggestTraining(exp, err)
	}
	defer inputs.Close()
	run, err := inputs.Needs(ctx)
	if err != nil {
		return err
	}
	sampler, err := inputs.Worker(inputs.Devices[0], run)
	if err != nil {
		return err
	}
	defer sampler.Close()
	t := &trial{inputs: inputs, worker: sampler, run: run}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	parts, shape := run.Split(0), "of "+inputs.Models.Image.String()
	if run.Images.Entry.LabelsOnly() {
		shape = "with labels only"
	}
	fmt.Fprintf(table, "%s is valid: %d images %s (%d tuning, %d calibration, %d test), %d classes, %d concepts\n",
		exp.Name, inputs.Len(), shape, len(parts.Tuning), len(parts.Calibration), len(parts.Test),
		len(exp.Classes), len(exp.Leaves())-len(exp.Classes))
	if err := t.writeAccuracies(table); err != nil {
		return err
	}
	fmt.Fprintln(table, "\nmethod\tguarantee")
	for _, m := range run.Methods {
		fmt.Fprintf(table, "%s\t%s\n", m.Name, m.Guarantee())
	}
	for _, skipped := range run.Skipped {
		fmt.Fprintf(table, "%s\tskipped: %s\n", skipped.Method, skipped.Reason)
	}
	fullSets := evaluate.Foresee(run)
	if err := t.writeCosts(ctx, table, fullSets); err != nil {
		return err
	}
	if warnings := slices.Concat(split.Doubts(run.Manifest), fullSets); len(warnings) > 0 {
		fmt.Fprintf(table, "\nwarning: %s\n", strings.Join(warnings, "\nwarning: "))
	}
	return table.Flush()
}

// suggestTraining explains an error that a model's missing file has caused.
func suggestTraining(exp *experiment.Experiment, err error) error {
	var absent []string
	for _, model := range exp.Models {
		if _, statErr := os.Stat(model.File); model.File != "" && errors.Is(statErr, fs.ErrNotExist) {
			absent = append(absent, model.File)
		}
	}
	if absent == nil || !strings.Contains(err.Error(), absent[0]) {
		return err
	}
	return exp.At("models").Errorf("the data is in order, but %d of the %d models' files do not exist, such as %s: "+
		"correct the path, or have scripts/train.py train them from this experiment file", len(absent), len(exp.Models), absent[0])
}

func (t *trial) writeAccuracies(table io.Writer) error {
	accuracies, err := t.inputs.Accuracies(t.worker, t.run, checkImages)
	if err != nil {
		return err
	}
	row := func(cells ...string) {
		if t.run.Draws() == 0 {
			cells = cells[:len(cells)-1]
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("\nmodel", fmt.Sprintf("right on %d images", min(checkImages, t.inputs.Len())), "without noise", fmt.Sprintf("with σ = %g", t.run.Experiment.Smoothing.Sigma))
	for _, accuracy := range accuracies {
		what := "each concept"
		if accuracy.Classes {
			what = "top class"
		}
		row(accuracy.Model, what, percent(accuracy.Noiseless), percent(accuracy.Noisy))
	}
	return nil
}

// writeCosts takes the sets of the methods that fullSets warns of to hold every label.
func (t *trial) writeCosts(ctx context.Context, table io.Writer, fullSets []string) error {
	if err := t.measureRates(ctx); err != nil {
		return err
	}
	specimen, err := t.sampleSpecimen(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(table, "\nstage\tpasses\ttime on %s\tdisk\tmemory\n", t.inputs.Devices)
	stored := 0.0
	for _, set := range t.run.ImageSets {
		passes, seconds, err := t.work(ctx, set)
		if err != nil {
			return err
		}
		memory, err := peakMemory()
		if err != nil {
			return err
		}
		bytes := specimen.statisticsBytes(t.run, set)
		stored += bytes
		fmt.Fprintf(table, "sample %s\t%d\t%s\t%.1f MB\t%.0f MB\n", strings.Replace(set.Name, "attack-", "attack ", 1), passes,
			progress.Duration(seconds), bytes/1e6, memory/1e6)
	}
	classes, usual := float64(t.run.Heads.Classes), specimen.setSize(t.run)
	outputs := outputBytes(t.run, func(method string) float64 {
		if slices.ContainsFunc(fullSets, func(warning string) bool { return strings.HasPrefix(warning, method+": ") }) {
			return classes
		}
		return usual
	})
	const bytesPerSecond = 2e7 // certifying is bound by unpacking and scoring the statistics
	fmt.Fprintf(table, "certify\t0\tabout %s\t%.1f MB\t%.0f MB\n", progress.Duration(1+stored/bytesPerSecond), outputs/1e6, certifyMemory(t.run)/1e6)
	if most := outputBytes(t.run, func(string) float64 { return classes }); stored+most > 2*(stored+outputs) {
		fmt.Fprintf(table, "certify writes up to %.1f MB if the sets turn out large\n", most/1e6)
	}
	return t.suggestPrecision(ctx, table)
}

var (
	hasBfloat16    = hardware.HasBfloat16()
	worthwhileGain = 1.15 // a smaller one may be chance
)

// suggestPrecision says where the CPU's other precision is faster.
func (t *trial) suggestPrecision(ctx context.Context, w io.Writer) error {
	engine := t.inputs.Devices[0].Engine()
	switch {
	case engine.Kind != hardware.CPU || t.noisy == nil:
	case engine.Precision == "bf16" && !hasBfloat16:
		fmt.Fprintln(w, "this processor lacks AVX-512 BF16, so precision: fp32 would be faster here")
	case engine.Precision == "fp32" && hasBfloat16:
		gain, err := t.gainOfBfloat16(ctx)
		if err != nil {
			// The experiment as it stands is valid all the same.
			return context.Cause(ctx)
		}
		if gain >= worthwhileGain {
			fmt.Fprintf(w, "precision: bf16 would take the draws %.1f times as fast here\n", gain)
		}
	}
	return nil
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}
