package pipeline

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/internal/network/plan"
	"colep/internal/results"
)

func warned(t *testing.T, row results.Row, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(row.Warnings, "\n"), words) {
		t.Errorf("%s at radius %g: no %q in %q", row.Method, row.Radius, words, row.Warnings)
	}
}

// The robust sets' slack hides the harder test images from their coverage.
func TestEasierCalibrationImagesVoidTheGuarantee(t *testing.T) {
	dir := run(t, halfSpaces(t, 5, "quorum, bincp, cp"), "smoothing.draws=32", "conformal.radii=[0.16]")
	for _, row := range rows(t, dir) {
		if warned(t, row, "not exchangeable"); row.Guarantee != certificate.NoGuarantee || row.Method != "cp" && !(row.Coverage > 0.9) {
			t.Errorf("%s is %s, and covers %g", row.Method, row.Guarantee, row.Coverage)
		}
	}
	prediction, err := load(t, dir, LoadOptions{Method: "quorum"}).Predict(t.Context(), make([]float32, 4))
	if must(t, err); prediction.Guarantee != "none" || !strings.Contains(read(t, dir, "calibration.json"), "not exchangeable") {
		t.Errorf("the verdict was forgotten: %+v", prediction)
	}
}

func TestQuorumJoinsAReleasedRunWithoutSampling(t *testing.T) {
	home := t.TempDir()
	must(t, os.CopyFS(home, os.DirFS(filepath.Join("testdata", "format-1"))))
	dir := filepath.Join(home, "run")
	before := blocks(t, dir)
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.methods=[quorum, {name: colep-quorum, query_draws: 8}]"}}))
	got := rows(t, dir)
	if len(got) != 4 || got[0].QueryDraws != 32 || got[2].QueryDraws != 8 || got[3].Input != results.Attacked || blocks(t, dir) != before {
		t.Fatalf("got %+v", got)
	}
	if got[0].Guarantee != certificate.Certified || !(got[0].SetSize < 2 && *got[0].CertifiedCoverage < *got[0].WorstCaseCoverage) {
		t.Errorf("got %+v", got[0])
	}
	for setting, cause := range map[string]string{"{name: bincp, query_draws: 8}": "quorum alone", "{name: quorum, query_draws: 201}": "more than the 200"} {
		refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.methods=[" + setting + "]"}}), cause)
	}
}

func TestShownQuorumSetsAverageToTheRow(t *testing.T) {
	dir := run(t, halfSpaces(t, 5, "{name: quorum, query_draws: 2}"), "smoothing.draws=32", "conformal.radii=[0.08]")
	labels := 0.0
	for _, set := range firstSplitSets(t, dir, "quorum", "clean") {
		labels += float64(len(set)) / attackedImages
	}
	if want := rows(t, dir)[0].SetSize; !(math.Abs(labels-want) < 3*math.Sqrt(0.5/attackedImages) && want > 1.2 && want < 1.9) {
		t.Errorf("the sets hold %g labels, and the row says %g", labels, want)
	}
}

func TestPoisonedImagesLowerEveryThreshold(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "smoothing.draws=64", "conformal.alpha=0.3", "conformal.methods=[quorum, bincp, rscp+, cas, rcp1, colep, colep-crown]")
	clean := storedThresholds(t, dir)
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.poisoned=8"}}))
	for name, lowered := range storedThresholds(t, dir) {
		if !(lowered[0] < clean[name][0]) {
			t.Errorf("%s went from %g to %g", name, clean[name][0], lowered[0])
		}
	}
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.poisoned=30"}}))
	warned(t, rows(t, dir)[0], "α = 0.3 with 30 poisoned needs 103 calibration images, and there are 80")
}

// frames writes objects of 20 nearly equal frames each, in halfSpaces' experiment.
func frames(t *testing.T, objects int) string {
	experiment, random := halfSpaces(t, 5, "{name: quorum, calibration: per-class}, rcp1"), rand.New(rand.NewPCG(5, 1))
	var pixels []float32
	var labels, groups []int64
	for object := range objects {
		label, margin := object%2, 0.15+0.08*random.NormFloat64()
		for range 20 {
			pixels = append(pixels, slices.Repeat([]float32{float32(0.5 + float64(1-2*label)*(margin+0.002*random.NormFloat64())/2)}, 4)...)
			labels, groups = append(labels, int64(label)), append(groups, int64(object))
		}
	}
	var file bytes.Buffer
	must(t, npz.Write(&file, npz.NewEntry("x", pixels, len(labels), 2, 2, 1), npz.NewEntry("y", labels), npz.NewEntry("track", groups)))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(experiment), "attacked.npz"), file.Bytes(), 0o666))
	return experiment
}

func TestGroupsStayOnOneSideAndCountAsOne(t *testing.T) {
	experiment := frames(t, 100)
	common := []string{"smoothing.draws=32", "conformal.radii=[0]", "split={calibration: 1000, repeats: 200, groups: track}"}
	dir := run(t, experiment, common...)
	tested := map[int]int{}
	for index := range firstSplitSets(t, dir, "quorum", "clean") {
		tested[index/20]++
	}
	for object, count := range tested {
		if count != 20 {
			t.Errorf("%d frames of object %d are tested", count, object)
		}
	}
	for _, row := range rows(t, dir) {
		if row.CalibrationGroups != 50 || row.TestGroups != 50 || !(row.Coverage >= 0.9 && row.SetSize < 1.5) || !(row.CoverageHigh-row.CoverageLow > 0.1) {
			t.Errorf("got %+v", row)
		}
	}
	// Eighty frames would pass for enough.
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.calibration=80"}}))
	warned(t, rows(t, dir)[0], "needs 9 calibration groups of each class")
	warned(t, rows(t, run(t, experiment, append(common, "split={calibration: 1000}")...))[0], "split.groups")
}

// A few large, hard groups hold most of the images, and weigh no more than the others.
func TestFiguresWeighGroupsAsTheGuaranteeDoes(t *testing.T) {
	experiment, random := halfSpaces(t, 5, "quorum, colep-quorum"), rand.New(rand.NewPCG(7, 1))
	var pixels []float32
	var groups []int64
	for object := range 200 {
		size, margin := 1, 0.2
		if object < 10 {
			size, margin = 20, -0.2
		}
		for range size {
			pixels, groups = append(pixels, slices.Repeat([]float32{float32(0.5 + (margin+0.05*random.NormFloat64())/2)}, 4)...), append(groups, int64(object))
		}
	}
	var file bytes.Buffer
	must(t, npz.Write(&file, npz.NewEntry("x", pixels, len(groups), 2, 2, 1), npz.NewEntry("y", make([]int64, len(groups))), npz.NewEntry("track", groups)))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(experiment), "attacked.npz"), file.Bytes(), 0o666))
	dir := run(t, experiment, "smoothing.draws=32", "conformal.radii=[0]", "split={calibration: 200, repeats: 50, groups: track}")
	row := rows(t, dir)[0]
	if warned(t, row, "a random image of a new group"); row.Guarantee != certificate.Certified || !(row.Coverage > 0.89) {
		t.Errorf("%s, covering %g", row.Guarantee, row.Coverage)
	}
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.calibration=389"}}))
	if row := rows(t, dir)[0]; row.TestGroups != 1 {
		t.Errorf("%d groups are tested", row.TestGroups)
	}
}

func TestTheMixOfClassesIsJudgedByTheSplitInHand(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, labels := fixture.Data(1)
	slices.Sort(labels)
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), fixture.Shape, pixels, labels)
	dir := run(t, experiment, "smoothing=null", "conformal.methods=[cp]")
	if strings.Contains(read(t, dir, "results.json"), "mixed otherwise") {
		t.Error("a random split is doubted")
	}
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.shuffle=false"}}))
	warned(t, rows(t, dir)[0], "mixed otherwise")
}

func TestCopiesAndOddNamesAreStored(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, labels := fixture.Data(1)
	size := fixture.Shape.Size()
	copy(pixels[7*size:], pixels[:2*size])
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), fixture.Shape, pixels, labels)
	dir := run(t, experiment, "smoothing.draws=8", "knowledge=null", `classes=["a|b", c, '"d']`, "conformal.methods=[bincp]")
	warned(t, rows(t, dir)[0], "2 of the 140 images are exact copies of others, such as image 7")
	if !strings.Contains(read(t, dir, "results.json"), "radii.tsv abstains on every image") {
		t.Error("nothing says that Cohen's certificate lacks draws")
	}
	names := csv.NewReader(strings.NewReader(tableRows(t, dir, "sets.csv")[0]["set"]))
	names.Comma = '|'
	if set, err := names.Read(); err != nil || !slices.Equal(set, []string{"a|b", "c", `"d`}) {
		t.Errorf("the set reads as %q, %v", set, err)
	}
}

func TestAdviceOnFullSetsNamesTheCause(t *testing.T) {
	constant := fixture.Experiment(t)
	fixture.Model{Image: fixture.Shape, Bias: make([]float32, 3), Weights: slices.Repeat([][]float32{make([]float32, fixture.Shape.Size())}, 3)}.
		Write(t, filepath.Join(filepath.Dir(constant), "main.onnx"))
	for _, row := range rows(t, run(t, constant, "conformal.methods=[quorum, bincp, rscp+, cp]", "conformal.radii=[0, 0.1]")) {
		warned(t, row, "does not tell the classes apart")
	}
	dir := run(t, fixture.Experiment(t), "conformal.methods=[quorum, bincp]", "conformal.radii=[0.6]", "models.0.temperature=0.001", "smoothing.draws=2000")
	for _, row := range rows(t, dir) {
		warned(t, row, "a higher temperature")
	}
	if cured := rows(t, run(t, fixture.Experiment(t), "conformal.methods=[quorum]", "conformal.radii=[0.3]")); !(cured[0].SetSize < 3) {
		t.Errorf("a higher temperature keeps %g labels", cured[0].SetSize)
	}
}

func TestNoiselessMethodsSampleNothing(t *testing.T) {
	experiment := fixture.Experiment(t)
	methods := "conformal.methods=[cp, colep-crown]"
	dir := run(t, experiment, "smoothing=null", methods)
	if got, want := rows(t, dir), rows(t, run(t, experiment, "smoothing.draws=1", methods)); !slices.EqualFunc(got, want, sameFigures) {
		t.Errorf("got %+v", got)
	}
	if strings.Contains(blocks(t, dir), "leaves.sums") || strings.Contains(blocks(t, dir), "draws.values") {
		t.Error("draws were stored")
	}
	prediction, err := load(t, dir, LoadOptions{}).Predict(t.Context(), slices.Repeat([]float32{0, 1, 0}, 25))
	if must(t, err); prediction.Guarantee != "certified" || !slices.Equal(prediction.Set, []string{"green"}) {
		t.Errorf("got %+v", prediction)
	}
	refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"conformal.methods=[quorum]"}}), "smoothing.sigma is missing")
}

func TestAnotherToolsAttackIsMeasuredAndTested(t *testing.T) {
	experiment := halfSpaces(t, 5, "quorum, smoothed-cp")
	home, random := filepath.Dir(experiment), rand.New(rand.NewPCG(6, 1))
	const images = 600
	var clean, moved []float32
	var labels, indices []int64
	for i := range images {
		label, margin := i%2, 0.15+0.05*random.NormFloat64()
		image := func(margin float64) []float32 {
			return slices.Repeat([]float32{float32(0.5 + float64(1-2*label)*margin/2)}, 4)
		}
		clean, labels = append(clean, image(margin)...), append(labels, int64(label))
		moved, indices = append(image(margin-attackRadius), moved...), append(indices, int64(images-1-i))
	}
	fixture.WriteData(t, filepath.Join(home, "attacked.npz"), plan.Shape{H: 2, W: 2, C: 1}, clean, labels)
	write := func() {
		var file bytes.Buffer
		must(t, npz.Write(&file, npz.NewEntry("x", moved, images, 2, 2, 1), npz.NewEntry("index", indices)))
		must(t, os.WriteFile(filepath.Join(home, "moved.npz"), file.Bytes(), 0o666))
	}
	write()
	set := []string{"split={calibration: 300, repeats: 50}", "smoothing.draws=32", "conformal.radii=[0.04, 0.08]", "attack.images=moved.npz"}
	dir := run(t, experiment, set...)
	attacked := slices.DeleteFunc(rows(t, dir), func(row results.Row) bool { return row.Input != results.Attacked })
	if len(attacked) != 2 || attacked[0].Radius != attackRadius || attacked[0].TestImages != 300 ||
		!(math.Abs(attacked[0].Coverage-0.91) < 0.03 && attacked[1].Coverage < 0.6) {
		t.Errorf("got %+v", attacked)
	}
	if _, err := load(t, dir, LoadOptions{}).Predict(t.Context(), make([]float32, 4)); err != nil {
		t.Error(err)
	}
	moved[0] = clean[4*(images-1)]
	write()
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: set}), "changed: images")
	moved[4] = 1
	write()
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: set}), "attacked image 1 lies", fmt.Sprint("image ", images-2), "beyond")
}

func TestAllTheImagesCalibrateThePredictor(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "split.calibration=all", "conformal.methods=[cp]", "conformal.alpha=0.008", "smoothing=null")
	warned(t, rows(t, dir)[0], "needs 124 calibration images, and there are 112")
	if threshold := storedThresholds(t, dir)["cp"][0]; !(threshold > 0) || strings.Contains(read(t, dir, "calibration.json"), "needs 124") {
		t.Errorf("all 140 images give the threshold %g", threshold)
	}
}
