package pipeline

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/network/plan"
	"colep/internal/run/folder"
)

// BenchmarkCertify has the size of AwA2: 10,000 images, 50 classes and 85
// concepts, with the default methods. Each class implies one concept in each
// of four circuits.
func BenchmarkCertify(b *testing.B) {
	const images, classes, concepts = 10000, 50, 85
	dir, shape, random := b.TempDir(), plan.Shape{H: 1, W: classes, C: 1}, rand.New(rand.NewPCG(1, 1))
	pixels, labels := make([]float32, images*classes), make([]int64, images)
	for i := range labels {
		labels[i] = int64(random.IntN(classes))
		pixels[i*classes+int(labels[i])] = 0.5 + random.Float32()/2
	}
	fixture.WriteData(b, filepath.Join(dir, "images.npz"), shape, pixels, labels)

	model, names := fixture.Model{Image: shape, Bias: make([]float32, classes+concepts)}, make([]string, classes+concepts)
	for leaf := range names {
		names[leaf], model.Weights = fmt.Sprint("leaf", leaf), append(model.Weights, make([]float32, classes))
	}
	var knowledge strings.Builder
	for circuit := range 4 {
		fmt.Fprintf(&knowledge, "\n  - name: c%d\n    rules:", circuit)
		for class := range classes {
			concept := classes + 21*circuit + random.IntN(21)
			model.Weights[class][class], model.Weights[concept][class], model.Bias[concept] = 8, 6, -3
			fmt.Fprintf(&knowledge, "\n    - %s => %s", names[class], names[concept])
		}
	}
	model.Write(b, filepath.Join(dir, "model.onnx"))
	experiment := filepath.Join(dir, "experiment.yaml")
	must(b, os.WriteFile(experiment, fmt.Appendf(nil, `
classes: [%s]
data: {path: images.npz}
split: {calibration: 1000, repeats: 20}
models: [{file: model.onnx, heads: [{columns: 0-49, outputs: classes}, {columns: 50-134, outputs: [%s]}]}]
smoothing: {sigma: 0.25, draws: 256}
conformal: {alpha: 0.1, radii: [0.125]}
knowledge:
  circuits:%s
`, strings.Join(names[:classes], ", "), strings.Join(names[classes:], ", "), &knowledge), 0o666))
	out := b.TempDir()
	must(b, Sample(b.Context(), Options{Experiment: experiment, Out: out, Device: "cpu"}))
	for b.Loop() {
		must(b, Certify(b.Context(), Options{Out: out}))
	}
}

// BenchmarkManyClasses has 1,000 classes, 32 draws and a model of one layer, so
// that all but the network is timed. Run it with -cpu 1.
func BenchmarkManyClasses(b *testing.B) {
	const images, classes, features = 2048, 1000, 48
	dir, shape, random := b.TempDir(), plan.Shape{H: 4, W: 4, C: 3}, rand.New(rand.NewPCG(1, 1))
	model, names := fixture.Model{Image: shape, Bias: make([]float32, classes)}, make([]string, classes)
	for class := range names {
		names[class], model.Weights = fmt.Sprint("class", class), append(model.Weights, make([]float32, features))
		for i := range features {
			model.Weights[class][i] = float32(random.IntN(2)) - 0.5
			model.Bias[class] -= model.Weights[class][i] / 2
		}
	}
	// An image is its class's row of weights, so that the model mostly knows it.
	pixels, labels := make([]float32, images*features), make([]int64, images)
	for image := range labels {
		labels[image] = int64(random.IntN(classes))
		for i, weight := range model.Weights[labels[image]] {
			pixel, channel := i%(shape.H*shape.W), i/(shape.H*shape.W)
			pixels[image*features+pixel*shape.C+channel] = 0.5 + weight*(0.5+random.Float32()/2)
		}
	}
	fixture.WriteData(b, filepath.Join(dir, "images.npz"), shape, pixels, labels)
	model.Write(b, filepath.Join(dir, "model.onnx"))
	options := Options{Experiment: filepath.Join(dir, "experiment.yaml"), Device: "cpu", Threads: 1}
	must(b, os.WriteFile(options.Experiment, fmt.Appendf(nil, `
classes: [%s]
data: {path: images.npz}
split: {calibration: 1000, repeats: 20}
models: [{file: model.onnx, outputs: classes}]
smoothing: {sigma: 0.25, draws: 32}
conformal: {alpha: 0.1, radii: [0.125]}
`, strings.Join(names, ", ")), 0o666))

	perImage := func(b *testing.B, work func()) {
		for b.Loop() {
			work()
		}
		b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*images), "ms/image")
	}
	sample := func() {
		options.Out = b.TempDir()
		must(b, Sample(b.Context(), options))
	}
	b.Run("sample", func(b *testing.B) { perImage(b, sample) })
	if options.Out == "" {
		sample()
	}
	b.Run("read", func(b *testing.B) {
		perImage(b, func() {
			for block := range images / folder.BlockSize {
				_, err := folder.ReadBlock(folder.BlockPath(options.Out, "clean", block))
				must(b, err)
			}
		})
		first, err := os.Stat(folder.BlockPath(options.Out, "clean", 0))
		must(b, err)
		b.ReportMetric(float64(first.Size())/1000/folder.BlockSize, "KB/image")
	})
	b.Run("certify", func(b *testing.B) {
		perImage(b, func() { must(b, Certify(b.Context(), Options{Out: options.Out})) })
	})
}
