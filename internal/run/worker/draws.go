package worker

import (
	"slices"
	"time"

	"colep/internal/device"
	"colep/internal/run/needs"
)

// draw advances the statistics that have come least far. It stops where another
// statistic joins or ends, so each draw is run once and counted once.
func (w *Worker) draw(tasks span, pending []needs.Statistic) (int, error) {
	task, images := tasks[0], tasks.images()
	draws := device.Draws{From: device.MaxDraws}
	for _, needed := range pending {
		draws.From = min(draws.From, task.done(needed.Name))
	}
	stride := max(1, w.stride/len(images))
	draws.To = draws.From + stride
	kept := 0
	// Only what the task needs has been checked for staleness.
	if slices.ContainsFunc(task.Statistics, func(needed needs.Statistic) bool { return needed.Kind == needs.DrawLogits }) {
		kept = task.done(needs.DrawsName)
	}
	if held := draws.From + max(1, 1<<22/len(images)/w.Job.Width()); draws.From < kept {
		draws.To = min(kept, held)
	} else if task.Replayed != "" {
		draws.To = held
	}
	var active []needs.Statistic
	for _, needed := range pending {
		if done := task.done(needed.Name); done > draws.From {
			draws.To = min(draws.To, done)
		} else {
			draws.To, active = min(draws.To, needed.Target), append(active, needed)
		}
	}

	fresh := w.Job.NewStatisticsOf(len(images), draws)
	started, passes := time.Now(), draws.Len()
	var logits []float32
	var err error
	switch {
	case draws.From < kept:
		passes = 0
		for _, task := range tasks {
			logits = append(logits, task.Block.Statistics[needs.DrawsName].DrawLogits(draws)...)
		}
		err = w.sampler.Reduce(logits, images, draws, fresh)
	case task.Replayed != "":
		if logits, err = w.models.ReplayAttack(task.Replayed, images, draws); err == nil {
			err = w.sampler.Reduce(logits, images, draws, fresh)
		}
	case slices.ContainsFunc(active, func(needed needs.Statistic) bool { return needed.Kind == needs.DrawLogits }):
		if logits, err = w.sampler.Logits(task.Noise, images, draws); err == nil {
			err = w.sampler.Reduce(logits, images, draws, fresh)
		}
	default:
		err = w.sampler.Sample(task.Noise, images, draws, fresh)
	}
	if err != nil {
		return 0, err
	}
	// A step that a target cut short says little of the pace, unless it was slow.
	if took := time.Since(started); passes == stride || took > w.pace.length() && passes > 0 {
		w.stride = w.pace.NextDraws(passes, took) * len(images)
	}
	for _, needed := range active {
		if needed.Kind == needs.DrawLogits {
			share(tasks, logits, func(task Task, own []float32) { w.keep(task, needed, own, draws) })
		} else {
			share(tasks, fresh, func(task Task, own []device.Statistics) { w.merge(task, needed, own, draws) })
		}
	}
	return passes, nil
}

// keep appends each image's new logits to those it has.
func (w *Worker) keep(task Task, needed needs.Statistic, logits []float32, draws device.Draws) {
	statistic, width := task.statistic(needed), w.Job.Width()
	values := make([]float32, 0, len(statistic.Values)+len(logits))
	for i := range task.Images {
		values = append(values, statistic.Values[i*draws.From*width:][:draws.From*width]...)
		values = append(values, logits[i*draws.Len()*width:][:draws.Len()*width]...)
	}
	statistic.Values, statistic.Done, statistic.Shape = values, draws.To, []int{len(task.Images), draws.To, width}
}

// merge adds one statistic's columns of the device's output to the block.
func (w *Worker) merge(task Task, needed needs.Statistic, fresh []device.Statistics, draws device.Draws) {
	own, score := make([]device.Statistics, len(fresh)), slices.Index(w.scores, needed.Score)
	for i, image := range fresh {
		if needed.Kind == needs.ScoreMoments {
			own[i] = w.Job.OfScore(image, score)
		} else {
			own[i] = device.Statistics{Sums: image.Sums[:w.Job.Leaves], Squares: image.Squares[:w.Job.Leaves]}
		}
	}
	task.statistic(needed, len(own), len(own[0].Sums)).AddDraws(draws.Len(), own)
}
