package worker

import (
	"context"
	"fmt"
	"slices"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/run/attack"
	"colep/internal/run/needs"
)

func (w *Worker) prepareAttack(wanted *needs.Attack, noise device.Noise) (settings attack.Settings, err error) {
	if w.attacker == nil {
		w.attacker, err = attack.New(w.device, w.models, w.run.Circuits, w.threads)
	}
	given := w.run.Experiment.Attack
	low, high := w.run.Images.Entry.Bounds()
	noise.Purpose = certificate.AttackerNoise
	return attack.Settings{
		Objective: wanted.Objective, Radius: wanted.Radius, Low: float64(low), High: float64(high),
		Steps: given.Steps, Draws: given.Draws, Noise: noise,
	}, err
}

// attackStep takes one step. The pixels are its whole state, so it resumes exactly.
func (w *Worker) attackStep(ctx context.Context, task Task, needed needs.Statistic) error {
	settings, err := w.prepareAttack(task.Attack, task.Noise)
	if err != nil {
		return err
	}
	pixels, step := attack.Pixels(task.Images), task.done(needed.Name)
	if step > 0 {
		pixels = task.Block.Statistics[needed.Name].Values
	}
	if pixels, err = w.attacker.Step(ctx, settings, step, task.Images, task.Labels, pixels); err != nil {
		return err
	}
	shape := w.models.Image
	statistic := task.statistic(needed, len(task.Images), shape.H, shape.W, shape.C)
	statistic.Values = pixels
	statistic.Done++
	return nil
}

// AttackCost estimates the seconds that this device needs to make a set's attacked
// images, by timing part of a step. It is 0 for a set whose images colep does not attack.
func (w *Worker) AttackCost(ctx context.Context, inputs *Inputs, set *needs.ImageSet) (seconds float64, err error) {
	if !set.Needs(needs.PixelsName) || len(set.Images) == 0 {
		return 0, nil
	}
	settings, err := w.prepareAttack(set.Attack, w.run.Noise(set))
	if err != nil {
		return 0, err
	}
	images, err := inputs.Read(set.BlockImages(0))
	if err != nil {
		return 0, err
	}
	perBlock, err := w.attacker.StepSeconds(ctx, settings, images, inputs.Labels(set.BlockImages(0)))
	steps := settings.Steps * len(set.Images)
	return perBlock / float64(len(images)) * float64(steps), err
}

// checkAttackable refuses models that can neither be attacked nor replay an attack.
func (w *Inputs) checkAttackable() error {
	const remedy = "there can be no attack unless every model is a recording with the attack's draws beside it, as keep_draws writes them"
	exp := w.Experiment
	recorded := slices.IndexFunc(exp.Models, func(m experiment.Model) bool { return m.Recorded != "" })
	switch {
	case exp.Attack == nil || readout.Replayable(w.Models.Records()):
		return nil
	case w.attacked != nil && recorded >= 0:
		return exp.Models[recorded].At.Errorf("attack.images must pass through the networks, and this one is only a recording; %s", remedy)
	case w.attacked != nil:
		return nil
	}
	err := w.Models.RequireNative("an attack")
	if recorded >= 0 {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}

func (w *Inputs) checkReplays(run *needs.Run) error {
	if !run.Replays() {
		return nil
	}
	for _, set := range run.ImageSets[1:] {
		if err := w.Models.CheckAttack(set.Name, run.AttackSettings(), set.Images, run.Draws()); err != nil {
			return err
		}
	}
	return nil
}
