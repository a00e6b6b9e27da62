package cpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
	kernels "colep/kernels/cpu"
)

var someNoise = device.Noise{Seed: 7, Sigma: 0.25}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// eachSet runs a test for every instruction set that this processor has.
func eachSet(t *testing.T, test func(t *testing.T, set kernels.Kernels)) {
	for _, set := range kernels.Available() {
		t.Run(fmt.Sprint(set.Name, "x", set.Lanes), func(t *testing.T) { test(t, set) })
	}
}

func eachDevice(t *testing.T, test func(t *testing.T, d device.Device)) {
	eachSet(t, func(t *testing.T, set kernels.Kernels) { test(t, must(open(device.Options{Threads: 2}, set))) })
}

// eachEngine runs a test for every instruction set, at each precision that it can run here.
func eachEngine(t *testing.T, test func(t *testing.T, d device.Device)) {
	eachDevice(t, test)
	t.Run("bf16", func(t *testing.T) { eachBfloat16(t, test) })
}

func TestSelfTest(t *testing.T) {
	eachEngine(t, func(t *testing.T, d device.Device) {
		for _, result := range selftest.Run(d) {
			if result.Err != nil {
				t.Errorf("%s: %v", result.Name, result.Err)
			}
		}
	})
}

// TestRandomConvolutions is wide enough to reach both algorithms, with several
// slabs, blocks and partial tiles.
func TestRandomConvolutions(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		random := rand.New(rand.NewPCG(5, 6))
		sides := map[int]int{}
		for seed := range uint64(150) {
			size := []int{1, 2, 3, 3, 3, 5}[random.IntN(6)]
			w := plan.Square(size, 1+random.IntN(2), random.IntN(size+1))
			w.PadLeft = random.IntN(size + 1)
			in := plan.Shape{H: size + random.IntN(15), W: size + random.IntN(15), C: 1 + random.IntN(50)}
			if seed%10 == 0 {
				in = plan.Shape{H: size + 1, W: size + 2, C: 100 + random.IntN(300)}
			}
			out := w.Over(in, random.IntN(size), random.IntN(size), 1+random.IntN(max(40, in.C/2)))
			if seed%10 > 7 {
				w, in = plan.Square(3, 2, random.IntN(2)), plan.Shape{H: 15, W: 22 + random.IntN(3), C: 33 + random.IntN(9)}
				out = w.Over(in, 1, 1, 40+random.IntN(9))
			}
			n := plantest.NewNet(seed, in)
			residual := plan.None
			if seed%2 == 0 {
				residual = n.Affine(n.Input(out), plan.None, identity)
			}
			p := n.Plan(n.ConvTo(n.Image, out, w, residual, plantest.Activations[random.IntN(3)]))
			if err := selftest.Network(d, p, 2); err != nil {
				t.Errorf("%v to %v under %+v: %v", in, out, w, err)
			}
			if layer := (convolution{in: in, out: out, window: w}); layer.suitsWinograd() {
				sides[layer.side()]++
			}
		}
		if sides[6] == 0 || sides[8] == 0 || sides[9] == 0 {
			t.Errorf("a form of Winograd's algorithm went untested: %v", sides)
		}
	})
}

// twoStretches has large dense layers, before and after which tensors must
// outlive the other groups' turns.
func twoStretches() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 8, W: 8, C: 3})
	early := conv(n, conv(n, n.Image, 9, 3, 1), 9, 3, 1)
	x := n.Dense(conv(n, conv(n, early, 12, 3, 1), 7, 1, 1), 170, plan.None, plantest.Activations[plan.Tanh])
	x = n.Dense(n.Dense(x, 170, plan.None, relu), 170, x, relu)
	x = n.Add(plan.Step{Op: plan.Concat, In: []plan.Value{x, early, n.Image}}, vector(170+64*12))
	return n.Plan(n.Dense(x, 5, plan.None, identity))
}

func TestWholeNetworksAndTheirGradients(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		for name, c := range map[string]struct {
			plan    *plan.Plan
			samples int
		}{
			"two stretches": {twoStretches(), 37},
			"gtsrb-cnn":     {gtsrbCNN(plan.Shape{H: 16, W: 8, C: 3}, 8), 19},
			"resnet8":       {plantest.ResNet(8, plantest.Padded, 1), 1},
		} {
			if err := selftest.Network(d, c.plan, c.samples); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			if err := selftest.Network(d, must(plan.Gradient(c.plan)), c.samples); err != nil {
				t.Errorf("gradient of %s: %v", name, err)
			}
		}
	})
}

func TestEqualBytesForAnyThreadsAndBatch(t *testing.T) {
	job := jobOf(twoStretches(), gtsrbCNN(plan.Shape{H: 8, W: 8, C: 3}, 8))
	job.Scores = []device.Score{{Kind: device.APS, Histogram: true}}
	images, draws := randomImages(3, job.Image), device.Draws{To: 53}
	eachEngine(t, func(t *testing.T, d device.Device) {
		var wantLogits []float32
		var want []device.Statistics
		for _, options := range []device.Options{{Threads: 1, Batch: 1}, {Threads: 1}, {Threads: 2, Batch: 7}, {Threads: 3, Batch: 70}, {Threads: 17}} {
			options.Precision = d.Engine().Precision
			sampler := must(must(open(options, d.(*processor).kernels...)).Sampler(job))
			defer sampler.Close()
			logits, got := must(sampler.Logits(someNoise, images, draws)), job.NewStatistics(len(images))
			if err := sampler.Sample(someNoise, images, draws, got); err != nil {
				t.Fatal(err)
			}
			if want == nil {
				wantLogits, want = logits, got
			}
			if !slices.Equal(logits, wantLogits) || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v changes the results", options)
			}
		}
	})
}

func TestEveryThreadGetsWorkWithinTheBatchLimit(t *testing.T) {
	for _, groups := range []int{1, 8} {
		for _, limit := range []int{0, 5, 32, 1000} {
			for _, rows := range []int{1, 32, 33, 100, 100000} {
				r := runner{builder: &builder{lanes: 8}, device: &processor{threads: 4, batch: limit}, groups: groups}
				threads, batch := r.split(rows, 8)
				if batch < 1 || batch > 8*groups || limit > 0 && threads*batch > limit {
					t.Errorf("%d rows, limit %d: %d threads with %d each", rows, limit, threads, batch)
				}
				if rows >= 32 && limit != 5 && (threads != 4 || batch > (rows+31)/32*8) {
					t.Errorf("%d rows, limit %d: %d threads with %d each is not an even share", rows, limit, threads, batch)
				}
			}
		}
	}
}

// One engine serves a folder on processors with and without AVX-512, and a sampler
// changes its width from call to call.
func TestEqualBytesForAnyWidth(t *testing.T) {
	mixed := must(Open(device.Options{Threads: 2})).(*processor)
	if len(mixed.kernels) == 1 {
		t.Skip("this processor has one width")
	}
	narrow := must(open(device.Options{Threads: 2}, mixed.narrowest()))
	for _, p := range []*plan.Plan{twoStretches(), modernNet()} {
		job := jobOf(p)
		job.Scores = []device.Score{{Kind: device.APS, Histogram: true}}
		images, samplers := randomImages(3, job.Image), []device.Sampler{must(narrow.Sampler(job)), must(mixed.Sampler(job))}
		for _, draws := range []int{1, 53, 2} {
			var statistics [2][]device.Statistics
			for i, sampler := range samplers {
				statistics[i] = job.NewStatistics(len(images))
				if err := sampler.Sample(someNoise, images, device.Draws{To: draws}, statistics[i]); err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(statistics[0], statistics[1]) {
				t.Errorf("the width changes the statistics of %d draws", draws)
			}
		}
		if err := errors.Join(samplers[0].Close(), samplers[1].Close()); err != nil {
			t.Fatal(err)
		}
	}

	random := rand.New(rand.NewPCG(3, 4))
	for _, c := range slices.Concat(plantest.Forward(1), plantest.ModernForward(1)) {
		for _, p := range []*plan.Plan{c.Plan, must(plan.Gradient(c.Plan))} {
			inputs := make([][]float32, len(p.Inputs))
			for i, input := range p.Inputs {
				for range 32 * p.Shapes[input].Size() {
					inputs[i] = append(inputs[i], float32(random.NormFloat64()))
				}
			}
			bitsFrom := func(d device.Device) []byte {
				network := must(d.Load(p))
				defer network.Close()
				return must(binary.Append(nil, binary.LittleEndian, must(network.Forward(inputs...))))
			}
			if !slices.Equal(bitsFrom(narrow), bitsFrom(mixed)) {
				t.Errorf("the width changes %s, or its gradient", c.Name)
			}
		}
	}
}

func TestWideVectorsCostNeitherThreadsNorMuchMemory(t *testing.T) {
	const mostVectors = roomyArena / (4 * 16)
	for _, c := range []struct{ rows, limit, vectors, want int }{
		{rows: 1, want: 8},
		{rows: 32, want: 8},
		{rows: 64, want: 16},
		{rows: 96, want: 8},
		{rows: 992, want: 16},
		{rows: 992, limit: 32, want: 8},
		{rows: 64, vectors: mostVectors, want: 16},
		{rows: 64, vectors: mostVectors + 1, want: 8},
		{rows: 64, vectors: 4 * mostVectors, want: 8},
	} {
		d := &processor{kernels: []kernels.Kernels{{Lanes: 16}, {Lanes: 8}}, threads: 4, batch: c.limit}
		r := runner{builder: &builder{lanes: 8}, device: d, vectors: c.vectors}
		if got := r.kernelsFor(c.rows).Lanes; got != c.want {
			t.Errorf("%+v gets %d lanes", c, got)
		}
	}
}

func TestFirstBadImageIsReported(t *testing.T) {
	job := jobOf(twoStretches())
	images := randomImages(300, job.Image)
	for _, image := range images[63:] {
		image.Pixels[0] = float32(math.Inf(1))
	}
	sampler := must(must(Open(device.Options{Threads: 5})).Sampler(job))
	defer sampler.Close()
	err := sampler.Sample(someNoise, images, device.Draws{To: 1}, job.NewStatistics(len(images)))
	if !reflect.DeepEqual(err, &device.OutputError{Image: 63}) {
		t.Errorf("got %v", err)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	d := must(Open(device.Options{}))
	job, one := jobOf(twoStretches()), device.Draws{To: 1}
	images := randomImages(1, job.Image)
	sampler, network := must(d.Sampler(job)), must(d.Load(job.Models[0].Plan))
	defer network.Close()
	second := func(_ any, err error) error { return err }
	altered := func(alter func(*device.Job)) error {
		job := jobOf(twoStretches())
		alter(job)
		return second(d.Sampler(job))
	}
	for name, err := range map[string]error{
		"fp16":             second(Open(device.Options{Precision: "fp16"})),
		"negative threads": second(Open(device.Options{Threads: -1})),
		"short input":      second(network.Forward(make([]float32, 100))),
		"no input":         second(network.Forward()),
		"short image":      second(sampler.Logits(someNoise, randomImages(1, vector(3)), one)),
		"reversed draws":   second(sampler.Logits(someNoise, images, device.Draws{From: 2, To: 1})),
		"too many draws":   sampler.Sample(someNoise, images, device.Draws{To: device.MaxDraws + 1}, job.NewStatistics(1)),
		"no statistics":    sampler.Sample(someNoise, images, one, make([]device.Statistics, 1)),
		"short logits":     sampler.Reduce(make([]float32, 4), images, one, job.NewStatistics(1)),
		"column past end":  altered(func(job *device.Job) { job.Heads[0].Columns[0] = 5 }),
		"unfilled leaf":    altered(func(job *device.Job) { job.Heads[0].Leaves[0] = -1 }),
		"no temperature":   altered(func(job *device.Job) { job.Heads[0].Temperature = 0 }),
		"wrong image":      altered(func(job *device.Job) { job.Image.H++ }),
		"foreign circuit":  altered(func(job *device.Job) { job.Scores = []device.Score{{Circuit: signProgram("joint")}} }),
	} {
		if err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
	sampler.Close()
	if _, err := sampler.Logits(someNoise, images, one); !errors.Is(err, errClosed) {
		t.Errorf("a closed sampler gives %v", err)
	}
}
