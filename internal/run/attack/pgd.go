// Package attack is ℓ2 projected gradient descent on images, with gradients
// averaged over noise. It measures how a method behaves under a real attack;
// no guarantee rests on it.
package attack

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/network/ensemble"
	"colep/internal/network/plan"
	"colep/internal/run/method"
)

// batchValues bounds the noisy pixels that are held at once.
const batchValues = 1 << 23

// Settings describe one attack.
type Settings struct {
	Objective    method.Objective
	Radius       float64
	Steps, Draws int
	Noise        device.Noise // must not be the noise that the result is judged with
}

// Attacker holds the models' forward and gradient plans on one device.
type Attacker struct {
	device            device.Device
	ensemble          *ensemble.Ensemble
	circuits          *method.Circuits
	concepts          map[int][]bool
	forward, gradient []device.Network
}

// New loads the models, which must all be native.
func New(dev device.Device, models *ensemble.Ensemble, circuits *method.Circuits) (*Attacker, error) {
	if err := models.RequireNative("an attack"); err != nil {
		return nil, err
	}
	a := &Attacker{device: dev, ensemble: models, circuits: circuits, concepts: circuits.ConceptsOfClasses()}
	for _, model := range models.Models {
		if err := a.load(model.Plan); err != nil {
			a.Close()
			return nil, fmt.Errorf("%s: %w", model.Name, err)
		}
	}
	return a, nil
}

func (a *Attacker) load(p *plan.Plan) error {
	forward, err := a.device.Load(p)
	if err != nil {
		return err
	}
	a.forward = append(a.forward, forward)
	backward, err := plan.Gradient(p)
	if err != nil {
		return err
	}
	gradient, err := a.device.Load(backward)
	if err != nil {
		return err
	}
	a.gradient = append(a.gradient, gradient)
	return nil
}

// Close releases the device's memory.
func (a *Attacker) Close() {
	for _, network := range slices.Concat(a.forward, a.gradient) {
		_ = network.Close()
	}
}

// Step takes the given step from the current [image][pixel] images, and returns
// the next. Each step has length 2·Radius/Steps and its own noisy copies.
func (a *Attacker) Step(s Settings, step int, originals []device.Image, labels []int, current []float32) ([]float32, error) {
	noise, draws := device.Noise{}, device.Draws{To: 1}
	if s.Objective.Noisy() {
		noise, draws = s.Noise, device.Draws{From: step * s.Draws, To: (step + 1) * s.Draws}
	}
	size := a.ensemble.Image.Size()
	images := slices.Clone(originals)
	for i := range images {
		images[i].Pixels = current[i*size:][:size]
	}
	next := make([]float32, len(current))
	group := max(1, batchValues/(size*draws.Len()))
	for first := 0; first < len(images); first += group {
		last := min(len(images), first+group)
		gradients, err := a.Gradients(s.Objective, noise, draws, images[first:last], labels[first:last])
		if err != nil {
			return nil, err
		}
		for i := first; i < last; i++ {
			descend(next[i*size:][:size], originals[i].Pixels, images[i].Pixels, gradients[(i-first)*size:][:size], 2*s.Radius/float64(s.Steps), s.Radius)
		}
	}
	return next, nil
}

// Gradients is the objective's derivative by each image's pixels, up to a
// positive factor per image.
func (a *Attacker) Gradients(objective method.Objective, noise device.Noise, draws device.Draws, images []device.Image, labels []int) ([]float64, error) {
	noisy, err := a.device.Noisy(noise, images, draws)
	if err != nil {
		return nil, err
	}
	heads, size := a.ensemble.Heads, a.ensemble.Image.Size()
	rows := len(images) * draws.Len()
	logits := make([]float32, rows*heads.Columns)
	err = a.eachModel(objective, func(model, column, width int) error {
		outputs, err := a.forward[model].Forward(noisy)
		for row := range len(outputs) / width {
			copy(logits[row*heads.Columns+column:], outputs[row*width:][:width])
		}
		return err
	})
	if err = errors.Join(err, a.ensemble.Explain(heads.Check(logits, images))); err != nil {
		return nil, err
	}
	byLeaf, err := a.slopes(objective, heads.Forward(logits), labels)
	if err != nil {
		return nil, err
	}
	byLogit := heads.Backward(logits, byLeaf)
	// A confident model's derivative would vanish in float32.
	for image := range slices.Chunk(byLogit, draws.Len()*heads.Columns) {
		if largest := floats.Norm(image, math.Inf(1)); largest > 1e-300 {
			floats.Scale(1/largest, image)
		}
	}
	gradients := make([]float64, len(images)*size)
	err = a.eachModel(objective, func(model, column, width int) error {
		own := make([]float32, rows*width)
		for i := range own {
			own[i] = float32(byLogit[i/width*heads.Columns+column+i%width])
		}
		byPixel, err := a.gradient[model].Forward(noisy, own)
		for row := range len(byPixel) / size {
			sum := gradients[row/draws.Len()*size:][:size]
			for pixel, slope := range byPixel[row*size:][:size] {
				sum[pixel] += float64(slope)
			}
		}
		return err
	})
	if total := floats.Sum(gradients); err == nil && (math.IsNaN(total) || math.IsInf(total, 0)) {
		err = fmt.Errorf("the attack's gradient is not finite on one of the %d images from image %d", len(images), images[0].Index)
	}
	return gradients, err
}

// eachModel visits the models that the objective reads.
func (a *Attacker) eachModel(objective method.Objective, visit func(model, column, width int) error) error {
	classModels := a.ensemble.Heads.Source()[:a.ensemble.Heads.Classes]
	column := 0
	for i, model := range a.ensemble.Models {
		if objective.Reasoning != method.None || slices.Contains(classModels, i) {
			if err := visit(i, column, model.Width()); err != nil {
				return err
			}
		}
		column += model.Width()
	}
	return nil
}

// descend moves against the gradient, then back into the ball and into [0, 1].
func descend(next, original, current []float32, gradient []float64, length, radius float64) {
	offset := make([]float64, len(next))
	for i := range offset {
		offset[i] = float64(current[i]) - float64(original[i])
	}
	if norm := floats.Norm(gradient, 2); norm > 0 {
		floats.AddScaled(offset, -length/norm, gradient)
	}
	if norm, inside := floats.Norm(offset, 2), radius*(1-1e-9); norm > inside {
		floats.Scale(inside/norm, offset)
	}
	for i, origin := range original {
		next[i] = float32(max(0, min(1, float64(origin)+offset[i])))
		// Rounding away from the original could leave the ball.
		if math.Abs(float64(next[i])-float64(origin)) > math.Abs(offset[i]) {
			next[i] = math.Nextafter32(next[i], origin)
		}
	}
}
