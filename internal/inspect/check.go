package inspect

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"colep/internal/device"
	"colep/internal/device/hardware"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

const checkImages = 256

// Check validates all that a run would, then prints how accurate the models
// are and what each stage will cost.
func Check(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, w io.Writer) error {
	work, err := worker.Open(exp, choice)
	if err != nil {
		return err
	}
	defer work.Close()
	run, err := work.Needs(ctx)
	if err != nil {
		return err
	}
	sampler, err := work.Worker(work.Devices[0], run)
	if err != nil {
		return err
	}
	defer sampler.Close()
	accuracies, err := work.Accuracies(sampler, run, checkImages)
	if err != nil {
		return err
	}
	split, shape := run.Split(0), work.Models.Image
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s is valid: %d images of %d×%d×%d (%d tuning, %d calibration, %d test), %d classes, %d concepts\n",
		exp.Name, work.Len(), shape.H, shape.W, shape.C, len(split.Tuning), len(split.Calibration), len(split.Test),
		len(exp.Classes), len(exp.Leaves())-len(exp.Classes))

	fmt.Fprintf(table, "\nmodel\tright on %d images\twithout noise\twith σ = %g\n", min(checkImages, work.Len()), exp.Smoothing.Sigma)
	for _, accuracy := range accuracies {
		what := "each concept"
		if accuracy.Classes {
			what = "top class"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", accuracy.Model, what, percent(accuracy.Noiseless), percent(accuracy.Noisy))
	}
	fmt.Fprintln(table, "\nmethod\tguarantee")
	for _, m := range run.Methods {
		fmt.Fprintf(table, "%s\t%s\n", m.Name, m.Guarantee())
	}
	for _, skipped := range run.Skipped {
		fmt.Fprintf(table, "%s\tskipped: %s\n", skipped.Method, skipped.Reason)
	}
	fmt.Fprintf(table, "\nstage\tpasses\ttime on %s\tdisk, at most\n", work.Devices)
	if err := writeCosts(ctx, table, work, sampler, run); err != nil {
		return err
	}
	return table.Flush()
}

func writeCosts(ctx context.Context, table io.Writer, work *worker.Inputs, sampler *worker.Worker, run *needs.Run) error {
	rate, err := samplingRate(ctx, work, sampler, run)
	if err != nil {
		return err
	}
	stored := 0.0
	for _, set := range run.ImageSets {
		var passes int64
		for block := range set.Blocks() {
			passes += set.Inspect(block, folder.NewBlock()).Total
		}
		bytes := float64(len(set.Images)) * bytesPerImage(run, set)
		stored += bytes
		fmt.Fprintf(table, "sample %s\t%d\t%s\t%.1f MB\n", strings.Replace(set.Name, "attack-", "attack ", 1), passes,
			progress.Duration(float64(passes)/rate/float64(len(work.Devices))), bytes/1e6)
	}
	// Certifying is bound by unpacking the statistics; a row of sets.csv is about 100 bytes.
	const bytesPerSecond, bytesPerSet, reportBytes = 2e8, 100, 2e6
	sets := len(run.Methods) * len(run.Radii()) * len(run.Experiment.Conformal.Alpha) * len(run.Split(0).Test)
	fmt.Fprintf(table, "certify\t0\tabout %s\t%.1f MB\n", progress.Duration(1+stored/bytesPerSecond), (reportBytes+float64(sets)*bytesPerSet)/1e6)
	return nil
}

// samplingRate samples the first block for a moment, as a run would.
func samplingRate(ctx context.Context, work *worker.Inputs, sampler *worker.Worker, run *needs.Run) (float64, error) {
	clean := run.ImageSets[0]
	images, err := work.Read(clean.BlockImages(0))
	if err != nil {
		return 0, err
	}
	const warmUp, total = 500 * time.Millisecond, 2 * time.Second
	timed, stop := context.WithCancel(ctx)
	defer stop()
	started, last := time.Now(), time.Now()
	passes, seconds := 0, 0.0
	task := worker.Task{Statistics: clean.Statistics, Depends: run.Depends, Images: images, Labels: work.Labels(clean.BlockImages(0)), Noise: run.Noise(clean), Stepped: func(done int) {
		if last.Sub(started) > warmUp {
			passes, seconds = passes+done, seconds+time.Since(last).Seconds()
		}
		if last = time.Now(); passes > 0 && last.Sub(started) > total {
			stop()
		}
	}}
	for timed.Err() == nil {
		task.Block = folder.NewBlock()
		if err := sampler.Fill(timed, task); err != nil && timed.Err() == nil {
			return 0, err
		}
	}
	return float64(passes) / seconds, context.Cause(ctx)
}

// bytesPerImage is before compression.
func bytesPerImage(run *needs.Run, set *needs.ImageSet) float64 {
	heads, bytes := run.Heads, 0
	for _, needed := range set.Statistics {
		switch needed.Kind {
		case needs.AttackedPixels:
			bytes += 4 * run.Images.Shape().Size()
		case needs.NoiselessLogits, needs.DrawLogits:
			bytes += 2 * 4 * heads.Columns * needed.Target // kept draws are also exported
		case needs.LeafIntervals, needs.LeafMoments:
			bytes += 16 * heads.Leaves
		case needs.ScoreMoments:
			if bytes += 16 * heads.Classes; needed.Score.Kind != needs.Vote {
				bytes += 4 * device.Bins * heads.Classes
			}
		}
	}
	return float64(bytes)
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}
