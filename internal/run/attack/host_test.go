package attack

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"colep/cgo/cpu"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/network/plan"
)

// watchedDevice counts the networks that are loaded, and calls a function at each batch.
type watchedDevice struct {
	device.Device
	loaded, mostLoaded int
	onBatch            func(copies int)
}

type watchedNetwork struct {
	device.Network
	owner *watchedDevice
}

func (d *watchedDevice) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	if d.onBatch != nil {
		d.onBatch(len(images) * draws.Len())
	}
	return d.Device.Noisy(noise, images, draws)
}

func (d *watchedDevice) Load(p *plan.Plan) (device.Network, error) {
	d.loaded++
	d.mostLoaded = max(d.mostLoaded, d.loaded)
	return watchedNetwork{must(d.Device.Load(p)), d}, nil
}

func (n watchedNetwork) Close() error {
	n.owner.loaded--
	return n.Network.Close()
}

// fixtureAttack is an attack on five images of the fixture.
type fixtureAttack struct {
	attacker *Attacker
	device   *watchedDevice
	settings Settings
	images   []device.Image
	labels   []int
}

func newFixtureAttack(t *testing.T, threads int) *fixtureAttack {
	exp := must(experiment.Load(fixture.Experiment(t), nil))
	f := &fixtureAttack{device: &watchedDevice{Device: must(cpu.Open(device.Options{Threads: 1}))}}
	f.attacker = must(New(f.device, must(ensemble.Load(exp, fixture.Shape, 1)), certificate.NewCircuits(exp), threads))
	t.Cleanup(f.attacker.Close)
	f.settings = Settings{
		Objective: certificate.Objective{Reasoning: certificate.Mixture, Smoothing: certificate.PerDraw},
		Radius:    0.3, High: 1, Steps: 3, Draws: 21, Noise: device.Noise{Seed: 1, Purpose: 2, Sigma: 0.25},
	}
	pixels, labels := fixture.Data(3)
	for i, own := range slices.Collect(slices.Chunk(pixels, fixture.Shape.Size()))[:5] {
		f.images, f.labels = append(f.images, device.Image{Index: uint32(i), Pixels: own}), append(f.labels, int(labels[i]))
	}
	return f
}

func (f *fixtureAttack) run(ctx context.Context) (pixels []float32, err error) {
	pixels = Pixels(f.images)
	for step := 0; step < f.settings.Steps && err == nil; step++ {
		pixels, err = f.attacker.Step(ctx, f.settings, step, f.images, f.labels, pixels)
	}
	return pixels, err
}

func TestAttackedPixelsDoNotDependOnTheThreads(t *testing.T) {
	var results [][]float32
	for _, threads := range []int{1, 6} { // batches start within an image, or hold two
		f := newFixtureAttack(t, threads)
		var all []float32
		for _, f.settings.Objective = range []certificate.Objective{
			{Reasoning: certificate.None, Smoothing: certificate.Noiseless},
			{Reasoning: certificate.Joint, Smoothing: certificate.PerDraw},
			{Reasoning: certificate.Mixture, Smoothing: certificate.OfLeaves},
			{Reasoning: certificate.Mixture, Smoothing: certificate.PerDraw, Paper: true},
			{Reasoning: certificate.None, Smoothing: certificate.PerDraw, Paper: true},
		} {
			all = append(all, must(f.run(t.Context()))...)
		}
		results = append(results, all)
	}
	if !slices.Equal(results[0], results[1]) {
		t.Error("the pixels differ")
	}
}

func TestStepIsGivenUpAfterOneBatch(t *testing.T) {
	f := newFixtureAttack(t, 1)
	ctx, stop := context.WithCancel(t.Context())
	var batches []int
	f.device.onBatch = func(copies int) {
		batches = append(batches, copies)
		stop()
	}
	if _, err := f.run(ctx); !errors.Is(err, context.Canceled) || !slices.Equal(batches, []int{8}) {
		t.Errorf("got %v after the batches %v", err, batches)
	}
}

func TestLargeModelsTakeTurns(t *testing.T) {
	f := newFixtureAttack(t, 1)
	want := must(f.run(t.Context()))
	if f.device.mostLoaded != 4 {
		t.Errorf("%d small networks stayed loaded, of 4", f.device.mostLoaded)
	}
	f.attacker.Close()

	// A large tensor that nothing reads counts, and costs nothing.
	model := f.attacker.ensemble.Models[0]
	large := *model.Plan
	large.Shapes = append(slices.Clone(large.Shapes), plan.Shape{H: 1, W: 1, C: keptValues})
	unread := plan.Step{Op: plan.Slice, In: large.Inputs, Out: plan.Value(len(large.Shapes) - 1), Residual: plan.None, Window: plan.Square(1, 1, 0)}
	large.Steps = append(slices.Clone(large.Steps), unread)
	model.Plan, f.device.mostLoaded = &large, 0
	if err := f.attacker.load(f.settings.Objective); err != nil {
		t.Fatal(err)
	}
	f.attacker.descent.(*hostDescent).forward[0].branch.Plan = large.Pruned()
	if got := must(f.run(t.Context())); !slices.Equal(got, want) || f.device.mostLoaded != 1 || f.device.loaded != 0 {
		t.Errorf("%d networks were loaded at once; the pixels are the same: %t", f.device.mostLoaded, slices.Equal(got, want))
	}
}

func TestPixelsKeepToTheirOwnRange(t *testing.T) {
	f := newFixtureAttack(t, 1)
	f.settings.Radius, f.settings.Low, f.settings.High = 20, -0.5, math.Inf(1)
	if pixels := must(f.run(t.Context())); slices.Min(pixels) != -0.5 || slices.Max(pixels) <= 1 {
		t.Errorf("the pixels lie in [%g, %g]", slices.Min(pixels), slices.Max(pixels))
	}
}
