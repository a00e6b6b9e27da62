//go:build gpu

package cuda

import (
	"testing"
	"time"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// sized is a benchmark's size on a card, or a tiny one on the stand-in driver,
// where it only shows that the benchmark works.
func sized[T any](onCard, tiny T) T {
	if onStandIn() {
		return tiny
	}
	return onCard
}

var benchmarkNetworks = []struct {
	name  string
	build func() *plan.Plan
	draws int // of each of 32 images
}{
	{"small-cnn", smallCNN, 16384},
	{"gtsrb-cnn", func() *plan.Plan { return signCNN(sized(1024, 8)) }, 4096},
	{"resnet56", func() *plan.Plan { return plantest.ResNet(sized(56, 8), plantest.Projected, 1) }, 2048},
	{"resnet50", func() *plan.Plan { return bottleneckResNet(sized(224, 16), sized([]int{3, 4, 6, 3}, []int{1})...) }, 64},
	{"efficientnet-b0", func() *plan.Plan { return efficientNet(sized(224, 16), sized(7, 2)) }, 64},
	{"vit-s", func() *plan.Plan { return visionTransformer(sized(224, 16), sized(12, 1)) }, 64},
}

// BenchmarkSample gives the rate of whole networks, once they have agreed with the
// CPU. With -v it also logs the time of each operation by itself.
func BenchmarkSample(b *testing.B) {
	for _, network := range benchmarkNetworks {
		b.Run(network.name, func(b *testing.B) {
			job, processor := classJob(network.build()), must(cpu.Open(device.Options{}))
			images, draws, one := someImages(sized(32, 1), job.Image), device.Draws{To: sized(network.draws, 1)}, device.Draws{To: 1}
			onCPU := must(processor.Sampler(job))
			defer onCPU.Close()
			want := reference.Widen(must(onCPU.Logits(someNoise, images[:1], one)))
			for _, precision := range precisions {
				tolerance := map[string]float64{"fp16": 3e-2, "fp32": 1e-3}[precision]
				b.Run(precision, func(b *testing.B) {
					g := open(b, device.Options{Precision: precision, Kernels: device.DefaultKernels(precision)})
					s := newSampler(b, g, job)
					if distance := reference.Distance(must(s.Logits(someNoise, images[:1], one)), want); distance > tolerance {
						b.Fatalf("the logits differ from the CPU's by %.2g", distance)
					}
					sample := func() {
						if err := s.Sample(someNoise, images, draws, job.NewStatisticsOf(len(images), draws)); err != nil {
							b.Fatal(err)
						}
					}
					sample() // allocates the batches
					for b.Loop() {
						sample()
					}
					b.ReportMetric(float64(b.N*len(images)*draws.Len())/b.Elapsed().Seconds(), "draws/s")
					if testing.Verbose() {
						for i, nanoseconds := range profile(b, s, images, draws.Len()) {
							b.Logf("%8.1f ns  %s", nanoseconds, s.sample.operations[i].name)
						}
					}
				})
			}
		})
	}
}

// profile times each operation of the first batch, in nanoseconds a draw.
func profile(t testing.TB, s *sampler, images []device.Image, draws int) []float64 {
	const repeats = 8
	times := make([]float64, len(s.sample.operations))
	timed := *s.sample
	timed.operations = []*operation{{launch: func(on batch) (err error) {
		for i, o := range s.sample.operations {
			if on.first > 0 || err != nil {
				break
			}
			start := time.Now()
			for n := 0; n < repeats && err == nil; n++ {
				err = o.launch(on)
			}
			if err == nil {
				err = on.stream.wait()
			}
			times[i] = float64(time.Since(start)) / repeats / float64(on.samples)
		}
		return err
	}}}
	err := s.accumulate(call{
		noise: someNoise, images: images, draws: device.Draws{To: draws}, pixels: s.job.Image.Size(),
		program: &timed, into: s.job.NewStatistics(len(images)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return times
}
