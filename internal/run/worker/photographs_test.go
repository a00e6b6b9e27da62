package worker

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"colep/internal/hardware"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

// photograph is the JPEG that COLEP_PHOTOGRAPH names, or else a 500×375 one of about ImageNet's usual 100 kB.
func photograph() []byte {
	if path := os.Getenv("COLEP_PHOTOGRAPH"); path != "" {
		return must(os.ReadFile(path))
	}
	picture, random := image.NewRGBA(image.Rect(0, 0, 500, 375)), rand.New(rand.NewPCG(1, 0))
	for i := range 500 * 375 {
		x, y, grain := i%500, i/500, 50*random.Float64()
		level := func(period float64) uint8 { return uint8(100 + 90*math.Sin(float64(x)/period+float64(y)/31) + grain) }
		picture.SetRGBA(x, y, color.RGBA{level(17), level(29), level(43), 255})
	}
	var encoded bytes.Buffer
	must(0, jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: 92}))
	return encoded.Bytes()
}

// amongPhotographs loads an experiment on copies of one photograph.
func amongPhotographs(t testing.TB, count int, data string, shape extent.Shape) *experiment.Experiment {
	dir, content := besideModel(t, shape), photograph()
	for i := range count {
		class := filepath.Join(dir, "photos", []string{"a", "b"}[i%2])
		must(0, os.MkdirAll(class, 0o700))
		must(0, os.WriteFile(filepath.Join(class, fmt.Sprint(i, ".jpg")), content, 0o600))
	}
	return must(experiment.Load(filepath.Join(dir, "e.yaml"), []string{data}))
}

func TestAPhotographIsDecodedOnce(t *testing.T) {
	exp := amongPhotographs(t, 2, "data={path: photos, size: 8}", extent.Shape{H: 8, W: 8, C: 3})
	inputs := must(Open(exp, hardware.Choice{Device: "cpu"}))
	defer inputs.Close()
	run := must(inputs.Needs(t.Context()))
	must(0, os.RemoveAll(exp.Data.Path))
	for i, image := range must(inputs.Read(inputs.Indices())) {
		if dataset.Fingerprint(image.Pixels) != run.Images.Fingerprints[i] {
			t.Errorf("image %d is not the one that was identified", i)
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkPhotographs is all that the host spends on an image before the device has it.
func BenchmarkPhotographs(b *testing.B) {
	const count = 64
	exp := amongPhotographs(b, count, "data={path: photos, resize: 256, size: 224}", extent.Shape{H: 224, W: 224, C: 3})
	var spent time.Duration
	for b.Loop() {
		inputs := must(Open(exp, hardware.Choice{Device: "cpu"}))
		began := cpuTime()
		must(inputs.Needs(b.Context()))
		must(inputs.Read(inputs.Indices()))
		spent += cpuTime() - began
		inputs.Close()
	}
	b.ReportMetric(spent.Seconds()*1000/float64(b.N*count), "cpu-ms/image")
}

func TestRunsShareOnlyTheSurveyOfTheSameImages(t *testing.T) {
	dir := besideModel(t, extent.Shape{H: 2, W: 2, C: 3})
	writePhotographs(dir, sideways)
	var surveys Surveys
	defer surveys.Close()
	identify := func(data string) (*Inputs, string) {
		inputs := must(Open(must(experiment.Load(filepath.Join(dir, "e.yaml"), []string{data})), hardware.Choice{Device: "cpu"}))
		t.Cleanup(inputs.Close)
		inputs.Surveys = &surveys
		return inputs, must(inputs.Needs(t.Context())).Images.SHA256
	}
	const turned, unturned = "data={path: photos}", "data={path: photos, orientation: stored}"
	_, first := identify(turned)
	if _, other := identify(unturned); other != described(t, dir, nil, unturned).Images.SHA256 || other == first {
		t.Error("images that are prepared otherwise share a survey")
	}
	writePhotographs(dir, "")
	inputs, again := identify(turned)
	if _, err := inputs.Read([]int{0}); again != first || err == nil || !strings.Contains(err.Error(), "changed on disk") {
		t.Errorf("the images were read again, or their change gave %v", err)
	}
	must(0, os.Rename(filepath.Join(dir, "photos/b/2.jpg"), filepath.Join(dir, "photos/b/3.jpg")))
	if _, renamed := identify(turned); renamed != described(t, dir, nil, turned).Images.SHA256 {
		t.Error("other files share a survey")
	}
}
