package worker

import (
	"slices"
	"time"

	"colep/internal/device"
	"colep/internal/run/needs"
)

// stepTime is about how long one step keeps a device busy: long enough to hide
// the call, short enough that a signal is answered promptly.
const stepTime = time.Second

// draw advances the statistics that have come least far. It stops where another
// statistic joins or ends, so each draw is run once and counted once.
func (w *Worker) draw(task Task, pending []needs.Statistic) (int, error) {
	draws := device.Draws{From: device.MaxDraws}
	for _, needed := range pending {
		draws.From = min(draws.From, task.done(needed.Name))
	}
	draws.To = draws.From + w.stride
	kept := 0
	// Only what the task needs has been checked for staleness.
	if slices.ContainsFunc(task.Statistics, func(needed needs.Statistic) bool { return needed.Kind == needs.DrawLogits }) {
		kept = task.done(needs.DrawsName)
	}
	if draws.From < kept {
		draws.To = min(kept, draws.From+max(1, 1<<22/len(task.Images)/w.Job.Width()))
	}
	var active []needs.Statistic
	for _, needed := range pending {
		if done := task.done(needed.Name); done > draws.From {
			draws.To = min(draws.To, done)
		} else {
			draws.To, active = min(draws.To, needed.Target), append(active, needed)
		}
	}

	fresh := w.Job.NewStatisticsOf(len(task.Images), draws)
	started, passes := time.Now(), draws.Len()
	var logits []float32
	var err error
	switch {
	case draws.From < kept:
		passes = 0
		err = w.sampler.Reduce(task.Block.Statistics[needs.DrawsName].DrawLogits(draws), task.Images, draws, fresh)
	case slices.ContainsFunc(active, func(needed needs.Statistic) bool { return needed.Kind == needs.DrawLogits }):
		if logits, err = w.sampler.Logits(task.Noise, task.Images, draws); err == nil {
			err = w.sampler.Reduce(logits, task.Images, draws, fresh)
		}
	default:
		err = w.sampler.Sample(task.Noise, task.Images, draws, fresh)
	}
	if err != nil {
		return 0, err
	}
	w.adapt(passes, time.Since(started))
	for _, needed := range active {
		if needed.Kind == needs.DrawLogits {
			w.keep(task, needed, logits, draws)
		} else {
			w.merge(task, needed, fresh, draws)
		}
	}
	return passes, nil
}

func (w *Worker) adapt(draws int, took time.Duration) {
	if draws == w.stride || took > stepTime && draws > 0 {
		w.stride = NextDraws(draws, took, stepTime)
	}
}

// NextDraws sizes a step by the last one, to last at most the given time.
func NextDraws(draws int, took, longest time.Duration) int {
	const mostGrowth = 16
	fitting := float64(draws) * float64(min(longest, stepTime)) / float64(max(took, 1))
	return int(max(1, min(fitting, float64(mostGrowth*draws), device.MaxDraws)))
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
	own := make([]device.Statistics, len(fresh))
	for i, image := range fresh {
		if needed.Kind == needs.ScoreMoments {
			own[i] = w.Job.OfScore(image, slices.Index(w.scores, needed.Score))
		} else {
			own[i] = device.Statistics{Sums: image.Sums[:w.Job.Leaves], Squares: image.Squares[:w.Job.Leaves]}
		}
	}
	task.statistic(needed, len(own), len(own[0].Sums)).AddDraws(draws.Len(), own)
}
