package pipeline

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"colep/internal/fixture"
	"colep/internal/input/dataset"
	"colep/internal/results"
)

func TestInvalidExperimentsAreRefusedBeforeSampling(t *testing.T) {
	experiment := fixture.Experiment(t)
	for setting, cause := range map[string]string{
		"conformal.methods=[colep-jiont]":                           `did you mean "colep-joint"`,
		"conformal.methods=[{name: colep, score: aps}]":             "only the score lac",
		"conformal.methods=[{name: colep-joint, bounds: theorem1}]": "would do nothing",
		"conformal.methods=[{name: colep-paper, reasoning: joint}]": "only for reasoning: mixture",
		"conformal.methods=[{name: bincp, calibration: paper}]":     "void the guarantee",
		"conformal.methods=[cp, {name: cp, score: aps}]":            "two methods",
		"knowledge.circuits.0.rules=[red => warm, warm => blue]":    "premise",
		"split.calibration=140":                                     "none of the 140 images",
		"models.1.outputs=[warm, cold, _]":                          "the model gives 2 columns",
		"models.0.activation=none":                                  "main.onnx gave",
		"split.calibration={path: images.npz, limit: 50}":           "50 calibration images are also test images",
		"precision=fp16": "needs a GPU",
		"models.1={file: concepts.onnx, output: z, outputs: [warm, cold]}": `no output "z"`,
	} {
		dir := t.TempDir()
		refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: []string{setting}, Device: "cpu"}), cause)
		if written, _ := filepath.Glob(filepath.Join(dir, "*")); len(written) > 0 {
			t.Errorf("%s left %v", setting, written)
		}
	}
}

func TestOneOverflowingLogitStopsTheRun(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, labels := fixture.Data(1)
	for i := range fixture.Images {
		pixels[i*fixture.Shape.Size()] = 0
	}
	// The first glance at the models skips this image.
	pixels[36*fixture.Shape.Size()] = 1
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), fixture.Shape, pixels, labels)
	model := fixture.Main()
	model.Filter, model.Weights[0][0], model.Bias[0] = nil, 3e38, 1e38
	model.Write(t, filepath.Join(filepath.Dir(experiment), "main.onnx"))
	dir := t.TempDir()
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: []string{"smoothing.sigma=0.01"}}), "main.onnx", "image 36")
	refused(t, Certify(t.Context(), Options{Out: dir}), "no results")
}

func TestImagesThatWereFittedOnAreRefused(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, _ := fixture.Data(1)
	record := dataset.EncodeFingerprints([]uint64{dataset.Fingerprint(pixels[3*fixture.Shape.Size():][:fixture.Shape.Size()])})
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: []string{"tuned_on=" + record}}), "tuned on 1 of", "image 3")

	model := fixture.Main()
	model.Metadata = map[string]string{"colep.trained_on": record}
	model.Write(t, filepath.Join(filepath.Dir(experiment), "main.onnx"))
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir()}), "trained on 1 of", "image 3")
	dir := run(t, experiment, "split={tuning: 4, calibration: 60, shuffle: false}")
	refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.tuning=3"}}), "trained on 1 of")
}

func TestUselessSetsComeWithWhatIsNeeded(t *testing.T) {
	experiment := fixture.Experiment(t)
	for advice, set := range map[string][]string{
		"needs 19 calibration images, and there are 18": {"conformal.methods=[cp]", "conformal.alpha=0.05", "split.calibration=18"},
		"4 draws are too few; at least about":           {"conformal.methods=[rscp+, bincp, colep, cas]", "smoothing.draws=4", "conformal.radii=[0.25]"},
		"leaves nothing after":                          {"conformal.methods=[bincp]", "conformal.alpha=0.01"},
	} {
		for _, row := range rows(t, run(t, experiment, set...)) {
			if row.SetSize != 3 || row.Coverage != 1 || !strings.Contains(strings.Join(row.Warnings, "\n"), advice) {
				t.Errorf("%s with %v: size %g, warnings %q", row.Method, set, row.SetSize, row.Warnings)
			}
		}
	}
}

func TestDefaultMethodsAreSkippedWithAReason(t *testing.T) {
	all, err := results.Read(filepath.Join(run(t, fixture.Experiment(t), "conformal.methods=[comparison]", "knowledge=null"), "results.json"))
	must(t, err)
	var names []string
	for _, row := range all.Results {
		names = append(names, row.Method)
	}
	if !slices.Equal(names, []string{"quorum", "bincp", "rscp+", "cp"}) || len(all.Skipped) != 3 || !strings.Contains(all.Skipped[0].Reason, "no knowledge") {
		t.Errorf("ran %v and skipped %v", names, all.Skipped)
	}
}

func TestAccuracyNearChanceIsFlagged(t *testing.T) {
	logrus.SetLevel(logrus.WarnLevel)
	defer logrus.SetLevel(logrus.ErrorLevel)
	log := test.NewGlobal()
	run(t, fixture.Experiment(t), "models.0.normalize={mean: [0, 9, 9], std: 1}")
	if !slices.ContainsFunc(log.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, "near chance") }) {
		t.Error("no warning")
	}
}

func TestRescaledModelsGiveTheSameCertificate(t *testing.T) {
	experiment := fixture.Experiment(t)
	write := func(scale, bias float32) {
		model := fixture.Main()
		model.Filter = nil
		for class, row := range model.Weights {
			for i := range row {
				row[i] *= scale
			}
			model.Bias[class] = bias
		}
		model.Write(t, filepath.Join(filepath.Dir(experiment), "main.onnx"))
	}
	write(1, 0)
	reference := run(t, experiment)
	write(0.5, 12.5)
	if read(t, run(t, experiment, "models.0.normalize={mean: 0.5, std: 0.5}"), "sets.csv") != read(t, reference, "sets.csv") {
		t.Error("a model over [−1, 1] gave other sets than the same model over [0, 1]")
	}
}
