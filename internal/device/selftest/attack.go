package selftest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

// attackChecks are for a device that takes an attack's steps by itself.
func attackChecks() []Check {
	ofJoint := func(ofMeans bool) func(device.Device) error {
		return func(d device.Device) error {
			reasoner, err := mixedReasoner()
			if err != nil {
				return err
			}
			return checkStep(d, device.Objective{Reasoner: reasoner, OfMeans: ofMeans})
		}
	}
	likelihood := device.Objective{Implied: map[int][]bool{5: {true, false, true, false, false}, 8: {false, true, true, true, false}}}
	return []Check{
		{"attack/every draw", ofJoint(false)},
		{"attack/means", ofJoint(true)},
		{"attack/likelihood", func(d device.Device) error { return checkStep(d, likelihood) }},
	}
}

// mixedReasoner has rules over the leaves of mixedJob.
func mixedReasoner() (*circuit.Reasoner, error) {
	knowledge := circuit.Knowledge{Classes: []string{"a", "b", "c", "d", "e"}, Concepts: []string{"w", "x", "y", "z"}}
	var rules []circuit.Rule
	for i, concept := range knowledge.Concepts {
		rules = append(rules, circuit.Rule{If: []circuit.Literal{{Name: knowledge.Classes[i]}}, Then: []circuit.Literal{{Name: concept}}, Weight: 1.5})
	}
	knowledge.Circuits = []circuit.Circuit{{Name: "rules", Rules: rules}}
	return circuit.Compile(knowledge, circuit.Joint)
}

// checkStep takes a step that the ball and the pixels' range both hold back.
func checkStep(d device.Device, objective device.Objective) error {
	job := mixedJob()
	step := device.DescentStep{
		Noise: testNoise, Draws: device.Draws{From: 2, To: 5}, Originals: randomImages(2, job.Image.Size()), Labels: []int{2, 0},
		Length: 1, Radius: 0.5, High: 1,
	}
	step.Current = slices.Concat(step.Originals[0].Pixels, step.Originals[1].Pixels)
	descent, err := d.(device.Descender).Descent(job, objective)
	if err != nil {
		return err
	}
	defer descent.Close()
	next, err := descent.Step(context.Background(), step)
	if err != nil {
		return err
	}
	// Rounding to fp16 flips a few ReLUs, each of which changes a gradient outright.
	tolerance := map[string]float64{"fp32": 1e-3, "fp16": 0.1}[d.Engine().Precision]
	for i, image := range step.Originals {
		gradient, err := gradientOf(job, objective, step, i)
		if err != nil {
			return err
		}
		want := reference.Widen(image.Pixels)
		floats.AddScaled(want, -step.Radius/floats.Norm(gradient, 2), gradient)
		for pixel, value := range want {
			want[pixel] = max(step.Low, min(step.High, value))
		}
		if off := floats.Distance(reference.Widen(next[i*len(want):][:len(want)]), want, 2) / step.Radius; !(off <= tolerance) {
			return fmt.Errorf("a step is off by %.2g of its length, and at most %.2g is allowed", off, tolerance)
		}
	}
	return nil
}

// gradientOf differentiates the objective by the logits numerically, and carries
// that back to one image's pixels.
func gradientOf(job *device.Job, objective device.Objective, step device.DescentStep, image int) ([]float64, error) {
	var copies [][]float64
	var logits []float64
	for draw := step.Draws.From; draw < step.Draws.To; draw++ {
		noisy := reference.Noisy(step.Noise, step.Originals[image], draw)
		copies, logits = append(copies, noisy), append(logits, reference.Logits(job, noisy)...)
	}
	value := func(logits []float64) float64 { return objectiveOf(job, objective, logits, step.Labels[image]) }
	byLogit, gradient := fd.Gradient(nil, value, logits, &fd.Settings{Formula: fd.Central}), make([]float64, job.Image.Size())
	for _, branch := range job.Branches() {
		backward, err := plan.Gradient(branch.Plan)
		if err != nil {
			return nil, err
		}
		for i, noisy := range copies {
			floats.Add(gradient, reference.Forward(backward, noisy, byLogit[i*job.Width()+branch.Column:][:branch.Plan.OutputSize()]))
		}
	}
	return gradient, nil
}

// objectiveOf takes one image's [draw][column] logits.
func objectiveOf(job *device.Job, objective device.Objective, logits []float64, label int) (total float64) {
	means := make([]float64, job.Leaves)
	for row := range slices.Chunk(logits, job.Width()) {
		leaves := reference.Leaves(job, row)
		floats.AddScaled(means, float64(job.Width())/float64(len(logits)), leaves)
		if objective.Reasoner != nil {
			total += reference.Circuit(objective.Reasoner.Program(), leaves)[label]
			continue
		}
		total += math.Log(leaves[label])
		for leaf, has := range objective.Implied {
			if has[label] {
				total += math.Log(leaves[leaf])
			} else {
				total += math.Log(1 - leaves[leaf])
			}
		}
	}
	if objective.OfMeans {
		return reference.Circuit(objective.Reasoner.Program(), means)[label]
	}
	return total
}
