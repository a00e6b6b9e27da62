// Package audit checks a device while it works, through the calls that its user
// makes. A certificate rests on the noise and on the statistics, so no result is
// returned before these have been compared with the float64 reference.
//
// Every call's statistics must agree with themselves. The costlier checks run on
// the first call of each kind, and again on a call of twice the size, since a
// fault may need a full batch to show. None of them changes a result.
package audit

import (
	"errors"
	"fmt"

	"colep/internal/device"
)

// ErrMismatch is wrapped by the error of a device that has failed its audit.
// Such a device answers no further call.
var ErrMismatch = errors.New("failed its audit")

type audited struct {
	device.Device
	cpu   device.Device
	fault error
}

// Device returns dev under audit. A device other than the CPU comes with cpu,
// which its networks must agree with; otherwise that is nil.
func Device(dev, cpu device.Device) device.Device {
	a := &audited{Device: dev, cpu: cpu}
	if descender, able := dev.(device.Descender); able {
		// No guarantee rests on an attack.
		return struct {
			*audited
			device.Descender
		}{a, descender}
	}
	return a
}

func (a *audited) isCPU() bool { return a.cpu == nil }

// refuse records a mismatch, unless that is nil.
func (a *audited) refuse(mismatch error) error {
	if mismatch != nil && a.fault == nil {
		a.fault = fmt.Errorf("%s %w: %w; certify neither with it nor with what it has sampled (colep doctor checks each of its kernels)", a.Name(), ErrMismatch, mismatch)
	}
	return a.fault
}

func (a *audited) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	const checkedValues = 256
	copies, err := a.Device.Noisy(noise, images, draws)
	if err != nil || len(images) == 0 {
		return copies, err
	}
	view := noiseView{noise: noise, images: images, draws: draws, scale: []float32{1}, shift: []float32{0}, rounding: singleRounding}
	if err := a.refuse(view.compare(copies, checkedValues)); err != nil {
		return nil, err
	}
	return copies, nil
}

func (a *audited) Sampler(job *device.Job) (device.Sampler, error) {
	inner, err := a.Device.Sampler(job)
	if err != nil {
		return nil, err
	}
	return &sampler{Sampler: inner, device: a, job: job, cost: networkCost(job), passed: map[check]int{}}, nil
}
