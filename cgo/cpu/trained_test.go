package cpu

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"codeberg.org/sbinet/npyio"
	"codeberg.org/sbinet/npyio/npz"

	"colep/internal/device"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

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
	}{
		{"gtsrb12", "logits_first16.npy", []string{"main", "shape", "colour", "content"}, []float64{0}, []float64{1}},
		{"cifar10", "resnet20_logits_first16.npy", []string{"resnet20"}, mean, std},
		{"cifar10", "resnet56_logits_first16.npy", []string{"resnet56"}, mean, std},
	} {
		folder := filepath.Join(root, c.folder)
		images, want := firstSixteen(t, folder, c.logits)
		var plans []*plan.Plan
		for _, name := range c.models {
			plans = append(plans, must(must(onnx.Load(filepath.Join(folder, name+".onnx"), thumb)).Plan.Normalized(c.mean, c.std)))
		}
		eachDevice(t, func(t *testing.T, d device.Device) {
			sampler := must(d.Sampler(jobOf(plans...)))
			defer sampler.Close()
			got, worst := must(sampler.Logits(device.Noise{}, images, device.Draws{To: 1})), 0.0
			for i := range want {
				worst = max(worst, math.Abs(float64(got[i]-want[i])))
			}
			if t.Logf("%s: off by %.1e", c.logits, worst); !(worst <= 1e-3) {
				t.Fail()
			}
		})
	}
}

func firstSixteen(t *testing.T, folder, logitsFile string) (images []device.Image, logits []float32) {
	archive, file := must(npz.Open(filepath.Join(folder, "test.npz"))), must(os.Open(filepath.Join(folder, logitsFile)))
	defer archive.Close()
	defer file.Close()
	var pixels []uint8
	if err := errors.Join(archive.Read("x.npy", &pixels), npyio.Read(file, &logits)); err != nil {
		t.Fatal(err)
	}
	images = randomImages(16, thumb)
	for i, image := range images {
		for j := range image.Pixels {
			image.Pixels[j] = float32(pixels[i*thumb.Size()+j]) / 255
		}
	}
	return images, logits
}
