// Package attack is ℓ2 projected gradient descent on images, with gradients
// averaged over noise. It measures how a method behaves under a real attack;
// no guarantee rests on it.
package attack

import (
	"context"
	"slices"
	"time"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/models/ensemble"
)

// Settings describe one attack.
type Settings struct {
	Objective    certificate.Objective
	Radius       float64
	Low, High    float64 // the range of a pixel
	Steps, Draws int
	Noise        device.Noise // must not be the noise that the result is judged with
}

// Attacker attacks on one device. It keeps the last objective's models loaded.
type Attacker struct {
	device   device.Device
	ensemble *ensemble.Ensemble
	circuits *certificate.Circuits
	threads  int

	objective certificate.Objective
	descent   device.Descent
}

// New prepares an attack on models that must all be native.
func New(dev device.Device, models *ensemble.Ensemble, circuits *certificate.Circuits, threads int) (*Attacker, error) {
	if err := models.RequireNative("an attack"); err != nil {
		return nil, err
	}
	return &Attacker{device: dev, ensemble: models, circuits: circuits, threads: threads}, nil
}

// Close releases the device's memory.
func (a *Attacker) Close() {
	if a.descent != nil {
		_ = a.descent.Close()
		a.descent = nil
	}
}

func (a *Attacker) load(objective certificate.Objective) (err error) {
	if a.descent != nil && a.objective == objective {
		return nil
	}
	a.Close()
	described := device.Objective{OfMeans: objective.Smoothing == certificate.OfLeaves}
	if !objective.Paper {
		if described.Reasoner, err = a.circuits.Circuit(objective.Reasoning); err != nil {
			return err
		}
	} else if objective.Reasoning != certificate.None {
		described.Implied = a.circuits.ConceptsOfClasses()
	}
	job := a.ensemble.Job(nil)
	// Without reasoning only the classes' models are read. Behind a front, though,
	// the job holds all the models as one.
	if objective.Reasoning == certificate.None && len(job.Models) == len(a.ensemble.Models) {
		classModels := a.ensemble.Heads.Source()[:job.Classes]
		for i := range job.Models {
			if !slices.Contains(classModels, i) {
				job.Models[i].Plan = nil
			}
		}
	}
	a.objective = objective
	if descender, able := a.device.(device.Descender); able {
		a.descent, err = descender.Descent(job, described)
	} else {
		a.descent = OnHost(a.device, job, described, a.threads)
	}
	return err
}

// describe is the given step from the current [image][pixel] images. Each step
// has length 2·Radius/Steps and its own noisy copies.
func (s Settings) describe(step int, originals []device.Image, labels []int, current []float32) device.DescentStep {
	described := device.DescentStep{
		Draws: device.Draws{To: 1}, Originals: originals, Labels: labels, Current: current,
		Length: 2 * s.Radius / float64(s.Steps), Radius: s.Radius, Low: s.Low, High: s.High,
	}
	if s.Objective.Noisy() {
		described.Noise, described.Draws = s.Noise, device.Draws{From: step * s.Draws, To: (step + 1) * s.Draws}
	}
	return described
}

// Step returns the images after the given step. It gives the step up soon after
// the context ends.
func (a *Attacker) Step(ctx context.Context, s Settings, step int, originals []device.Image, labels []int, current []float32) ([]float32, error) {
	if err := a.load(s.Objective); err != nil {
		return nil, err
	}
	next, err := a.descent.Step(ctx, s.describe(step, originals, labels, current))
	return next, a.ensemble.Explain(err)
}

// Pixels joins the images' pixels, as the first step takes them.
func Pixels(images []device.Image) (pixels []float32) {
	for _, image := range images {
		pixels = append(pixels, image.Pixels...)
	}
	return pixels
}

// StepSeconds estimates the time of one step on all the images. It times ever
// larger parts of the step, for a second or two unless the least part takes longer.
func (a *Attacker) StepSeconds(ctx context.Context, s Settings, images []device.Image, labels []int) (float64, error) {
	draws := s.describe(0, nil, nil, nil).Draws.Len()
	whole := len(images) * draws
	var lastCopies int
	var lastSeconds float64
	for wanted := leastCopies(a.threads); ; wanted *= 2 {
		count := min(len(images), max(1, wanted/draws))
		s.Draws = min(draws, wanted)
		started := time.Now()
		if _, err := a.Step(ctx, s, 0, images[:count], labels[:count], Pixels(images[:count])); err != nil {
			return 0, err
		}
		copies, seconds := count*s.Draws, time.Since(started).Seconds()
		switch {
		case lastCopies == 0: // this one also loaded the models
		case copies == whole:
			return seconds, nil
		case seconds > 0.5 && copies > lastCopies && seconds > 1.25*lastSeconds:
			// The difference leaves out what a step costs whatever its size.
			return seconds + (seconds-lastSeconds)/float64(copies-lastCopies)*float64(whole-copies), nil
		}
		lastCopies, lastSeconds = copies, seconds
	}
}
