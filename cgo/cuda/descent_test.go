//go:build gpu

package cuda

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/cgo/cpu"
	"colep/circuit"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/fixture"
	"colep/internal/input/experiment"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
	"colep/internal/run/attack"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// reasoningJob has the fixture's three classes and two concepts, from two networks.
func reasoningJob() *device.Job {
	network := func(seed uint64, width int) device.Model {
		n := plantest.NewNet(seed, plan.Shape{H: 8, W: 8, C: 3})
		x := n.Pool(plan.MaxPool, n.Conv(n.Image, 8, plan.Square(3, 1, 1), plan.None, relu), plan.Square(2, 2, 0))
		p := n.Plan(n.Dense(n.Conv(x, 16, plan.Square(3, 2, 1), plan.None, relu), width, plan.None, identity))
		return device.Model{Plan: must(p.Normalized([]float64{0.5}, []float64{0.1})), Width: width}
	}
	return &device.Job{
		Image: plan.Shape{H: 8, W: 8, C: 3}, Models: []device.Model{network(1, 4), network(2, 2)}, Classes: 3, Leaves: 5,
		Heads: []device.Head{
			{Columns: []int{3, 0, 1, 2}, Leaves: []int{0, 1, -1, 2}, Activation: device.Softmax, Temperature: 2},
			{Columns: []int{4, 5}, Leaves: []int{3, 4}, Activation: device.Sigmoid, Temperature: 0.5},
		},
	}
}

func objectives(t *testing.T) map[string]device.Objective {
	knowledge := *must(experiment.Load(fixture.Experiment(t), nil)).Rules()
	return map[string]device.Objective{
		"none":       {Reasoner: must(circuit.Compile(knowledge, circuit.None))},
		"joint":      {Reasoner: must(circuit.Compile(knowledge, circuit.Joint))},
		"of means":   {Reasoner: must(circuit.Compile(knowledge, circuit.Mixture)), OfMeans: true},
		"likelihood": {Implied: map[int][]bool{3: {true, false, false}, 4: {false, true, true}}},
	}
}

// freeStep is a step of length 1 that no ball or range holds back.
func freeStep(job *device.Job, images, draws int) device.DescentStep {
	step := device.DescentStep{
		Noise: someNoise, Draws: device.Draws{From: 2, To: 2 + draws}, Originals: someImages(images, job.Image),
		Length: 1, Radius: 2, Low: math.Inf(-1), High: math.Inf(1),
	}
	for i := range images {
		step.Labels = append(step.Labels, i%job.Classes)
	}
	step.Current = attack.Pixels(step.Originals)
	return step
}

func descentOn(t testing.TB, d device.Device, job *device.Job, objective device.Objective) device.Descent {
	descent := attack.OnHost(d, job, objective, 1)
	if g, isGPU := d.(*gpu); isGPU {
		descent = must(g.Descent(job, objective))
	}
	t.Cleanup(func() { _ = descent.Close() })
	return descent
}

func distance(a, b []float32) float64 {
	return floats.Distance(reference.Widen(a), reference.Widen(b), 2)
}

// Rounding to fp16 flips a few ReLUs and pools, each of which changes a gradient
// outright. A direction that is off by 0.1 still descends 99.5% as steeply.
var directionTolerances = map[string]float64{"fp32": 1e-3, "fp16": 0.1}

func TestDescentAgreesWithTheCPU(t *testing.T) {
	job, host := reasoningJob(), must(cpu.Open(device.Options{Threads: 1}))
	step := freeStep(job, 3, 3)
	for name, objective := range objectives(t) {
		want := must(descentOn(t, host, job, objective).Step(t.Context(), step))
		for precision, tolerance := range directionTolerances {
			d := descentOn(t, open(t, device.Options{Precision: precision}), job, objective)
			if off := distance(must(d.Step(t.Context(), step)), want); !(off < tolerance) {
				t.Errorf("%s in %s: the steps differ by %g", name, precision, off)
			}
			if precision == "fp16" && d.(*descent).single != nil {
				t.Errorf("%s did not stay in fp16", name)
			}
		}
	}
}

// checkHalfGradient compares the directions that the two precisions find.
func checkHalfGradient(t *testing.T, half, single *gpu, p *plan.Plan) {
	// Every output but the first is a concept, so that each has a slope of its own.
	job, objective := classJob(p), device.Objective{Implied: map[int][]bool{}}
	job.Classes, job.Heads[0].Activation = 1, device.Sigmoid
	for leaf := 1; leaf < job.Leaves; leaf++ {
		objective.Implied[leaf] = []bool{leaf%3 == 0}
	}
	step := freeStep(job, 1, 1)
	got, unsound, err := descentOn(t, half, job, objective).(*descent).half.step(t.Context(), step)
	if err != nil {
		t.Fatal(err)
	}
	want := must(descentOn(t, single, job, objective).Step(t.Context(), step))
	if off := distance(got, want); !(off < directionTolerances["fp16"]) {
		t.Errorf("the steps differ by %g (unsound: %v)", off, unsound)
	}
}

func TestDescentThroughEveryStepInHalf(t *testing.T) {
	half, single := open(t, device.Options{}), open(t, device.Options{Precision: "fp32"})
	for _, c := range slices.Concat(plantest.Forward(1), plantest.ModernForward(1)) {
		t.Run(c.Name, func(t *testing.T) { checkHalfGradient(t, half, single, c.Plan) })
	}
}

// labelProbability is the mean, over the images and fresh noise, of the label's
// probability after reasoning.
func labelProbability(job device.Job, reasoner *circuit.Reasoner, step device.DescentStep) float64 {
	const draws = 200
	job.Scores = []device.Score{{Circuit: reasoner.Program()}}
	s, statistics := must(must(cpu.Open(device.Options{Threads: 1})).Sampler(&job)), job.NewStatistics(len(step.Labels))
	defer s.Close()
	must(0, s.Sample(device.Noise{Seed: 99, Sigma: someNoise.Sigma}, step.Images(), device.Draws{To: draws}, statistics))
	mean := 0.0
	for i, label := range step.Labels {
		mean += float64(statistics[i].Sums[job.Leaves+label]) / device.Unit / draws / float64(len(step.Labels))
	}
	return mean
}

func TestDescentLowersTheObjectiveAsFarAsTheCPU(t *testing.T) {
	const steps, draws, radius = 6, 4, 0.5
	job, objective := reasoningJob(), objectives(t)["joint"]
	drop := func(d device.Device) float64 {
		descent, step := descentOn(t, d, job, objective), freeStep(job, 3, draws)
		step.Length, step.Radius, step.Low, step.High = 2*radius/steps*1.5, radius, 0, 1
		before := labelProbability(*job, objective.Reasoner, step)
		for i := range steps {
			step.Draws = device.Draws{From: i * draws, To: (i + 1) * draws}
			step.Current = must(descent.Step(t.Context(), step))
		}
		for i, image := range step.Images() {
			moved := distance(image.Pixels, step.Originals[i].Pixels)
			if !(moved <= radius && moved > 0.9*radius) || slices.Min(image.Pixels) < 0 || slices.Max(image.Pixels) > 1 {
				t.Errorf("%v moved image %d by %g, to [%g, %g]", d.Engine(), i, moved, slices.Min(image.Pixels), slices.Max(image.Pixels))
			}
		}
		return before - labelProbability(*job, objective.Reasoner, step)
	}
	want := drop(must(cpu.Open(device.Options{Threads: 1})))
	for _, precision := range precisions {
		got := drop(open(t, device.Options{Precision: precision}))
		t.Logf("%s lowers the objective by %.5f, and the CPU by %.5f", precision, got, want)
		if !(want > 0.05 && got > 0.99*want) {
			t.Errorf("%s lowers it too little", precision)
		}
	}
}

func TestDescentCopiesBackOnlyItsResults(t *testing.T) {
	job := reasoningJob()
	step := freeStep(job, 2, 5)
	d := descentOn(t, open(t, device.Options{}), job, objectives(t)["of means"])
	const verdict, fault = 4, alignment
	results := len(step.Originals)*(4*job.Image.Size()+verdict) + fault
	standIn(t, "DOWNLOAD_BYTES", results)
	must(d.Step(t.Context(), step))
	if _, err := d.Step(t.Context(), step); err == nil {
		t.Error("the stand-in driver does not count the bytes")
	}
}

func TestDescentDoesNotDependOnTheBatch(t *testing.T) {
	job, objective := reasoningJob(), objectives(t)["of means"]
	step := freeStep(job, 3, 5)
	want := must(descentOn(t, open(t, device.Options{}), job, objective).Step(t.Context(), step))
	d := descentOn(t, open(t, device.Options{Batch: 6}), job, objective)
	if !slices.Equal(must(d.Step(t.Context(), step)), want) {
		t.Error("batches that cut through images change the step")
	}
	if !slices.Equal(must(d.Step(t.Context(), step.Only([]int{2}))), want[2*job.Image.Size():]) {
		t.Error("an image's step depends on the others")
	}
}

// The gain moves the gradient out of fp16's range, but no activation. It lies on
// the first channel, which only the second image's ReLU lets through. An overflow
// comes before that ReLU, and so meets all the images.
func TestDescentRepeatsUnsoundGradientsInFloat(t *testing.T) {
	for gain, wantUnsound := range map[float32][]int{1e-9: {1}, 3e3: {0, 1, 2}} {
		n := plantest.NewNet(1, vector(8))
		gate := plan.Unchanged("gate", n.Image, 8)
		gate.Activation = relu
		p := n.Plan(n.Dense(n.Add(gate, vector(8)), 2, plan.None, identity))
		p.Steps[1].Weights = []float32{gain, 0.5, 0.3, 0, 0, 0, 0, 0, -gain, -0.5, 0.1, 0, 0, 0, 0, 0}
		job := classJob(p)
		step := freeStep(job, 3, 1)
		step.Noise, step.Labels = device.Noise{}, []int{1, 1, 1}
		for i := range step.Originals {
			step.Originals[i].Pixels = []float32{-1, 1, 1, 0, 0, 0, 0, 0}
		}
		step.Originals[1].Pixels = []float32{1e-3, -1, -1, 0, 0, 0, 0, 0}
		step.Current = attack.Pixels(step.Originals)

		d := descentOn(t, open(t, device.Options{}), job, device.Objective{})
		_, unsound, err := d.(*descent).half.step(t.Context(), step)
		want := must(descentOn(t, must(cpu.Open(device.Options{})), job, device.Objective{}).Step(t.Context(), step))
		if off := distance(must(d.Step(t.Context(), step)), want); err != nil || !slices.Equal(unsound, wantUnsound) || !(off < 1e-2) {
			t.Errorf("gain %g: the images %v were unsound (%v), and the step is off by %g", gain, unsound, err, off)
		}
	}
}

func TestDescentStopsOnMistakes(t *testing.T) {
	job := reasoningJob()
	g, step := open(t, device.Options{}), freeStep(job, 2, 1)
	d := descentOn(t, g, job, device.Objective{})
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := d.Step(stopped, step); !errors.Is(err, context.Canceled) {
		t.Errorf("a step after the end gave %v", err)
	}
	step.Current[len(step.Current)-1] = float32(math.NaN())
	_, err := d.Step(t.Context(), step)
	if bad, isBad := errors.AsType[*device.OutputError](err); !isBad || bad.Image != step.Originals[1].Index {
		t.Errorf("a NaN gave %v", err)
	}
	step.Labels[0] = job.Classes
	_, err = d.Step(t.Context(), step)
	wantError(t, err, "the label 3")
}

// BenchmarkDescent gives the gradients a second through four small networks, as
// in the reference GTSRB experiment, for a block of images.
func BenchmarkDescent(b *testing.B) {
	job := classJob(slices.Repeat([]*plan.Plan{smallCNN()}, sized(4, 1))...)
	for _, precision := range precisions {
		b.Run(precision, func(b *testing.B) {
			d, step := descentOn(b, open(b, device.Options{Precision: precision}), job, device.Objective{}), freeStep(job, sized(64, 1), sized(32, 1))
			must(d.Step(b.Context(), step))
			for b.Loop() {
				must(d.Step(b.Context(), step))
			}
			b.ReportMetric(float64(b.N*len(step.Originals)*step.Draws.Len())/b.Elapsed().Seconds(), "gradients/s")
		})
	}
}
