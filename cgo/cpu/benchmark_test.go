package cpu

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// BenchmarkSample takes its number of threads from the -cpu flag.
func BenchmarkSample(b *testing.B) {
	for _, c := range []struct {
		name  string
		build func() *plan.Plan
		draws int
	}{
		{"small-cnn", func() *plan.Plan { return smallCNN(12) }, 512},
		{"gtsrb-cnn", func() *plan.Plan { return gtsrbCNN(thumb, 32) }, 128},
		{"resnet20", func() *plan.Plan { return plantest.ResNet(20, plantest.Padded, 1) }, 256},
		{"resnet56", func() *plan.Plan { return plantest.ResNet(56, plantest.Padded, 1) }, 128},
		{"resnet50", resNet50, 8},
	} {
		b.Run(c.name, func(b *testing.B) {
			job := jobOf(c.build())
			sampler := must(must(Open(device.Options{})).Sampler(job))
			defer sampler.Close()
			images := randomImages(runtime.GOMAXPROCS(0), job.Image)
			for b.Loop() {
				if err := sampler.Sample(someNoise, images, device.Draws{To: c.draws}, job.NewStatistics(len(images))); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*len(images)*c.draws)/b.Elapsed().Seconds(), "draws/s")
		})
	}
}

// BenchmarkReasoningShare times all that follows the logits in the GTSRB
// experiment (heads, both circuits, three histograms), as a share of sampling.
// The difference between two sampling runs would be lost in their spread.
func BenchmarkReasoningShare(b *testing.B) {
	job := signJob()
	for _, program := range []*circuit.Program{nil, signProgram(circuit.Mixture), signProgram(circuit.Joint)} {
		job.Scores = append(job.Scores, device.Score{Circuit: program, Histogram: true})
	}
	sampler := must(must(Open(device.Options{})).Sampler(job))
	defer sampler.Close()
	images, draws := randomImages(4, job.Image), device.Draws{To: 256}
	logits := must(sampler.Logits(someNoise, images, draws))
	var reasoning time.Duration
	for b.Loop() {
		statistics := job.NewStatistics(len(images))
		err := sampler.Sample(someNoise, images, draws, statistics)
		start := time.Now()
		if err := errors.Join(err, sampler.Reduce(logits, images, draws, statistics)); err != nil {
			b.Fatal(err)
		}
		reasoning += time.Since(start)
	}
	b.ReportMetric(100*reasoning.Seconds()/(b.Elapsed()-reasoning).Seconds(), "%")
}
