//go:build gpu

package cuda

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

func newSampler(t testing.TB, g *gpu, job *device.Job) *sampler {
	t.Helper()
	s, err := g.Sampler(job)
	if err != nil {
		t.Fatal(err)
	}
	return s.(*sampler)
}

func statisticsOf(t *testing.T, s *sampler, images []device.Image, draws device.Draws) []device.Statistics {
	t.Helper()
	into := s.job.NewStatistics(len(images))
	if err := s.Sample(someNoise, images, draws, into); err != nil {
		t.Fatal(err)
	}
	return into
}

func tinyCNN(seed uint64) *plan.Plan {
	n := plantest.NewNet(seed, plan.Shape{H: 4, W: 6, C: 3})
	x := n.Conv(n.Image, 8, plan.Square(3, 1, 1), plan.None, relu)
	return n.Plan(n.Dense(n.Conv(x, 8, plan.Square(3, 1, 1), x, relu), 3, plan.None, identity))
}

func TestBatchSizeLeavesNoTrace(t *testing.T) {
	job, draws := classJob(tinyCNN(1), tinyCNN(2)), device.Draws{From: 3, To: 14}
	batches := []int{1, 14, 50}
	if !onStandIn() && !testing.Short() {
		job, draws, batches = classJob(signCNN(136), plantest.ResNet(8, plantest.Padded, 1)), device.Draws{From: 3, To: 7000}, []int{74, 2000}
	}
	images := someImages(3, job.Image)
	for _, precision := range precisions {
		s := newSampler(t, open(t, device.Options{Precision: precision}), job)
		want := statisticsOf(t, s, images, draws)
		for _, batch := range batches {
			s := newSampler(t, open(t, device.Options{Precision: precision, Batch: batch}), job)
			if !reflect.DeepEqual(statisticsOf(t, s, images, draws), want) {
				t.Errorf("%s: a batch of %d changes the statistics", precision, batch)
			}
			logits, err := s.Logits(someNoise, images, draws)
			reduced := job.NewStatistics(len(images))
			if err = errors.Join(err, s.Reduce(logits, images, draws, reduced)); err != nil || !reflect.DeepEqual(reduced, want) {
				t.Errorf("%s: with a batch of %d, Reduce of Logits differs from Sample (%v)", precision, batch, err)
			}
		}
	}
}

func TestModelsKeepTheirOwnNormalisation(t *testing.T) {
	plans := []*plan.Plan{tinyCNN(1)}
	for _, mean := range []float64{0.5, 0.5, 0.1} {
		p, err := tinyCNN(uint64(len(plans))).Normalized([]float64{mean, 0.2, 0.3}, []float64{0.25})
		if err != nil {
			t.Fatal(err)
		}
		plans = append(plans, p)
	}
	job := classJob(plans...)
	images := someImages(1, job.Image)
	got, err := newSampler(t, open(t, device.Options{}), job).Logits(someNoise, images, device.Draws{From: 9, To: 10})
	want := reference.Logits(job, reference.Noisy(someNoise, images[0], 9))
	if distance := reference.Distance(got, want); err != nil || distance > 1e-2 {
		t.Errorf("the logits differ by %g (%v)", distance, err)
	}
}

// The statistics of these images are too large to be on the card together.
func TestImagesGoInGroups(t *testing.T) {
	job := classJob(tinyCNN(1))
	job.Scores = slices.Repeat(job.Scores, 16)
	s := newSampler(t, open(t, device.Options{Precision: "fp32"}), job)
	images, draws := someImages(groupBytes/(16*3*4*device.Bins)+5, job.Image), device.Draws{To: 1}
	logits, err := s.Logits(someNoise, images, draws)
	reduced := job.NewStatistics(len(images))
	if err = errors.Join(err, s.Reduce(logits, images, draws, reduced)); err != nil {
		t.Fatal(err)
	}
	last := len(images) - 1
	if !reflect.DeepEqual(reduced[last:], statisticsOf(t, s, images[last:], draws)) {
		t.Error("the last image's statistics depend on the other images")
	}
	logits[len(logits)-1] /= 0 * logits[0]
	var bad *device.OutputError
	if err := s.Reduce(logits, images, draws, reduced); !errors.As(err, &bad) || bad.Image != images[last].Index {
		t.Errorf("got %v, want an error for image %d", err, images[last].Index)
	}
}

func TestFewDrawsAreListed(t *testing.T) {
	job, draws := classJob(tinyCNN(1)), device.Draws{From: 5, To: 12}
	job.Scores = []device.Score{{Histogram: true}, {Kind: device.Vote}, {Kind: device.APS, Histogram: true}}
	s, images := newSampler(t, open(t, device.Options{Batch: 6}), job), someImages(2, job.Image)
	listed, lists := job.NewStatisticsOf(len(images), draws), job.Histograms()*job.Classes
	if onStandIn() { // three sections are aligned, in each of two calls
		standIn(t, "DOWNLOAD_BYTES", 2*3*alignment+len(images)*lists*device.BinBytes(draws.Len()))
	}
	for _, part := range []device.Draws{{From: 7, To: 12}, {From: 5, To: 7}} {
		must(0, s.Sample(someNoise, images, part, listed))
	}
	t.Setenv("COLEP_STANDIN_DOWNLOAD_BYTES", "0")
	for nth := range draws.Len() {
		for i, counted := range statisticsOf(t, s, images, device.Draws{From: draws.From + nth, To: draws.From + nth + 1}) {
			for list := range lists {
				if bin := int(listed[i].DrawBins[list*draws.Len()+nth]); counted.Histograms[list*device.Bins+bin] != 1 {
					t.Fatalf("draw %d of image %d is listed in bin %d, and counted in another", draws.From+nth, i, bin)
				}
			}
		}
	}
}

// An infinity times negative weights would vanish in the next ReLU.
func TestOverflowIsReported(t *testing.T) {
	n := plantest.NewNet(1, plan.Shape{H: 4, W: 4, C: 3})
	x := n.Conv(n.Conv(n.Image, 8, plan.Square(1, 1, 0), plan.None, relu), 8, plan.Square(1, 1, 0), plan.None, relu)
	p := n.Plan(n.Dense(n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0)), 3, plan.None, identity))
	p.Steps[0].Bias[5] = 1e5
	p.Steps[1].Weights = slices.Repeat([]float32{-1}, 64)
	other := plantest.NewNet(2, p.InputShape())
	job := classJob(other.Plan(other.Dense(other.Image, 3, plan.None, identity)), p)
	images := someImages(2, job.Image)

	statisticsOf(t, newSampler(t, open(t, device.Options{Precision: "fp32"}), job), images, device.Draws{To: 2})
	g := open(t, device.Options{})
	err := newSampler(t, g, job).Sample(someNoise, images, device.Draws{To: 2}, job.NewStatistics(2))
	var bad *device.OutputError
	if !errors.As(err, &bad) || *bad != (device.OutputError{Model: 1, Image: images[0].Index}) {
		t.Errorf("got %v, want an error for model 1 on the first image", err)
	}
	p.Steps[1].Weights[0] = 7e4
	_, err = g.Sampler(job)
	wantError(t, err, "precision: fp32")
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for text, options := range map[string]device.Options{
		"fp16 or fp32": {Precision: "bf16"}, "general or resident": {Kernels: "fast"},
		"need precision fp16": {Kernels: "resident", Precision: "fp32"}, "negative": {Batch: -1},
	} {
		_, err := Open(0, options)
		wantError(t, err, text)
	}
	_, err := Open(99, device.Options{})
	wantError(t, err, "no GPU 99")

	g, job := open(t, device.Options{Precision: "fp32"}), classJob(tinyCNN(1))
	s, images, two := newSampler(t, g, job), someImages(1, job.Image), device.Draws{To: 2}
	wantError(t, s.Sample(someNoise, someImages(1, colourImage), two, job.NewStatistics(1)), "3072 values")
	wantError(t, s.Sample(someNoise, images, device.Draws{From: 3, To: 2}, job.NewStatistics(1)), "out of range")
	wantError(t, s.Sample(someNoise, images, two, job.NewStatistics(2)), "statistics for 2")
	wantError(t, s.Sample(someNoise, images, two, make([]device.Statistics, 1)), "of this job")
	wantError(t, s.Reduce(make([]float32, 5), images, two, job.NewStatistics(1)), "5 logits")
	network, err := g.Load(tinyCNN(1))
	if err != nil {
		t.Fatal(err)
	}
	_, err = network.Forward(make([]float32, 100))
	wantError(t, err, "100 values")
	if err := errors.Join(s.Close(), s.Close(), g.Close(), network.Close()); err != nil {
		t.Fatal(err)
	}
	wantError(t, s.Sample(someNoise, images, two, job.NewStatistics(1)), "closed")
	_, err = network.Forward(images[0].Pixels)
	wantError(t, err, "closed")
}
