package worker

import (
	"fmt"
	"strings"
	"time"

	"colep/internal/device"
	"colep/internal/run/needs"
)

// A span is tasks at one Stage, which are filled together. A block at few draws is too
// little for a GPU's batch, and would pay alone for each call's uploads and waits.
type span []Task

// The limits of a span. At 32 draws its blocks fill a batch on both of a GPU's streams.
const (
	mostSpanned   = 16
	mostSpanBytes = 32 << 20
)

// Stage is equal for the tasks of one run that have the same steps left.
func (t Task) Stage() string {
	var stage strings.Builder
	fmt.Fprint(&stage, t.Noise, t.Attack, t.Replayed)
	for _, needed := range t.Statistics {
		fmt.Fprint(&stage, " ", needed.Name, " ", t.done(needed.Name), " ", needed.Target)
	}
	return stage.String()
}

// NextSpan is how many such tasks to fill together, given how long these took. It keeps
// a span about as short as a step, so blocks that take longer are filled one by one.
func (w *Worker) NextSpan(filled []Task, took time.Duration) int {
	job, task := w.Job, filled[0]
	perImage := 4*job.Image.Size() + 16*job.Columns() + job.Histograms()*job.Classes*device.BinBytes(w.run.Draws()) + 4*job.Width()*task.done(needs.DrawsName)
	return max(1, min(w.pace.scaled(len(filled), took), mostSpanned, mostSpanBytes/perImage/len(task.Images)))
}

func (s span) images() (images []device.Image) {
	for _, task := range s {
		images = append(images, task.Images...)
	}
	return images
}

// share hands each task its images' part of some values.
func share[T any](s span, values []T, take func(Task, []T)) {
	perImage := len(values) / s.count()
	for _, task := range s {
		size := perImage * len(task.Images)
		take(task, values[:size:size])
		values = values[size:]
	}
}

func (s span) count() (images int) {
	for _, task := range s {
		images += len(task.Images)
	}
	return images
}
