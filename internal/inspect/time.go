package inspect

import (
	"context"
	"slices"
	"time"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// trial does a little of a run's work on one device, to learn what all of it costs.
type trial struct {
	inputs *worker.Inputs
	worker *worker.Worker
	run    *needs.Run
	rates  map[needs.Kind]float64 // seconds a pass
	noisy  []needs.Statistic      // those that the draws were timed on
}

// anyDraws stands for all the noisy statistics, which one pass feeds together.
const anyDraws = needs.DrawLogits

// timing is how long the draws are timed for. The other kinds of work get a quarter of it.
var timing = 2 * time.Second

func (t *trial) task(statistics []needs.Statistic, indices []int) (worker.Task, error) {
	images, err := t.inputs.Read(indices)
	return worker.Task{
		Statistics: statistics, Depends: t.run.Depends, Block: folder.NewBlock(), Images: images,
		Labels: t.inputs.Labels(indices), Noise: t.run.Noise(t.run.ImageSets[0]),
	}, err
}

// measureRates times each kind of work that the clean images need. Attacked
// images need no other, but for the attack itself.
func (t *trial) measureRates(ctx context.Context) (err error) {
	clean := t.run.ImageSets[0]
	byKind := map[needs.Kind][]needs.Statistic{}
	for _, needed := range clean.ToFill(folder.NewBlock()) {
		if needed.Kind.Noisy() {
			byKind[anyDraws] = append(byKind[anyDraws], needed)
		} else if needed.Passes > 0 {
			byKind[needed.Kind] = []needs.Statistic{needed}
		}
	}
	t.rates, t.noisy = map[needs.Kind]float64{}, byKind[anyDraws]
	for kind, statistics := range byKind {
		indices, budget := clean.BlockImages(0), timing
		if kind != anyDraws {
			budget /= 4
		}
		if kind == needs.LeafIntervals { // slow, and shared out by image
			indices = indices[:min(len(indices), t.inputs.Threads)]
		}
		if t.rates[kind], err = t.secondsPerPass(ctx, statistics, indices, budget); err != nil {
			return err
		}
	}
	return nil
}

// gainOfBfloat16 times the draws again, on the CPU in bf16.
func (t *trial) gainOfBfloat16(ctx context.Context) (float64, error) {
	devices, err := hardware.Open(hardware.Choice{Device: hardware.CPU, Options: device.Options{Threads: t.inputs.Threads, Precision: "bf16"}})
	if err != nil {
		return 0, err
	}
	defer devices.Close()
	other := *t
	if other.worker, err = t.inputs.Worker(devices[0], t.run); err != nil {
		return 0, err
	}
	defer other.worker.Close()
	seconds, err := other.secondsPerPass(ctx, t.noisy, t.run.ImageSets[0].BlockImages(0), timing)
	if err != nil {
		return 0, err
	}
	return t.rates[anyDraws] / seconds, nil
}

// secondsPerPass fills a block again and again, as a run would. It leaves out
// the first steps, which are short and find the caches cold.
func (t *trial) secondsPerPass(ctx context.Context, statistics []needs.Statistic, indices []int, budget time.Duration) (float64, error) {
	task, err := t.task(statistics, indices)
	if err != nil {
		return 0, err
	}
	timed, stop := context.WithCancel(ctx)
	defer stop()
	started, last := time.Now(), time.Now()
	passes, seconds := 0, 0.0
	stepped := func(done int) {
		if last.Sub(started) > budget/4 {
			passes, seconds = passes+done, seconds+time.Since(last).Seconds()
		}
		if last = time.Now(); passes > 0 && last.Sub(started) > budget {
			stop()
		}
	}
	for timed.Err() == nil {
		task.Block = folder.NewBlock()
		if err := t.worker.Fill(timed, []worker.Task{task}, stepped); err != nil && timed.Err() == nil {
			return 0, err
		}
	}
	return seconds / float64(passes), context.Cause(ctx)
}

// work gives an image set's forward passes, and the seconds that all devices need for them.
func (t *trial) work(ctx context.Context, set *needs.ImageSet) (passes int64, seconds float64, err error) {
	for block := range set.Blocks() {
		passes += set.Inspect(block, folder.NewBlock()).Total
	}
	if seconds, err = t.worker.AttackCost(ctx, t.inputs, set); err != nil {
		return 0, 0, err
	}
	draws := passes
	for _, needed := range slices.DeleteFunc(slices.Clone(set.Statistics), func(s needs.Statistic) bool { return s.Kind.Noisy() }) {
		own := needed.Passes * int64(needed.Target) * int64(len(set.Images))
		draws, seconds = draws-own, seconds+float64(own)*t.rates[needed.Kind]
	}
	return passes, (seconds + float64(draws)*t.rates[anyDraws]) / float64(len(t.inputs.Devices)), nil
}
