package pipeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/fixture"
)

func TestTheDeployedFileHoldsOnlyWhatPredictingNeeds(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment, "smoothing.draws=8", "conformal.methods=[quorum]", "name=SECRET", "seed=31415926", "slurm={setup: [export TOKEN=SECRET], account: SECRET}",
		"training={weights: SECRET}", "models.0.train={weights: SECRET}")
	for _, private := range []string{"SECRET", "31415926", "images.npz"} {
		if strings.Contains(read(t, dir, "calibration.json"), private) {
			t.Errorf("it holds %s", private)
		}
	}
}

func TestTheDeployedFileNamesNoImage(t *testing.T) {
	experiment := fixture.Experiment(t)
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewRGBA(image.Rect(0, 0, 5, 5))))
	for _, class := range []string{"red", "green", "blue"} {
		folder := filepath.Join(filepath.Dir(experiment), "photos", class)
		must(t, errors.Join(os.MkdirAll(folder, 0o777), os.WriteFile(filepath.Join(folder, "SECRET (1).png"), picture.Bytes(), 0o666)))
	}
	dir := run(t, experiment, "data.path=photos", "split={calibration: 2}", "smoothing=null", "conformal.methods=[cp]")
	if deployed := read(t, dir, "calibration.json"); strings.Contains(deployed, "SECRET") || !strings.Contains(deployed, "exact copies of others") {
		t.Errorf("it holds %s", deployed)
	}
	warned(t, rows(t, dir)[0], "SECRET (1).png")
}

func TestFlawedThresholdsOfEarlierFormatsAreNotCertified(t *testing.T) {
	for name, c := range map[string]struct {
		groups, warning  string
		perClass, others string
	}{
		"sound":       {"", "2 of the 1000 images are exact copies of others", "certified", "certified"},
		"groups":      {"track", "", "none", "certified"},
		"many copies": {"", "290 of the 300 images are exact copies of others", "none", "none"},
	} {
		var file map[string]any
		decodeFile(t, &file, "testdata", "format-1", "run", "calibration.json")
		file["experiment"].(map[string]any)["split"].(map[string]any)["groups"] = c.groups
		for _, thresholds := range file["thresholds"].([]any) {
			thresholds.(map[string]any)["warnings"] = []string{c.warning}
		}
		text, err := json.Marshal(file)
		must(t, err)
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "calibration.json"), text, 0o666))
		for method, want := range map[string]string{"raps": c.perClass, "cas": c.others} {
			predictor := load(t, dir, LoadOptions{Method: method, ModelDir: filepath.Join("testdata", "format-1"), AllowOtherEngine: true})
			answer, err := predictor.Predict(t.Context(), make([]float32, fixture.Shape.Size()))
			if must(t, err); strings.Contains(strings.Join(answer.Caveats, ""), "colep certify") != (want == "none") || want == "none" && answer.Guarantee != want {
				t.Errorf("%s: %+v", name, answer)
			}
		}
	}
}

func TestRulesAreUsedOnlyIfTuningKeptThemOrNothingElseIsThere(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "smoothing.draws=32", "conformal.methods=[colep-quorum, quorum, colep-joint]")
	for _, c := range [][3]string{
		{"colep-quorum, quorum", "null", "quorum"}, {"quorum, colep-quorum", "joint", "colep-quorum"}, {"quorum, colep-quorum", "mixture", "quorum"},
		{"cp, colep-joint, colep-quorum", "null", "colep-quorum"}, {"colep-quorum, rcp1, bincp", "null", "bincp"},
	} {
		must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.methods=[" + c[0] + "]", "knowledge.kept_for=" + c[1]}}))
		answer, err := load(t, dir, LoadOptions{}).Predict(t.Context(), make([]float32, fixture.Shape.Size()))
		if must(t, err); answer.Method != c[2] || !strings.Contains(read(t, dir, "results.json"), `"recommended": "`+c[2]+`"`) {
			t.Errorf("%q gives %s", c, answer.Method)
		}
	}
}

func TestAFoldersGoodFilesAreAnsweredAndEveryBadOneNamed(t *testing.T) {
	var good bytes.Buffer
	must(t, png.Encode(&good, image.NewRGBA(image.Rect(0, 0, 5, 5))))
	folder := t.TempDir()
	for name, content := range map[string][]byte{"a.png": []byte("text"), "b.png": good.Bytes(), "c.png": good.Bytes()[:40], "d.png": good.Bytes()} {
		must(t, os.WriteFile(filepath.Join(folder, name), content, 0o666))
	}
	names, _, err := predictEach(t, load(t, run(t, fixture.Experiment(t), "conformal.methods=[cp]", "smoothing=null"), LoadOptions{}), folder)
	if refused(t, err, "a.png", "c.png"); len(names) != 2 || filepath.Base(names[0]) != "b.png" || filepath.Base(names[1]) != "d.png" || !errors.Is(err, ErrBadInput) {
		t.Errorf("it answered for %q", names)
	}
}
