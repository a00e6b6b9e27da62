package worker

import (
	"colep/internal/run/attack"
	"colep/internal/run/needs"
)

// attack takes one step. The pixels are its whole state, so it resumes exactly.
func (w *Worker) attack(task Task, needed needs.Statistic) (int, error) {
	var err error
	if w.attacker == nil {
		if w.attacker, err = attack.New(w.device, w.models, w.run.Circuits); err != nil {
			return 0, err
		}
	}
	settings := attack.Settings{
		Objective: task.Attack.Objective, Radius: task.Attack.Radius,
		Steps: needed.Target, Draws: w.run.Experiment.Attack.Draws, Noise: task.Noise,
	}
	settings.Noise.Purpose = needs.AttackerNoise
	var pixels []float32
	if task.done(needed.Name) > 0 {
		pixels = task.Block.Statistics[needed.Name].Values
	} else {
		for _, image := range task.Images {
			pixels = append(pixels, image.Pixels...)
		}
	}
	if pixels, err = w.attacker.Step(settings, task.done(needed.Name), task.Images, task.Labels, pixels); err != nil {
		return 0, err
	}
	shape := w.models.Image
	statistic := task.statistic(needed, len(task.Images), shape.H, shape.W, shape.C)
	statistic.Values = pixels
	statistic.Done++
	return int(needed.Passes), nil
}
