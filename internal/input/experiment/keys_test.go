package experiment

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func TestRange(t *testing.T) {
	path, infinity := files(t, "e.yaml", signs), float32(math.Inf(1))
	for text, want := range map[string][]float32{"null": {0, 1}, "[-2.5, 300]": {-2.5, 300}, "None": {-infinity, infinity}} {
		e := restored(t, load(t, path, "data.range="+text, "split.calibration={path: other.npz}"))
		var alone Data // as a manifest holds it
		encoded, err := json.Marshal(e.Data)
		equal(t, []error{err, json.Unmarshal(encoded, &alone)}, []error{nil, nil})
		for _, entry := range []*Data{e.Data, e.Split.Calibration.Data, &alone} {
			low, high := entry.Bounds()
			equal(t, []float32{low, high}, want)
		}
	}
	for override, want := range map[string]string{
		"data.range=255": "[low, high]", "data.range=[1, 1]": "must be below", "data.range=[0, .inf]": "must be a number",
		"split.calibration={range: none}": "differs from data.range",
	} {
		_, err := Load(path, []string{override})
		wantError(t, err, want)
	}
}

func TestGroupsAreANameOrAFile(t *testing.T) {
	path := files(t, "e.yaml", signs)
	equal(t, load(t, path, "split.groups=track").Split.Groups, "track")
	equal(t, load(t, path, "split.groups=who.txt").Split.Groups, filepath.Join(filepath.Dir(path), "who.txt"))
}

func TestAllImagesMayCalibrate(t *testing.T) {
	e := restored(t, load(t, files(t, "e.yaml", signs), "split.calibration=all"))
	equal(t, []any{e.Split.Calibration, e.Require(NeedSplit)}, []any{Calibration{All: true}, nil})
}

func TestFrontIsTreatedAsAModel(t *testing.T) {
	path := files(t, "e.yaml", signs)
	front := load(t, path, "front={file: a/f.onnx, normalize: {mean: [1, 2], std: 3}}", "sweep=[{models_dir: b}]").Members[0].Experiment.Front
	equal(t, []any{front.File, front.Normalize.Std}, []any{filepath.Join(filepath.Dir(path), "b/f.onnx"), []float64{3, 3}})
	_, err := Load(path, []string{"front={}"})
	wantError(t, err, "front.file is missing")
}

func TestRadiiWithoutNoise(t *testing.T) {
	path := files(t, "e.yaml", signs)
	equal(t, load(t, path, "smoothing=null").Conformal.Radii, []float64{0})
	equal(t, load(t, path, "smoothing=null", "attack.radii=0.3").Conformal.Radii, []float64{0.3})
	wantError(t, load(t, path, "smoothing=null", "attack={}").Require(NeedSplit), "the attack has no radius")
}

func TestResultRowsAreLimited(t *testing.T) {
	var values []string
	for i := range 71 {
		values = append(values, fmt.Sprint(float64(i+1)/100))
	}
	list := "=[" + strings.Join(values, ", ") + "]"
	for _, radii := range []string{"conformal.radii", "attack.radii"} {
		_, err := Load(files(t, "e.yaml", signs), []string{"conformal.alpha" + list, radii + list})
		wantError(t, err, "past the limit of 10000 result rows")
	}
}

func TestALongRuleIsNotEchoedWhole(t *testing.T) {
	path, names := files(t, "e.yaml", signs), strings.Repeat("round, ", 5000)
	for rule, want := range map[string]string{"stop => " + names + "ronud": `…: no model outputs "ronud"`, "stop " + names: `rule "stop round, `} {
		e, err := Load(path, []string{"knowledge.circuits.0.rules.0=" + rule})
		if err == nil {
			err = e.Require(NeedModels)
		}
		wantError(t, err, want)
		equal(t, len(err.Error()) < 500, true)
	}
}
