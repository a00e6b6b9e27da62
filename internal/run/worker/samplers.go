package worker

import (
	"fmt"

	"github.com/sirupsen/logrus"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/hardware"
	"colep/internal/run/needs"
)

// Worker loads the run's models on a device, which must pass its self-test.
func (w *Inputs) Worker(dev device.Device, run *needs.Run) (*Worker, error) {
	worker, err := New(dev, run, w.Models, run.Scores(), w.Threads)
	if err != nil {
		return nil, err
	}
	if err := w.selfTest(dev, worker.Job); err != nil {
		_ = worker.Close()
		return nil, err
	}
	return worker, nil
}

// Sampler loads the models, without scores, on the first device.
func (w *Inputs) Sampler() (device.Sampler, error) {
	job := w.Models.Job(nil)
	if err := w.selfTest(w.Devices[0], job); err != nil {
		return nil, err
	}
	return w.Models.Sampler(w.Devices[0], job)
}

func (w *Inputs) selfTest(dev device.Device, job *device.Job) error {
	images, err := w.Read([]int{0, w.Len() - 1})
	if err != nil {
		return err
	}
	return w.Models.Explain(SelfTest(dev, job, images, w.Threads))
}

// SelfTest compares a GPU with the CPU on a few draws of a job's own models.
func SelfTest(dev device.Device, job *device.Job, images []device.Image, threads int) error {
	if dev.Engine().Kind == hardware.CPU {
		return nil
	}
	reference, err := cpu.Open(device.Options{Threads: threads})
	if err != nil {
		return err
	}
	defer reference.Close()
	if err := selftest.Compare(dev, reference, job, images); err != nil {
		return fmt.Errorf("self-test of %s: %w", dev.Name(), err)
	}
	logrus.Infof("self-test: %s agrees with the CPU on these models", dev.Name())
	return nil
}
