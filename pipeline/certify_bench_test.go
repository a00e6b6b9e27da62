package pipeline

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"colep/internal/fixture"
	"colep/internal/network/plan"
)

// BenchmarkTenClasses certifies quorum and cp on 32 draws of each image. It times
// CIFAR-10's test set, and then many splits of 25,000 calibration images.
func BenchmarkTenClasses(b *testing.B) {
	for _, c := range []struct{ images, calibration, repeats int }{{10000, 1000, 20}, {50000, 25000, 100}, {50000, 25000, 2000}} {
		b.Run(fmt.Sprintf("%d-images-%d-splits", c.images, c.repeats), func(b *testing.B) {
			const classes = 10
			dir, shape, random := b.TempDir(), plan.Shape{H: 1, W: classes, C: 1}, rand.New(rand.NewPCG(1, 1))
			model := fixture.Model{Image: shape, Bias: make([]float32, classes)}
			for class := range classes {
				model.Weights = append(model.Weights, make([]float32, classes))
				model.Weights[class][class] = 8
			}
			pixels, labels := make([]float32, c.images*classes), make([]int64, c.images)
			for i := range pixels {
				pixels[i] = random.Float32() / 2
			}
			for image := range labels {
				labels[image] = int64(random.IntN(classes))
				pixels[image*classes+int(labels[image])] += random.Float32() / 2
			}
			fixture.WriteData(b, filepath.Join(dir, "images.npz"), shape, pixels, labels)
			model.Write(b, filepath.Join(dir, "model.onnx"))
			options := Options{Experiment: filepath.Join(dir, "experiment.yaml"), Out: filepath.Join(dir, "run"), Device: "cpu"}
			must(b, os.WriteFile(options.Experiment, fmt.Appendf(nil, `
classes: %d
data: {path: images.npz}
split: {calibration: %d, repeats: %d}
models: [{file: model.onnx, outputs: classes}]
smoothing: {sigma: 0.25, draws: 32}
conformal: {radii: [0.125], methods: [quorum, cp]}
`, classes, c.calibration, c.repeats), 0o666))
			must(b, Sample(b.Context(), options))
			loopWithCPUTime(b, func() { must(b, Certify(b.Context(), options)) })
		})
	}
}

func loopWithCPUTime(b *testing.B, work func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for b.Loop() {
		work()
	}
	b.ReportMetric((used()-before).Seconds()/float64(b.N), "cpu-s/op")
}
