package inspect

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/pipeline"
)

func TestMain(m *testing.M) {
	timing = 100 * time.Millisecond
	m.Run()
}

var oneThread = hardware.Choice{Device: "cpu", Options: device.Options{Threads: 1}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, path string, overrides ...string) *experiment.Experiment {
	t.Helper()
	exp, err := experiment.Load(path, overrides)
	must(t, err)
	return exp
}

func checked(t *testing.T, path string, overrides ...string) string {
	t.Helper()
	var out strings.Builder
	must(t, Check(t.Context(), load(t, path, overrides...), oneThread, &out))
	return out.String()
}

func contains(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in:\n%v", part, got)
		}
	}
}

// manyClasses gives the fixture a model of 300 classes, all but three of them unlikely.
func manyClasses(t *testing.T, path string) []string {
	model, random := fixture.Main(), rand.New(rand.NewPCG(1, 2))
	for len(model.Weights) < 300 {
		row := make([]float32, fixture.Shape.Size())
		for i := range row {
			row[i] = 0.3 * float32(random.NormFloat64())
		}
		model.Weights, model.Bias = append(model.Weights, row), append(model.Bias, -10)
	}
	model.Write(t, filepath.Join(filepath.Dir(path), "many.onnx"))
	return []string{"classes=300", "knowledge=null", "models={file: many.onnx, outputs: classes}", "conformal.methods=[bincp, cp]"}
}

var diskColumn = regexp.MustCompile(`([\d.]+) MB +\d+ MB`)

func TestDiskIsForeseenWithinAFactorOfThree(t *testing.T) {
	path := fixture.Experiment(t)
	many := manyClasses(t, path)
	for _, overrides := range [][]string{append(many, "smoothing.draws=400"), {"attack={steps: 1, draws: 1}", "smoothing.keep_draws=200"}} {
		foreseen, written, out := 0.0, 0.0, t.TempDir()
		for _, match := range diskColumn.FindAllStringSubmatch(checked(t, path, overrides...), -1) {
			megabytes, err := strconv.ParseFloat(match[1], 64)
			must(t, err)
			foreseen += megabytes
		}
		must(t, pipeline.Run(t.Context(), pipeline.Options{Experiment: path, Set: overrides, Out: out, Device: "cpu", Threads: 1}))
		must(t, filepath.Walk(out, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				written += float64(info.Size()) / 1e6
			}
			return err
		}))
		t.Logf("%.2f MB foreseen, %.2f MB written", foreseen, written)
		if foreseen > 3*written || written > 3*foreseen {
			t.Errorf("%q is off by more than a factor of three", overrides)
		}
	}
}

func TestFullSetsAreForeseen(t *testing.T) {
	path := fixture.Experiment(t)
	contains(t, checked(t, path, "split.calibration=5", "conformal.methods=bincp"), "warning: bincp: every set holds all labels", "calibration images")
	if out := checked(t, path, "conformal.methods=bincp"); strings.Contains(out, "warning") {
		t.Error(out)
	}
}

func TestTheOtherPrecisionIsSuggested(t *testing.T) {
	defer func(has bool, gain float64) { hasBfloat16, worthwhileGain = has, gain }(hasBfloat16, worthwhileGain)
	path := fixture.Experiment(t)
	hasBfloat16, worthwhileGain = true, 0
	contains(t, checked(t, path), "/fp32/", "precision: bf16 would take the draws")
	hasBfloat16 = false
	contains(t, checked(t, path, "precision=bf16"), "/bf16/", "precision: fp32 would be faster")
	if out := checked(t, path); strings.Contains(out, "precision:") {
		t.Error(out)
	}
}

func TestNoiselessMethodsNeedNoSmoothing(t *testing.T) {
	out := checked(t, fixture.Experiment(t), "smoothing=null", "conformal={methods: cp}")
	if !regexp.MustCompile(`sample clean +140 `).MatchString(out) || strings.Contains(out, "σ") || strings.Contains(out, "NaN") {
		t.Error(out)
	}
}

func TestAnUntrainedExperimentPointsToTraining(t *testing.T) {
	path := fixture.Experiment(t)
	contains(t, Check(t.Context(), load(t, path, "models.1.file=later.onnx"), oneThread, io.Discard), "1 of the 2 models' files", "later.onnx", "scripts/train.py")
	contains(t, Check(t.Context(), load(t, path, "models.1.file=later.onnx", "data.path=lost.npz"), oneThread, io.Discard), "lost.npz does not exist")
}

func TestInferNamesAllUnreadableImages(t *testing.T) {
	path, images := fixture.Experiment(t), t.TempDir()
	for name, content := range map[string]string{"0/a.png": "", "1/b.ppm": "P5 1 1 255\nb", "2/c.png": ""} {
		must(t, os.Mkdir(filepath.Join(images, filepath.Dir(name)), 0o700))
		must(t, os.WriteFile(filepath.Join(images, name), []byte(content), 0o600))
	}
	contains(t, Infer(t.Context(), load(t, path, "data={size: 5}", "data.path="+images), oneThread, io.Discard), "0/a.png, 2/c.png")
}
