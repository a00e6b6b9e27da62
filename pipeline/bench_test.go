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
