// Package inspect holds the commands that look at models, experiments and
// devices without writing a run folder.
package inspect

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/models/ensemble"
	"colep/internal/network/plan"
	"colep/internal/run/folder"
	"colep/internal/run/worker"
)

// BenchOptions describe a benchmark.
type BenchOptions struct {
	hardware.Choice
	Image   plan.Shape // zero takes it from the model
	Copies  int        // of the model, all run on each draw
	Seconds float64
}

// Speed is the result of a benchmark.
type Speed struct {
	Model          string  `json:"model"`
	Device         string  `json:"device"`
	Engine         string  `json:"engine"`
	Runner         string  `json:"runner"`
	Threads        int     `json:"threads"`
	Copies         int     `json:"copies"`
	DrawsPerSecond float64 `json:"draws_per_second"`
	FLOPsPerDraw   float64 `json:"flops_per_draw"` // of a direct evaluation; 0 if unknown
}

// Bench times noise, forward passes and statistics on random images.
func Bench(ctx context.Context, path string, options BenchOptions) (*Speed, error) {
	models, err := ensemble.LoadAlone(path, options.Image, options.CPUThreads(), options.Copies)
	if err != nil {
		return nil, err
	}
	defer models.Close()
	devices, err := hardware.Open(options.Choice)
	if err != nil {
		return nil, err
	}
	defer devices.Close()
	model := models.Models[0]
	speed := &Speed{
		Model: model.Name, Device: devices.String(), Engine: devices[0].Engine().String(), Runner: model.Runner,
		Threads: options.CPUThreads(), Copies: options.Copies,
	}
	if model.Plan != nil {
		speed.FLOPsPerDraw = float64(options.Copies) * float64(model.Plan.FLOPs())
	}
	images := make([]device.Image, folder.BlockSize)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range images {
		images[i].Index = uint32(i)
		for range models.Image.Size() {
			images[i].Pixels = append(images[i].Pixels, random.Float32())
		}
	}
	job := models.Job([]device.Score{{Kind: device.LAC, Histogram: true}})
	rates := make([]float64, len(devices))
	var group errgroup.Group
	for i, dev := range devices {
		group.Go(func() error {
			sampler, err := models.Sampler(dev, job)
			if err != nil {
				return err
			}
			defer sampler.Close()
			rates[i], err = measure(ctx, options.Seconds, len(images), func(draws device.Draws) error {
				return sampler.Sample(device.Noise{Seed: 1, Sigma: 0.25}, images, draws, job.NewStatisticsOf(len(images), draws))
			})
			return err
		})
	}
	err = group.Wait()
	for _, rate := range rates {
		speed.DrawsPerSecond += rate
	}
	return speed, err
}

// measure gives the draws a second over at least so many seconds, after a warm-up. Its
// calls grow as a run's steps do, since threads wait for each other at the end of each.
func measure(ctx context.Context, seconds float64, images int, sample func(device.Draws) error) (float64, error) {
	draws, timed, elapsed := 1, 0, 0.0
	pace := worker.Pace{Usual: min(worker.StepTime, time.Duration(seconds*float64(time.Second)))}
	for warm := false; elapsed < seconds; {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		started := time.Now()
		if err := sample(device.Draws{To: draws}); err != nil {
			return 0, err
		}
		took := time.Since(started)
		if warm {
			timed, elapsed = timed+draws*images, elapsed+took.Seconds()
		}
		warm = warm || took.Seconds() > min(seconds/8, 0.25) || draws == device.MaxDraws
		draws = pace.NextDraws(draws, took)
	}
	return float64(timed) / elapsed, nil
}
