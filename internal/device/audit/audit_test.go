package audit

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"colep/cgo/cpu"
	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func processor() device.Device { return must(cpu.Open(device.Options{Threads: 1})) }

const classes, leaves = 4, 7

// jobOf scores a network of four classes and three concepts in every way, with
// rules of the given weight.
func jobOf(p *plan.Plan, concepts device.HeadActivation, weight float64) *device.Job {
	knowledge := circuit.Knowledge{Classes: []string{"a", "b", "c", "d"}, Concepts: []string{"x", "y", "z"}, ClosedWorld: true}
	for i, class := range knowledge.Classes {
		rule := circuit.Rule{If: []circuit.Literal{{Name: class}}, Then: []circuit.Literal{{Name: knowledge.Concepts[i%3]}}, Weight: weight}
		knowledge.Circuits = append(knowledge.Circuits, circuit.Circuit{Name: class, Weight: weight, Rules: []circuit.Rule{rule}})
	}
	job := &device.Job{
		Image: plan.Shape{H: 1, W: 1, C: 1}, Models: []device.Model{{Plan: p, Width: leaves}}, Classes: classes, Leaves: leaves,
		Heads: []device.Head{
			{Columns: []int{0, 1, 2, 3}, Leaves: []int{0, 1, 2, 3}, Temperature: 0.7},
			{Columns: []int{4, 5, 6}, Leaves: []int{4, 5, 6}, Activation: concepts, Temperature: 1.3},
		},
	}
	if p != nil {
		job.Image = p.InputShape()
	}
	for _, program := range []*circuit.Program{nil, must(circuit.Compile(knowledge, circuit.Joint)).Program(), must(circuit.Compile(knowledge, circuit.Mixture)).Program()} {
		job.Scores = append(job.Scores, device.Score{Circuit: program, Histogram: true}, device.Score{Circuit: program, Kind: device.Vote},
			device.Score{Circuit: program, Kind: device.APS, Penalty: 0.1, FreeRanks: 1, Histogram: true})
	}
	return job
}

func denseJob(shape plan.Shape) *device.Job {
	n := plantest.NewNet(1, shape)
	return jobOf(n.Plan(n.Dense(n.Image, leaves, plan.None, plan.Activation{})), device.Sigmoid, 1.5)
}

// wideJob is a network of about 2e4·channels² operations.
func wideJob(channels int) *device.Job {
	n, window := plantest.NewNet(1, plan.Shape{H: 32, W: 32, C: 3}), plan.Square(3, 1, 1)
	x := n.Conv(n.Conv(n.Image, channels, window, plan.None, plan.Activation{}), channels, window, plan.None, plan.Activation{})
	return jobOf(n.Plan(n.Dense(n.GlobalAverage(x), leaves, plan.None, plan.Activation{})), device.Sigmoid, 1.5)
}

func imagesOf(job *device.Job, count int, scale float32) []device.Image {
	random, images := rand.New(rand.NewPCG(1, 2)), make([]device.Image, count)
	for i := range images {
		images[i] = device.Image{Index: uint32(10 + i), Uniform: random.Float32()}
		for range job.Image.Size() {
			images[i].Pixels = append(images[i].Pixels, scale*random.Float32())
		}
	}
	return images
}

var (
	smallImage = plan.Shape{H: 3, W: 4, C: 3}
	someNoise  = device.Noise{Seed: 5, Purpose: 1, Sigma: 0.25}
)

// sampleInSteps makes calls of growing size that add to one another.
func sampleInSteps(d device.Device, job *device.Job, noise device.Noise, images []device.Image, draws int) ([]device.Statistics, error) {
	s, all := must(d.Sampler(job)), job.NewStatisticsOf(len(images), device.Draws{To: draws})
	defer s.Close()
	for step := (device.Draws{To: 1}); step.From < draws; step = (device.Draws{From: step.To, To: min(draws, 16*step.To)}) {
		if err := s.Sample(noise, images, step, all); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func TestSoundDevicePassesWithItsOwnResults(t *testing.T) {
	for _, shape := range []plan.Shape{smallImage, {H: 1, W: 1, C: 1}, {H: 1, W: 1, C: 41}} {
		job := denseJob(shape)
		for i, c := range []struct{ sigma, scale float32 }{{0.25, 1}, {0, 1}, {1e-9, 1}, {1e-42, 0}, {64, 255}, {1e-3, 1e9}, {1e30, 1e30}} {
			noise, images, draws := device.Noise{Seed: 1, Sigma: c.sigma}, imagesOf(job, []int{1, 17}[i%2], c.scale), []int{20, 1, 1100}[i%3]
			audited := Device(processor(), []device.Device{nil, processor()}[i/2%2])
			got, err := sampleInSteps(audited, job, noise, images, draws)
			_, failure := audited.Noisy(noise, images, device.Draws{To: 3})
			if err := errors.Join(err, failure); err != nil {
				t.Errorf("%v, %+v: %v", shape, c, err)
			} else if !reflect.DeepEqual(got, must(sampleInSteps(processor(), job, noise, images, draws))) {
				t.Errorf("%v, %+v: the audit changes the statistics", shape, c)
			}
		}
	}
}

func TestBoundsHoldForAnyLogits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, weight := range []float64{0.1, 5, circuit.MaxWeight, -circuit.MaxWeight} {
		for _, concepts := range []device.HeadActivation{device.Sigmoid, device.Softmax, device.Probability} {
			var logits []float32
			images := make([]device.Image, 300)
			for i := range images {
				images[i].Uniform = random.Float32()
				scale := []float64{1e-7, 1, 10, 40, 100, 1e4, 1e37}[i%7]
				for column := range leaves {
					z := []float64{random.NormFloat64(), math.Round(random.NormFloat64()), 1 + 1e-7*random.NormFloat64()}[i%3] * scale
					if concepts == device.Probability && column >= classes {
						z = 1 / (1 + math.Exp(z))
					}
					logits = append(logits, float32(z))
				}
			}
			s := must(Device(processor(), nil).Sampler(jobOf(nil, concepts, weight))).(*sampler)
			if _, err := s.singles(logits, images); err != nil {
				t.Errorf("weight %g, concepts %v: %v", weight, concepts, err)
			}
		}
	}
}

func TestBoundsAreNarrow(t *testing.T) {
	for column, bounds := range boundsOfRow(jobOf(nil, device.Sigmoid, 5), []float32{0.3, -1, 2, 0, 1, -2, 0.5}, 0.3) {
		if !(bounds.high-bounds.low < 5e-3) {
			t.Errorf("column %d may be anything in %v", column, bounds)
		}
	}
}

// faulty is the CPU with something wrong. Its hooks may be nil.
type faulty struct {
	device.Device
	call       func(noise *device.Noise, images []device.Image, draws *device.Draws)
	logits     func(logits []float32, width int)
	statistics func(device.Statistics)
	passes     *int // counts the rows that networks are run on
}

type faultySampler struct {
	device.Sampler
	fault faulty
	job   *device.Job
}

func (f faulty) Sampler(job *device.Job) (device.Sampler, error) {
	inner, err := f.Device.Sampler(job)
	return faultySampler{inner, f, job}, err
}

func (f faulty) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	images = slices.Clone(images)
	f.call(&noise, images, &draws)
	return f.Device.Noisy(noise, images, draws)
}

func (s faultySampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	if images = slices.Clone(images); s.fault.call != nil {
		s.fault.call(&noise, images, &draws)
	}
	logits, err := s.Sampler.Logits(noise, images, draws)
	if isProbe := s.job.Classes == 1; !isProbe && s.fault.logits != nil {
		s.fault.logits(logits, s.job.Width())
	} else if !isProbe && s.fault.passes != nil {
		*s.fault.passes += len(images) * draws.Len()
	}
	return logits, err
}

func (s faultySampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	err := s.Sampler.Reduce(logits, images, draws, into)
	if s.fault.statistics != nil {
		s.fault.statistics(into[len(into)-1])
	}
	return err
}

func (s faultySampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	return s.Reduce(must(s.Logits(noise, images, draws)), images, draws, into)
}

var noiseFaults = map[string]func(*device.Noise, []device.Image, *device.Draws){
	"1% too little": func(noise *device.Noise, _ []device.Image, _ *device.Draws) { noise.Sigma *= 0.99 },
	"half the seed": func(noise *device.Noise, _ []device.Image, _ *device.Draws) { noise.Seed <<= 32 },
	"another's noise": func(_ *device.Noise, images []device.Image, _ *device.Draws) {
		images[len(images)-1].Index = images[0].Index
	},
	"another's pixels": func(_ *device.Noise, images []device.Image, _ *device.Draws) {
		images[0].Pixels = images[len(images)-1].Pixels
	},
	"draws of 16 bits": func(_ *device.Noise, _ []device.Image, d *device.Draws) {
		d.From, d.To = d.From&0xffff, d.From&0xffff+d.Len()
	},
}

func TestWrongNoiseIsCaughtAtAnySigma(t *testing.T) {
	job := denseJob(smallImage)
	for name, fault := range noiseFaults {
		for _, sigma := range []float32{1e-9, 0.25, 1e6} {
			d := Device(faulty{Device: processor(), call: fault}, nil)
			if _, err := sampleInSteps(d, job, device.Noise{Seed: 1, Sigma: sigma}, imagesOf(job, 1, 1), 1); !errors.Is(err, ErrMismatch) {
				t.Errorf("%s at σ = %g gave %v", name, sigma, err)
			}
		}
		d := Device(faulty{Device: processor(), call: fault}, nil)
		if _, err := d.Noisy(someNoise, imagesOf(job, 2, 1), device.Draws{From: 1 << 16, To: 1<<16 + 2}); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s in noisy copies gave %v", name, err)
		}
	}
}

// An image that saturates every score must hide none of these.
func TestWrongStatisticsAreCaught(t *testing.T) {
	job := denseJob(smallImage)
	swap := func(values []uint64, i int) { values[i], values[i+1] = values[i+1], values[i] }
	for name, fault := range map[string]func(device.Statistics){
		"swapped concepts": func(s device.Statistics) { swap(s.Sums, classes); swap(s.Squares, classes) },
		"swapped votes":    func(s device.Statistics) { swap(s.Sums, leaves+classes); swap(s.Squares, leaves+classes) },
		"smaller squares":  func(s device.Statistics) { s.Squares[1] -= s.Squares[1] / 100 },
		"reversed list":    func(s device.Statistics) { slices.Reverse(s.DrawBins[:s.Listed.Len()]) },
		"shifted counts":   func(s device.Statistics) { copy(s.Histograms, s.Histograms[min(1, len(s.Histograms)):]) },
	} {
		d := Device(faulty{Device: processor(), statistics: fault}, nil)
		if _, err := sampleInSteps(d, job, someNoise, imagesOf(job, 1, 1e6), 1); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestFaultsOfLargeCallsAreCaught(t *testing.T) {
	job := denseJob(smallImage)
	for name, d := range map[string]faulty{
		"noise": {call: func(noise *device.Noise, _ []device.Image, draws *device.Draws) {
			if draws.Len() > 100 {
				noise.Sigma /= 2
			}
		}},
		"network": {logits: func(logits []float32, width int) {
			if len(logits) > 1000*width {
				copy(logits[len(logits)-width:], logits[len(logits)-2*width:])
			}
		}},
		"list": {statistics: func(s device.Statistics) {
			if s.Listed.Len() > 100 {
				slices.Reverse(s.DrawBins[:s.Listed.Len()])
			}
		}},
	} {
		d.Device = processor()
		if _, err := sampleInSteps(Device(d, nil), job, someNoise, imagesOf(job, 16, 1), 16); err != nil {
			t.Errorf("%s: small calls gave %v", name, err)
		}
		if _, err := sampleInSteps(Device(d, nil), job, someNoise, imagesOf(job, 16, 1), 200); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s: large calls gave %v", name, err)
		}
	}
}

func TestEveryCallIsCheckedAndAFailureLasts(t *testing.T) {
	job := denseJob(smallImage)
	for name, c := range map[string]struct {
		draws int
		fault func(device.Statistics)
	}{
		"lost count": {1100, func(s device.Statistics) { s.Histograms[slices.Index(s.Histograms, 1)]-- }},
		"extra vote": {300, func(s device.Statistics) {
			s.Sums[leaves+classes] += device.Unit
			s.Squares[leaves+classes] += device.Unit
		}},
		"no squares": {300, func(s device.Statistics) { clear(s.Squares) }},
		"high bins": {8, func(s device.Statistics) {
			for draw := range 8 {
				s.DrawBins[draw] += 2
			}
		}},
	} {
		broken, images, draws := false, imagesOf(job, 2, 1), device.Draws{To: c.draws}
		s := must(Device(faulty{Device: processor(), statistics: func(s device.Statistics) {
			if broken {
				c.fault(s)
			}
		}}, nil).Sampler(job))
		for call := range 3 {
			broken = call == 1
			if err := s.Sample(someNoise, images, draws, job.NewStatisticsOf(2, draws)); errors.Is(err, ErrMismatch) != (call > 0) {
				t.Errorf("%s: call %d gave %v", name, call, err)
			}
		}
	}
}

func TestWrongNetworksAreCaught(t *testing.T) {
	for _, job := range []*device.Job{denseJob(smallImage), wideJob(190)} {
		d := faulty{Device: processor(), logits: func(logits []float32, width int) {
			for row := range slices.Chunk(logits, width) {
				row[2] += 0.1
			}
		}}
		s, images := must(Device(d, processor()).Sampler(job)).(*sampler), imagesOf(job, 1, 1)
		_, err := s.Logits(someNoise, images, device.Draws{To: 1})
		if err == nil && s.networks != nil {
			for len(s.networks) == 0 {
				time.Sleep(time.Millisecond)
			}
			_, err = s.Logits(someNoise, images, device.Draws{To: 1})
		}
		if !errors.Is(err, ErrMismatch) {
			t.Errorf("a network of %d operations gave %v", s.cost, err)
		}
	}
}

func TestSlowNetworksRunNoExtraDrawOnTheCPU(t *testing.T) {
	job, passes := wideJob(110), 0
	images := imagesOf(job, 2, 1)
	got := must(sampleInSteps(Device(faulty{Device: processor(), passes: &passes}, nil), job, someNoise, images, 3))
	if passes != 6 || !reflect.DeepEqual(got, must(sampleInSteps(processor(), job, someNoise, images, 3))) {
		t.Errorf("6 draws took %d passes, or gave other statistics", passes)
	}
	d := faulty{Device: processor(), call: noiseFaults["1% too little"]}
	if _, err := sampleInSteps(Device(d, nil), job, someNoise, images, 1); !errors.Is(err, ErrMismatch) {
		t.Errorf("wrong noise gave %v", err)
	}
}

// BenchmarkAudit gives the seconds that the audit adds to a run on the CPU.
func BenchmarkAudit(b *testing.B) {
	large := plantest.NewNet(1, plan.Shape{H: 224, W: 224, C: 3})
	x := large.Conv(large.Image, 64, plan.Square(7, 2, 3), plan.None, plan.Activation{})
	for _, c := range []struct {
		job   *device.Job
		draws int
	}{
		{denseJob(plan.Shape{H: 32, W: 32, C: 3}), 1000}, {wideJob(90), 2},
		{jobOf(large.Plan(large.Dense(large.GlobalAverage(x), leaves, plan.None, plan.Activation{})), device.Sigmoid, 1.5), 2},
	} {
		b.Run(fmt.Sprint(c.job.Image, "/", c.job.Models[0].Plan.FLOPs()), func(b *testing.B) {
			images, added := imagesOf(c.job, 32, 1), time.Duration(0)
			for b.Loop() {
				start := cpuTime()
				must(sampleInSteps(processor(), c.job, someNoise, images, c.draws))
				middle := cpuTime()
				must(sampleInSteps(Device(processor(), nil), c.job, someNoise, images, c.draws))
				added += cpuTime() - middle - (middle - start)
			}
			b.ReportMetric(added.Seconds()/float64(b.N), "added-cpu-s")
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
