//go:build gpu

package cuda

import (
	"testing"
	"time"

	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var benchmarkNetworks = []struct {
	name  string
	build func() *plan.Plan
	draws int // of each of 32 images
}{
	{"small-cnn", smallCNN, 16384},
	{"gtsrb-cnn", func() *plan.Plan { return signCNN(1024) }, 4096},
	{"resnet56", func() *plan.Plan { return plantest.ResNet(56, plantest.Projected, 1) }, 2048},
	{"resnet50", func() *plan.Plan { return bottleneckResNet(224, 3, 4, 6, 3) }, 64},
}

// BenchmarkSample gives the rate of whole networks. With -v it also logs the
// time of each operation by itself.
func BenchmarkSample(b *testing.B) {
	if onStandIn() {
		b.Skip("the stand-in driver's speed means nothing")
	}
	for _, network := range benchmarkNetworks {
		b.Run(network.name, func(b *testing.B) {
			job := classJob(network.build())
			s, images := newSampler(b, open(b, device.Options{}), job), someImages(32, job.Image)
			sample := func() {
				if err := s.Sample(someNoise, images, device.Draws{To: network.draws}, job.NewStatistics(len(images))); err != nil {
					b.Fatal(err)
				}
			}
			sample()
			for b.Loop() {
				sample()
			}
			b.ReportMetric(float64(b.N*len(images)*network.draws)/b.Elapsed().Seconds(), "draws/s")
			if testing.Verbose() {
				for i, nanoseconds := range profile(b, s, images, network.draws) {
					b.Logf("%8.1f ns  %s", nanoseconds, s.sample.operations[i].name)
				}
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
