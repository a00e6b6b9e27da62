//go:build gpu

package cuda

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var (
	cifarImage    = plan.Shape{H: 32, W: 32, C: 3}
	residentNoise = device.Noise{Seed: 7, Sigma: 0.25}
	rectifier     = plan.Activation{Kind: plan.ReLU}
)

// residentJob scores the first output of the first plan.
func residentJob(plans ...*plan.Plan) *device.Job {
	job := &device.Job{
		Image: plans[0].InputShape(), Classes: 1, Leaves: 1,
		Heads: []device.Head{{Columns: []int{0}, Leaves: []int{0}, Activation: device.Sigmoid, Temperature: 1}},
	}
	for _, p := range plans {
		job.Models = append(job.Models, device.Model{Plan: p, Width: p.OutputSize()})
	}
	return job
}

func residentSampler(t testing.TB, options device.Options, job *device.Job) (*sampler, []device.Image) {
	t.Helper()
	s, err := open(t, options).Sampler(job)
	if err != nil {
		t.Fatal(err)
	}
	return s.(*sampler), []device.Image{{Index: 3, Pixels: plantest.Inputs(job.Models[0].Plan, 1, 1)[0]}}
}

// checkResident compares every draw of every model with the reference, and
// checks which resident kernels ran.
func checkResident(t *testing.T, draws int, launches string, plans ...*plan.Plan) {
	t.Helper()
	job := residentJob(plans...)
	s, images := residentSampler(t, device.Options{Kernels: "resident"}, job)
	var ran []string
	for _, o := range s.forward.operations {
		if strings.HasPrefix(o.name, "resident_") {
			ran = append(ran, strings.NewReplacer("resident_", "", "residual_", "", "_3x3", "").Replace(o.name))
		}
	}
	if got := strings.Join(ran, " "); got != launches {
		t.Errorf("the resident launches are %q, want %q", got, launches)
	}
	logits, err := s.Logits(residentNoise, images, device.Draws{To: draws})
	if err != nil {
		t.Fatal(err)
	}
	for draw := range draws {
		want := reference.Logits(job, reference.Noisy(residentNoise, images[0], draw))
		for i, model := range job.Models {
			// Each layer rounds its weights and outputs to 11 bits.
			if distance := reference.Distance(logits[:model.Width], want[:model.Width]); !(distance < 3e-3) {
				t.Errorf("draw %d of model %d is %g from the reference", draw, i, distance)
			}
			logits, want = logits[model.Width:], want[model.Width:]
		}
	}
}

func TestResidentResNets(t *testing.T) {
	// Five draws leave the last block of each strided stage part empty.
	checkResident(t, 5, "16 32 64", plantest.ResNet(8, plantest.Padded, 1), plantest.ResNet(14, plantest.Projected, 2))
	checkResident(t, 1, "16 32 64", plantest.ResNet(56, plantest.Projected, 3))
}

func TestResidentRunsPublishedWeights(t *testing.T) {
	data := os.Getenv("COLEP_TEST_DATA")
	if data == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	model, err := onnx.Load(filepath.Join(data, "cifar10", "resnet56.onnx"), cifarImage)
	if err != nil {
		t.Fatal(err)
	}
	checkResident(t, 2, "16 32 64", model.Plan)
}

// stages is a network of two blocks a stage that shows every element of its
// last stage, which a mean would blur. Its shortcuts come last in their blocks,
// as PyTorch exports them.
func stages(image plan.Shape, last int) *plan.Plan {
	n, window := plantest.NewNet(uint64(last), image), plan.Square(3, 1, 1)
	x := n.Conv(n.Image, 16, window, plan.None, rectifier)
	for channels := 16; channels <= last; channels *= 2 {
		if channels > 16 {
			inner := n.Conv(x, channels, plan.Square(3, 2, 1), plan.None, rectifier)
			x = n.Conv(x, channels, plan.Square(1, 2, 0), n.Conv(inner, channels, window, plan.None, plan.Activation{}), rectifier)
		}
		x = n.Conv(n.Conv(x, channels, window, plan.None, rectifier), channels, window, x, rectifier)
	}
	return n.Plan(n.Affine(x, plan.None, plan.Activation{}))
}

func TestResidentStagesElementByElement(t *testing.T) {
	checkResident(t, 3, "16 32 64", stages(cifarImage, 16), stages(cifarImage, 32), stages(cifarImage, 64))
	checkResident(t, 1, "16", stages(plan.Shape{H: 32, W: 32, C: 1}, 16))
}

func TestResidentLeavesTheRestToTheGeneralKernels(t *testing.T) {
	// The steps are the stem; 1 and 2, a block; 3 to 5, a strided block; 6 and 7, a block.
	cases := map[string]struct {
		change   func(steps []plan.Step)
		launches string
	}{
		"leaky stem":         {func(s []plan.Step) { s[0].Activation = plantest.Activations[plan.LeakyReLU] }, "32"},
		"no residual":        {func(s []plan.Step) { s[2].Residual = plan.None }, "32"},
		"inner residual":     {func(s []plan.Step) { s[2].Residual = s[1].Out }, "32"},
		"uneven padding":     {func(s []plan.Step) { s[3].Window.PadLeft = 0 }, "16"},
		"ReLU before a sum":  {func(s []plan.Step) { s[4].Activation = rectifier }, "16"},
		"clipped last block": {func(s []plan.Step) { s[7].Activation = plantest.Activations[plan.Clip] }, "16 32"},
		"inner value shared": {func(s []plan.Step) { s[8].Residual = s[6].Out }, "16 32"},
		"trunk shared":       {func(s []plan.Step) { s[8].Residual = s[5].Out }, "16 32"},
		"branch shared":      {func(s []plan.Step) { s[8].Residual = s[4].Out }, "16"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			p := stages(cifarImage, 32)
			c.change(p.Steps)
			checkResident(t, 1, c.launches, p)
		})
	}
	checkResident(t, 1, "", stages(plan.Shape{H: 32, W: 28, C: 3}, 32))
}

// pooledStages is GTSRB-CNN's three stages, with their outputs side by side.
func pooledStages(window int) *plan.Plan {
	n := plantest.NewNet(uint64(window), cifarImage)
	x, all := n.Conv(n.Image, 3, plan.Square(1, 1, 0), plan.None, rectifier), plan.Step{Op: plan.Concat}
	for _, channels := range []int{32, 64, 128} {
		for range 2 {
			x = n.Conv(x, channels, plan.Square(window, 1, window/2), plan.None, rectifier)
		}
		x, window = n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0)), 3
		all.In = append(all.In, x)
	}
	return n.Plan(n.Affine(n.Add(all, vector(8192+4096+2048)), plan.None, plan.Activation{}))
}

func TestResidentPooledStages(t *testing.T) {
	checkResident(t, 5, "pooled_32_5x5 pooled_64 pooled_128", pooledStages(5))

	// The steps are a map of the colours, then three for each stage.
	p := pooledStages(3)
	p.Steps[6].Op = plan.AveragePool
	p.Steps[8].Residual = p.Steps[7].Out
	checkResident(t, 1, "pooled_32", p)
}

func TestResidentSplitsManyNetworks(t *testing.T) {
	plans := make([]*plan.Plan, 33)
	for i := range plans {
		plans[i] = stages(cifarImage, 16)
		plans[i].Steps[2].Bias[0] = float32(i)
	}
	checkResident(t, 1, "16 16", plans...)
}

func TestResidentDrawsDoNotDependOnTheBatch(t *testing.T) {
	var first []float32
	for _, batch := range []int{0, 2, 6} {
		s, images := residentSampler(t, device.Options{Kernels: "resident", Batch: batch}, residentJob(plantest.ResNet(8, plantest.Projected, 4)))
		logits, err := s.Logits(residentNoise, images, device.Draws{To: 5})
		if err != nil {
			t.Fatal(err)
		}
		if first == nil {
			first = logits
		} else if !slices.Equal(logits, first) {
			t.Errorf("batches of %d give other logits", batch)
		}
	}
}

// An infinity times these negative weights would vanish in the next ReLU.
func TestResidentReportsOverflow(t *testing.T) {
	p := plantest.ResNet(8, plantest.Padded, 5)
	p.Steps[1].Bias[0] = 1e6
	for i := range p.Steps[2].Weights {
		p.Steps[2].Weights[i] = -0.01
	}
	job := residentJob(p)
	s, images := residentSampler(t, device.Options{Kernels: "resident"}, job)
	err := s.Sample(residentNoise, images, device.Draws{To: 1}, job.NewStatistics(1))
	if output := new(device.OutputError); !errors.As(err, &output) {
		t.Errorf("an activation beyond fp16 gave %v", err)
	}

	p.Steps[1].Weights[0] = 1e6
	if _, err := s.gpu.Sampler(job); err == nil || !strings.Contains(err.Error(), "too large for fp16") {
		t.Errorf("a weight beyond fp16 gave %v", err)
	}
}

// Every card with fp16 kernels has the shared memory; these have the least.
func TestResidentFitsTheSmallestCards(t *testing.T) {
	t.Setenv("COLEP_STANDIN_CAPABILITY", "86")
	checkResident(t, 1, "16 32 64", plantest.ResNet(8, plantest.Padded, 6))
}

// BenchmarkResident times both families of kernels. With -v it also logs each
// resident operation by itself.
func BenchmarkResident(b *testing.B) {
	if onStandIn() {
		b.Skip("the stand-in driver's speed means nothing")
	}
	resNet := func(depth int) []*plan.Plan { return []*plan.Plan{plantest.ResNet(depth, plantest.Projected, 1)} }
	for _, c := range []struct {
		name  string
		plans []*plan.Plan
	}{
		{"resnet20", resNet(20)}, {"resnet56", resNet(56)}, {"resnet110", resNet(110)},
		{"20-resnet56", slices.Repeat(resNet(56), 20)}, {"gtsrb-cnn", []*plan.Plan{signCNN(1024)}},
	} {
		job, draws := residentJob(c.plans...), device.Draws{To: 200_000 / len(c.plans)}
		for _, kernels := range []string{"general", "resident"} {
			b.Run(c.name+"/"+kernels, func(b *testing.B) {
				s, images := residentSampler(b, device.Options{Kernels: kernels}, job)
				sample := func() {
					if err := s.Sample(residentNoise, images, draws, job.NewStatistics(1)); err != nil {
						b.Fatal(err)
					}
				}
				sample() // allocates the batches
				for b.Loop() {
					sample()
				}
				b.ReportMetric(float64(b.N*draws.Len())/b.Elapsed().Seconds(), "draws/s")
				if testing.Verbose() && kernels == "resident" && len(c.plans) == 1 {
					for i, nanoseconds := range profile(b, s, images, draws.Len()) {
						b.Logf("%8.1f ns  %s", nanoseconds, s.sample.operations[i].name)
					}
				}
			})
		}
	}
}
