package worker

import (
	"colep/internal/device"
	"colep/internal/run/needs"
)

// Worker loads the run's models on a device.
func (w *Inputs) Worker(dev device.Device, run *needs.Run) (*Worker, error) {
	return New(dev, run, w.Models, run.Scores(), w.Threads)
}

// Sampler loads the models, without scores, on the first device.
func (w *Inputs) Sampler() (device.Sampler, error) {
	return w.Models.Sampler(w.Devices[0], w.Models.Job(nil))
}
