package onnx

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"codeberg.org/sbinet/npyio"
	"codeberg.org/sbinet/npyio/npz"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestTrainedModels compares with the logits that ONNX Runtime gave.
func TestTrainedModels(t *testing.T) {
	root := os.Getenv("COLEP_TEST_DATA")
	if root == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	mean, std := []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}
	for _, c := range []struct {
		folder, logits string
		models         []string
		mean, std      []float64
		images, steps  int
	}{
		{"gtsrb12", "logits_first16.npy", []string{"main", "shape", "colour", "content"}, []float64{0}, []float64{1}, 16, 5},
		{"cifar10", "resnet20_logits_first16.npy", []string{"resnet20"}, mean, std, 8, 19 + 2 + 2},
		{"cifar10", "resnet56_logits_first16.npy", []string{"resnet56"}, mean, std, 4, 55 + 2 + 2},
	} {
		folder := filepath.Join(root, c.folder)
		pixels, want := readTestData(t, folder, c.logits)
		column := 0
		for _, name := range c.models {
			model, err := Load(filepath.Join(folder, name+".onnx"), plan.Shape{H: 32, W: 32, C: 3})
			check(t, err)
			if got := len(model.Plan.Steps); got != c.steps {
				t.Errorf("%s has %d steps, want %d", name, got, c.steps)
			}
			p, err := model.Plan.Normalized(c.mean, c.std)
			check(t, err)
			worst := 0.0
			for image := range c.images {
				input := make([]float64, 32*32*3)
				for i := range input {
					input[i] = float64(pixels[image*len(input)+i]) / 255
				}
				for i, got := range reference.Forward(p, input) {
					worst = max(worst, math.Abs(got-float64(want[image*len(want)/16+column+i])))
				}
			}
			if t.Logf("%s is off by %.1e", name, worst); !(worst <= 1e-3) {
				t.Fail()
			}
			column += p.OutputSize()
		}
	}
}

func readTestData(t *testing.T, folder, logitsFile string) (pixels []uint8, logits []float32) {
	archive, err := npz.Open(filepath.Join(folder, "test.npz"))
	check(t, err)
	defer archive.Close()
	check(t, archive.Read("x.npy", &pixels))
	file, err := os.Open(filepath.Join(folder, logitsFile))
	check(t, err)
	defer file.Close()
	check(t, npyio.Read(file, &logits))
	return pixels, logits
}
