package ensemble

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/fixture"
	"colep/internal/input/experiment"
	"colep/internal/network/plan"
)

var frontImage = plan.Shape{H: 12, W: 10, C: 3}

func modernFile(name string) string {
	return ok(filepath.Abs("../../network/onnx/testdata/modern/" + name + ".onnx"))
}

// fronted puts a denoiser, which ends in a sigmoid, before two classifiers.
func fronted(t *testing.T, set ...string) *experiment.Experiment {
	path := filepath.Join(t.TempDir(), "e.yaml")
	ok(0, os.WriteFile(path, fmt.Appendf(nil, `
classes: [a, b, c, d, e]
front: {file: %q, normalize: {mean: 0.5, std: 0.25}}
models:
  - {file: %q, outputs: classes, normalize: {mean: [0.1, 0.2, 0.3], std: 0.5}}
  - {file: %q, outputs: [f, g, h, i, j]}
`, modernFile("unet_script17"), modernFile("vit_dynamo20"), modernFile("convnext_script13")), 0o666))
	return ok(experiment.Load(path, set))
}

func TestAFrontFeedsEveryModel(t *testing.T) {
	exp := fronted(t)
	parts := map[string]*Model{}
	for name, file := range map[string]string{"front": exp.Front.File, "first": exp.Models[0].File, "second": exp.Models[1].File} {
		parts[name] = ok(LoadAlone(file, frontImage, 1, 1)).Models[0]
	}
	images := []device.Image{{Index: 4, Pixels: slices.Repeat([]float32{0.2, 0.9, 0.5, 0.1}, 90)}, {Pixels: make([]float32, 360)}}
	noise := device.Noise{Seed: 1, Sigma: 0.25}
	var want []float64
	for _, image := range images {
		for draw := range 3 {
			planes := reference.Forward(ok(parts["front"].Plan.Normalized([]float64{0.5}, []float64{0.25})), reference.Noisy(noise, image, draw))
			denoised := make([]float64, len(planes))
			for i := range denoised {
				denoised[i] = 1 / (1 + math.Exp(-planes[i%3*120+i/3]))
			}
			want = append(want, reference.Forward(ok(parts["first"].Plan.Normalized([]float64{0.1, 0.2, 0.3}, []float64{0.5})), denoised)...)
			want = append(want, reference.Forward(parts["second"].Plan, denoised)...)
		}
	}
	for _, fallsBack := range []string{"nothing", "front", "second"} {
		t.Run(fallsBack+" on ONNX Runtime", func(t *testing.T) {
			var set []string
			switch fallsBack {
			case "front":
				set = append(set, "front.file="+onRuntime(t, exp.Front.File))
			case "second":
				set = append(set, "models.1.file="+onRuntime(t, exp.Models[1].File))
			}
			e := ok(Load(fronted(t, set...), frontImage, 1))
			defer e.Close()
			if d := reference.Distance(logitsOf(e, noise, images, 3), want); d > 1e-4 {
				t.Errorf("the logits are off by %g", d)
			}
			if err := e.RequireNative("an attack"); (err == nil) != (set == nil) {
				t.Errorf("for an attack: %v", err)
			}
		})
	}

	e := ok(Load(exp, frontImage, 1))
	once := parts["front"].Plan.FLOPs() + parts["first"].Plan.FLOPs() + parts["second"].Plan.FLOPs()
	if models := e.Job(nil).Models; len(models) != 1 || models[0].Plan.FLOPs() != once {
		t.Error("the job does not run the front just once")
	}
	if d := reference.Distance(reference.Forward(e.Models[1].Plan, reference.Noisy(noise, images[0], 0)), want[5:10]); d > 1e-6 {
		t.Errorf("a model's own plan is off by %g", d)
	}
}

func TestAFrontIsPartOfEachModelsHash(t *testing.T) {
	seen := map[string]bool{}
	for _, setting := range []string{"seed=1", "front=null", "front.normalize.std=0.3", "front.file=" + modernFile("unet_dynamo21")} {
		for _, record := range ok(Load(fronted(t, setting), frontImage, 1)).Records() {
			if seen[record.SHA256] {
				t.Errorf("%s leaves a hash as it was", setting)
			}
			seen[record.SHA256] = true
		}
	}
}

func TestModelsBehindAFrontKeepTheirRecordsOnceTheyRunNatively(t *testing.T) {
	exp := fronted(t)
	hashOf := func(file string) string { return ok(LoadAlone(file, frontImage, 1, 1)).Models[0].SHA256 }
	stored := ok(Load(exp, frontImage, 1)).Records()
	stored[1].Runner = "onnxruntime 1.24.0"
	stored[1].SHA256 = rehash(hashOf(exp.Models[1].File), "front", hashOf(exp.Front.File), true, false, []float64{0.5}, []float64{0.25})
	e := ok(Load(exp, frontImage, 1, stored...))
	if err := e.RequireNative("an attack"); err != nil || !reflect.DeepEqual(e.Records(), stored) {
		t.Errorf("got %v and the records %v, want %v", err, e.Records(), stored)
	}
}

func TestABackboneGivesFeatures(t *testing.T) {
	path := filepath.Join(t.TempDir(), "probe.onnx")
	weights := [][]float32{{0, 1, 0, 0, 0}, {0, 0, 1, 0, 0}, {0, 0, 0, 1, 0}, {0, 0, 0, 0, 1}, {1, 0, 0, 0, 0}}
	fixture.Model{Image: plan.Shape{H: 1, W: 1, C: 5}, Weights: weights, Bias: make([]float32, 5)}.Write(t, path)
	backbone := "front={file: " + modernFile("vit_script14") + "}"
	e := ok(Load(fronted(t, backbone, "models=[{file: "+path+", outputs: classes}]"), frontImage, 1))
	image := slices.Repeat([]float64{0.5}, 360)
	features := reference.Forward(ok(LoadAlone(modernFile("vit_script14"), frontImage, 1, 1)).Models[0].Plan, image)
	if got := reference.Forward(e.Models[0].Plan, image); reference.Distance(got, append(features[1:], features[0])) > 1e-12 {
		t.Errorf("got %v from the features %v", got, features)
	}
	if _, err := Load(fronted(t, backbone), frontImage, 1); err == nil || !strings.Contains(err.Error(), "output of the front") {
		t.Errorf("for models that take images: %v", err)
	}
}
