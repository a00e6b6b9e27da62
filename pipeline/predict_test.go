package pipeline

import (
	"encoding/csv"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"colep/internal/fixture"
)

func load(t *testing.T, dir string, options LoadOptions) *Predictor {
	t.Helper()
	predictor, err := Load(dir, options)
	must(t, err)
	t.Cleanup(func() { _ = predictor.Close() })
	return predictor
}

func TestPredictionsAgreeWithTheRunsOwnSets(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "smoothing.draws=1000", "conformal.methods=[cp, colep-crown, rscp+, cas, colep, colep-joint]")
	records, err := csv.NewReader(strings.NewReader(read(t, dir, "sets.csv"))).ReadAll()
	must(t, err)
	pixels, _ := fixture.Data(1)
	for method, allowed := range map[string]int{"cp": 0, "colep-crown": 0, "rscp+": 6, "cas": 6, "colep": 6, "colep-joint": 6} {
		predictor, compared, differing := load(t, dir, LoadOptions{Method: method, Seed: new(uint64(5))}), 0, 0
		for _, record := range records {
			if record[0] != method {
				continue
			}
			index, _ := strconv.Atoi(record[5])
			prediction, err := predictor.Predict(t.Context(), pixels[index*fixture.Shape.Size():][:fixture.Shape.Size()])
			must(t, err)
			stored := strings.FieldsFunc(record[10], func(r rune) bool { return r == '|' })
			if compared++; !slices.Equal(slices.Sorted(slices.Values(prediction.Set)), slices.Sorted(slices.Values(stored))) {
				differing++
			}
		}
		if compared != 60 || differing > allowed {
			t.Errorf("%s: %d of %d sets differ", method, differing, compared)
		}
	}
}

func TestPredictionsUseFreshNoiseAndShowTheRules(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "knowledge.kept_for=joint")
	picture, path := image.NewRGBA(image.Rect(0, 0, 5, 5)), filepath.Join(t.TempDir(), "dull.png")
	for i := range 25 {
		picture.Set(i%5, i/5, color.RGBA{R: 133, G: 120, B: 90, A: 255})
	}
	file, err := os.Create(path)
	must(t, err)
	must(t, png.Encode(file, picture))
	must(t, file.Close())
	twice := func(options LoadOptions) (first, second *Prediction) {
		predictor := load(t, dir, options)
		first, err := predictor.PredictFile(t.Context(), path)
		must(t, err)
		second, err = predictor.PredictFile(t.Context(), path)
		must(t, err)
		return first, second
	}
	first, second := twice(LoadOptions{})
	if first.Method != "colep-joint" || first.Guarantee != "certified" || len(first.Caveats) != 0 || first.Reasons[0].Before == second.Reasons[0].Before {
		t.Errorf("by default: %+v, then %+v", first, second)
	}
	reason, moved := first.Reasons[0], 0.0
	for _, rule := range reason.Rules {
		moved += rule.Change
	}
	if reason.Class != "red" || !(moved > 0.05) || !(math.Abs(reason.After-reason.Before-moved) < 0.1) {
		t.Errorf("the rules do not explain %+v", reason)
	}
	if first, second = twice(LoadOptions{Seed: new(uint64(1))}); first.Reasons[0].Before != second.Reasons[0].Before || first.Guarantee != "clean-only" {
		t.Errorf("with a seed: %+v, then %+v", first, second)
	}
}

func TestPredictRefusesWhatWasNotCalibrated(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment)
	predictor, grey := load(t, dir, LoadOptions{}), slices.Repeat([]float32{0.5}, fixture.Shape.Size())
	_, err := predictor.Predict(t.Context(), grey[1:])
	if refused(t, err, "74 values"); !errors.Is(err, ErrBadInput) {
		t.Error("a bad image is not ErrBadInput")
	}
	_, err = predictor.Predict(t.Context(), append([]float32{float32(math.NaN())}, grey[1:]...))
	refused(t, err, "must be finite")
	must(t, predictor.Close())
	_, err = predictor.Predict(t.Context(), grey)
	refused(t, err, "closed")
	_, err = Load(dir, LoadOptions{Radius: new(0.3)})
	refused(t, err, "no such calibration", "colep at radius 0.1")

	other := strings.Replace(read(t, dir, "calibration.json"), `"revision": `, `"revision": 9`, 1)
	must(t, os.WriteFile(filepath.Join(dir, "calibration.json"), []byte(other), 0o666))
	_, err = Load(dir, LoadOptions{})
	refused(t, err, "calibrated on the engine", "can still be certified", "LoadOptions.AllowOtherEngine")
	prediction, err := load(t, dir, LoadOptions{AllowOtherEngine: true}).Predict(t.Context(), grey)
	if must(t, err); prediction.Guarantee != "none" || !strings.Contains(prediction.Caveats[0], "uncertified") {
		t.Errorf("on another engine: %+v", prediction)
	}

	model := fixture.Main()
	model.Bias[0] = 1e-3
	model.Write(t, filepath.Join(filepath.Dir(experiment), "main.onnx"))
	_, err = Load(dir, LoadOptions{AllowOtherEngine: true})
	refused(t, err, "main.onnx is not the model that was calibrated")
}

func TestAnotherModulePredictsFromAMovedAndStrippedRun(t *testing.T) {
	experiment := fixture.Experiment(t)
	home, moved := filepath.Dir(experiment), filepath.Join(t.TempDir(), "moved")
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: filepath.Join(home, "run")}))
	must(t, os.Rename(home, moved))
	for _, unneeded := range []string{"run/statistics", "run/manifest.json", "images.npz", "experiment.yaml"} {
		must(t, os.RemoveAll(filepath.Join(moved, unneeded)))
	}
	root, err := filepath.Abs("..")
	must(t, err)
	module := t.TempDir()
	for name, text := range map[string]string{
		"main.go": read(t, "testdata/service/main.go"),
		"go.sum":  read(t, root, "go.sum"),
		"go.mod":  strings.Replace(read(t, root, "go.mod"), "module colep", fmt.Sprintf("module service\nrequire colep v0.0.0\nreplace colep => %q", root), 1),
	} {
		must(t, os.WriteFile(filepath.Join(module, name), []byte(text), 0o666))
	}
	service := exec.Command("go", "run", ".", filepath.Join(moved, "run"))
	service.Dir = module
	output, err := service.CombinedOutput()
	if err != nil || strings.Count(string(output), "[red]certified [green]certified [blue]certified") != 4 {
		t.Errorf("%v: %s", err, output)
	}
}
