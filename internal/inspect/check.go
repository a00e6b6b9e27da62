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
	"colep/internal/run/runfolder"
	"colep/internal/run/sampling"
	"colep/internal/run/workload"
)

const checkImages = 256

// Check validates all that a run would, then prints how accurate the models
// are and what each stage will cost.
func Check(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, w io.Writer) error {
	work, err := workload.Open(exp, choice)
	if err != nil {
		return err
	}
	defer work.Close()
	layout, err := work.Layout(ctx)
	if err != nil {
		return err
	}
	worker, err := work.Worker(work.Devices[0], layout)
	if err != nil {
		return err
	}
	defer worker.Close()
	accuracies, err := work.Accuracies(worker, layout, checkImages)
	if err != nil {
		return err
	}
	split, shape := layout.Split(0), work.Models.Image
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
	for _, m := range layout.Methods {
		fmt.Fprintf(table, "%s\t%s\n", m.Name, m.Guarantee())
	}
	for _, skipped := range layout.Skipped {
		fmt.Fprintf(table, "%s\tskipped: %s\n", skipped.Method, skipped.Reason)
	}
	fmt.Fprintf(table, "\nstage\tpasses\ttime on %s\tdisk, at most\n", work.Devices)
	if err := writeCosts(ctx, table, work, worker, layout); err != nil {
		return err
	}
	return table.Flush()
}

func writeCosts(ctx context.Context, table io.Writer, work *workload.Workload, worker *sampling.Worker, layout *runfolder.Layout) error {
	rate, err := samplingRate(ctx, work, worker, layout)
	if err != nil {
		return err
	}
	stored := 0.0
	for _, series := range layout.Series {
		var passes int64
		for block := range series.Blocks() {
			passes += series.Inspect(block, runfolder.NewBlock()).Total
		}
		bytes := float64(len(series.Images)) * bytesPerImage(layout, series)
		stored += bytes
		fmt.Fprintf(table, "sample %s\t%d\t%s\t%.1f MB\n", strings.Replace(series.Name, "attack-", "attack ", 1), passes,
			progress.Duration(float64(passes)/rate/float64(len(work.Devices))), bytes/1e6)
	}
	// Certifying is bound by unpacking the statistics; a row of sets.csv is about 100 bytes.
	const bytesPerSecond, bytesPerSet, reportBytes = 2e8, 100, 2e6
	sets := len(layout.Methods) * len(layout.Radii()) * len(layout.Experiment.Conformal.Alpha) * len(layout.Split(0).Test)
	fmt.Fprintf(table, "certify\t0\tabout %s\t%.1f MB\n", progress.Duration(1+stored/bytesPerSecond), (reportBytes+float64(sets)*bytesPerSet)/1e6)
	return nil
}

// samplingRate samples the first block for a moment, as a run would.
func samplingRate(ctx context.Context, work *workload.Workload, worker *sampling.Worker, layout *runfolder.Layout) (float64, error) {
	clean := layout.Series[0]
	images, err := work.Read(clean.BlockImages(0))
	if err != nil {
		return 0, err
	}
	const warmUp, total = 500 * time.Millisecond, 2 * time.Second
	timed, stop := context.WithCancel(ctx)
	defer stop()
	started, last := time.Now(), time.Now()
	passes, seconds := 0, 0.0
	task := sampling.Task{Specs: clean.Specs, Depends: layout.Depends, Images: images, Labels: work.Labels(clean.BlockImages(0)), Noise: layout.Noise(clean), Stepped: func(done int) {
		if last.Sub(started) > warmUp {
			passes, seconds = passes+done, seconds+time.Since(last).Seconds()
		}
		if last = time.Now(); passes > 0 && last.Sub(started) > total {
			stop()
		}
	}}
	for timed.Err() == nil {
		task.Block = runfolder.NewBlock()
		if err := worker.Fill(timed, task); err != nil && timed.Err() == nil {
			return 0, err
		}
	}
	return float64(passes) / seconds, context.Cause(ctx)
}

// bytesPerImage is before compression.
func bytesPerImage(layout *runfolder.Layout, series *runfolder.Series) float64 {
	heads, bytes := layout.Heads, 0
	for _, spec := range series.Specs {
		switch spec.Kind {
		case runfolder.AttackedPixels:
			bytes += 4 * layout.Images.Shape().Size()
		case runfolder.NoiselessLogits, runfolder.DrawLogits:
			bytes += 2 * 4 * heads.Columns * spec.Target // kept draws are also exported
		case runfolder.LeafIntervals, runfolder.LeafMoments:
			bytes += 16 * heads.Leaves
		case runfolder.ScoreMoments:
			if bytes += 16 * heads.Classes; spec.Score.Kind != runfolder.Vote {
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
