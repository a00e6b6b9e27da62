package attack

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/cgo/cpu"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/fixture"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	exp := must(experiment.Load(fixture.Experiment(t), []string{"models.0.temperature=2", "models.1.normalize={mean: 0.4, std: 2}"}))
	models, dev, circuits := must(ensemble.Load(exp, fixture.Shape, 1)), must(cpu.Open(device.Options{})), certificate.NewCircuits(exp)
	defer dev.Close()
	attacker := must(New(dev, models, circuits, 1))
	defer attacker.Close()
	pixels, labels := fixture.Data(3)
	size, label := fixture.Shape.Size(), int(labels[0])
	images := []device.Image{{Index: 7, Pixels: pixels[:size]}}
	noise, draws := device.Noise{Seed: 1, Sigma: 0.1}, device.Draws{From: 2, To: 5}
	noisy := must(dev.Noisy(noise, images, draws))

	value := func(objective certificate.Objective, pixel int, step float64) (total float64) {
		reasoner, means := must(circuits.Circuit(objective.Reasoning)), make([]float64, 5)
		for noisyCopy := range slices.Chunk(noisy, size) {
			input := make([]float64, size)
			for i, v := range noisyCopy {
				input[i] = float64(v)
			}
			input[pixel] += step
			classes, concepts := reference.Forward(models.Models[0].Plan, input), reference.Forward(models.Models[1].Plan, input)
			floats.Scale(0.5, classes)
			var leaves []float64
			for _, z := range classes {
				leaves = append(leaves, math.Exp(z-floats.LogSumExp(classes)))
			}
			for _, z := range concepts {
				leaves = append(leaves, 1/(1+math.Exp(-z)))
			}
			floats.AddScaled(means, 1/float64(draws.Len()), leaves)
			if has := min(label, 1); objective.Paper {
				total += math.Log(leaves[label] * leaves[3+has] * (1 - leaves[4-has]))
			} else {
				total += must(reasoner.Marginals(leaves))[label]
			}
		}
		if objective.Smoothing == certificate.OfLeaves {
			return must(reasoner.Marginals(means))[label]
		}
		return total
	}
	for _, objective := range []certificate.Objective{
		{Reasoning: certificate.None, Smoothing: certificate.PerDraw},
		{Reasoning: certificate.Joint, Smoothing: certificate.PerDraw},
		{Reasoning: certificate.Mixture, Smoothing: certificate.OfLeaves},
		{Reasoning: certificate.Mixture, Smoothing: certificate.PerDraw, Paper: true},
	} {
		if err := attacker.load(objective); err != nil {
			t.Fatal(err)
		}
		got := must(attacker.descent.(*hostDescent).gradients(t.Context(), noisyCopies{noise, images, draws}, []int{label}))
		want := make([]float64, size)
		for pixel := range want {
			want[pixel] = value(objective, pixel, 1e-6) - value(objective, pixel, -1e-6)
		}
		floats.Scale(1/floats.Norm(got, 2), got)
		floats.Scale(1/floats.Norm(want, 2), want)
		if distance := floats.Distance(got, want, 2); !(distance < 1e-4) {
			t.Errorf("%s: the direction is off by %g", objective, distance)
		}
	}
}

func TestStepsStayInTheBallAndTheCube(t *testing.T) {
	original, next := []float32{0, 1, 0.3, 0.7}, make([]float32, 4)
	descend(next, original, original, []float64{1, -1, 1, -1}, device.DescentStep{Length: 5, Radius: 0.2, High: 1})
	if want := []float32{0, 1, 0.2, 0.8}; next[0] != 0 || next[1] != 1 || next[2] < want[2] || next[3] > want[3] || next[2] > 0.2001 || next[3] < 0.7999 {
		t.Errorf("got %v, want just inside %v", next, want)
	}
}
