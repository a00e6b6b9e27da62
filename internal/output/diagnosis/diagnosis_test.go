package diagnosis_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/internal/results"
	"colep/pipeline"
)

func run(t *testing.T, threads int, settings ...string) (string, *results.Results) {
	t.Helper()
	dir := t.TempDir()
	options := pipeline.Options{Experiment: fixture.Experiment(t), Out: dir, Device: "cpu", Threads: threads, Set: settings}
	if err := pipeline.Run(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	found, err := results.Read(filepath.Join(dir, "results.json"))
	if err != nil {
		t.Fatal(err)
	}
	return dir, found
}

func worstCase(found *results.Results, method string, gains results.Gains) float64 {
	return *found.Results[slices.IndexFunc(found.Results, func(row results.Row) bool {
		return row.Method == method && row.Alpha == gains.Alpha && row.Radius == gains.Radius
	})].WorstCaseCoverage
}

func TestGainsReproduceTheRows(t *testing.T) {
	for _, colep := range []string{"calibration: marginal", "calibration: per-class", "bounds: theorem1"} {
		settings := []string{
			"conformal.alpha=[0.1, 0.3]", "conformal.radii=[0.05, 0.1]", "knowledge.weight=4",
			"conformal.methods=[{name: colep, " + colep + "}, {name: bare, certificate: leaves, calibration: per-class}, rscp]",
		}
		_, both := run(t, 0, settings...)
		_, alone := run(t, 0, append(settings, `knowledge.circuits=[{name: chill, rules: ["green, blue => cold"]}]`)...)
		bare := map[bool]string{true: "bare", false: "rscp"}[colep == "calibration: per-class"]
		differs := false
		for _, gains := range both.Diagnostics.Gains {
			got := []float64{gains.None, gains.Circuits[1].WorstCaseCoverage, gains.All}
			want := []float64{worstCase(both, bare, gains), worstCase(alone, "colep", gains), worstCase(both, "colep", gains)}
			if !slices.Equal(got, want) {
				t.Errorf("%s, α %g, radius %g: none, chill and all give %v, but their rows have %v", colep, gains.Alpha, gains.Radius, got, want)
			}
			differs = differs || got[0] != got[1] && got[1] != got[2]
		}
		if len(both.Diagnostics.Gains) != 4 || !differs {
			t.Errorf("%s: these gains do not tell the circuits apart: %+v", colep, both.Diagnostics.Gains)
		}
	}
}

func TestGainsNeedNoColepRow(t *testing.T) {
	_, with := run(t, 0, "knowledge.weight=4", "conformal.methods=[colep]")
	_, without := run(t, 0, "knowledge.weight=4", "conformal.methods=[cp]")
	if got, want := without.Diagnostics.Gains, with.Diagnostics.Gains; len(want) != 1 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestManyCircuitsAreNotMeasuredAlone(t *testing.T) {
	circuits := "knowledge.circuits=["
	for i := range 17 {
		circuits += fmt.Sprintf(`{name: c%d, rules: ["red => warm"]},`, i)
	}
	_, found := run(t, 0, circuits+"]", "conformal.methods=[colep]")
	if d := found.Diagnostics; d.Gains[0].Circuits != nil || d.Gains[0].All != worstCase(found, "colep", d.Gains[0]) || len(d.Notes) != 1 {
		t.Errorf("got %+v and %q", d.Gains, d.Notes)
	}
}

func TestAccuraciesRulesAndAttacks(t *testing.T) {
	_, found := run(t, 0, "split.tuning=20", "attack={steps: 5, draws: 4, radii: [1]}", "conformal.methods=[cp, colep]",
		`knowledge.circuits=[{name: wrong, rules: ["green, blue => warm", "green, blue => cold"]}]`)
	d := found.Diagnostics
	if d.Images != fixture.Images-20 {
		t.Errorf("%d images were read, so the tuning images were not left out", d.Images)
	}
	// The rules have warm the wrong way round and cold the right way, which averages to a half.
	main, concepts := d.Models[0], d.Models[1]
	if main.Model != "main.onnx" || !(*main.Noiseless > 0.9 && *main.Smoothed > 0.9) || !(*concepts.Smoothed > 0.45 && *concepts.Smoothed < 0.55) {
		t.Errorf("%s has %v and %v, and the concepts %v", main.Model, *main.Noiseless, *main.Smoothed, *concepts.Smoothed)
	}
	warm, cold := d.Concepts[0], d.Concepts[1]
	if warm.Name != "warm" || !(*warm.Recall < 0.1 && *warm.Precision < 0.1 && *cold.Recall > 0.9 && *cold.Precision > 0.9) || cold.Images <= d.Images/2 {
		t.Errorf("%s has a recall of %v and a precision of %v, and %s %v and %v", warm.Name, *warm.Recall, *warm.Precision, cold.Name, *cold.Recall, *cold.Precision)
	}
	var broken []string
	for _, rule := range d.Rules.Worst {
		broken = append(broken, rule.Rule)
	}
	if slices.Sort(broken); !slices.Equal(broken, []string{"blue => warm", "green => warm"}) {
		t.Errorf("the contradicted rules are %q", broken)
	}
	onCP := d.Attacks[0]
	if len(d.Attacks) != 2 || !slices.Equal(onCP.Methods, []string{"cp"}) || onCP.Smoothed != nil || !(*onCP.Noiseless < 0.5) {
		t.Errorf("the attacks are %+v", d.Attacks)
	}
	// Rules class => concept never raise a class, and none mentions red.
	theorems := d.Theorems[0]
	red, green := theorems.Classes[0].Benign, theorems.Classes[1].Attacked
	if *theorems.Radius != 1 || theorems.Theorem4.Probability != nil || red.Rise != 0 || !(green.Rise < 0 && green.Fall > 0) {
		t.Errorf("the theorems are %+v, with %+v and %+v", theorems, red, green)
	}
}

func TestWithoutKnowledge(t *testing.T) {
	_, found := run(t, 0, "knowledge=null", "conformal.methods=[bincp]")
	if d := found.Diagnostics; d.Rules != nil || d.Theorems != nil || d.Gains != nil || d.Models[1].Smoothed != nil || len(d.Notes) != 1 {
		t.Errorf("got %+v", d)
	}
}

func TestWrongRulesAreSaidToHurt(t *testing.T) {
	dir, found := run(t, 0, "conformal.methods=[quorum, colep-quorum]",
		`knowledge={weight: 8, circuits: [{name: wrong, rules: ["green => warm", "red, blue => cold"]}, {name: idle, rules: ["warm => cold"], weight: 0}]}`)
	var effects []string
	for _, c := range found.Diagnostics.Comparisons {
		effects = append(effects, c.Circuit+" "+c.Effect())
	}
	if want := []string{" hurt", "wrong hurt", "idle make no clear difference"}; !slices.Equal(effects, want) {
		t.Errorf("got %q, want %q", effects, want)
	}
	if page, _ := os.ReadFile(filepath.Join(dir, "report.html")); !bytes.Contains(page, []byte("colep tune RUN_FOLDER --set split.tuning=")) {
		t.Error("the report does not say how to tune")
	}
}

func TestWithoutSmoothing(t *testing.T) {
	dir, found := run(t, 0, "smoothing=null", "conformal.methods=[cp, colep-crown]")
	d := found.Diagnostics
	if d.Models[0].Smoothed != nil || !(*d.Models[0].Noiseless > 0.9) || d.CertifiedAccuracy != nil || d.Theorems != nil || !(*d.Concepts[0].Recall > 0.9) {
		t.Errorf("got %+v", d)
	}
	if page, _ := os.ReadFile(filepath.Join(dir, "report.html")); !bytes.Contains(page, []byte("no smoothing")) || bytes.Contains(page, []byte("σ =")) {
		t.Error("the report speaks of noise")
	}
}

func TestOldFoldersKeepTheirClosedWorld(t *testing.T) {
	const chained, unchained = `["red => warm", "warm => cold", "blue => cold"]`, `["red => warm", "warm => cold"]`
	for rules, differs := range map[string]bool{chained: true, unchained: false} {
		settings := []string{"conformal.methods=[colep-joint, colep]", "knowledge.circuits=[{name: a, rules: " + rules + "}]"}
		options := pipeline.Options{Experiment: fixture.Experiment(t), Out: t.TempDir(), Device: "cpu", Set: append(settings, "knowledge.follow_chains=false")}
		if err := pipeline.Run(t.Context(), options); err != nil {
			t.Fatal(err)
		}
		found, err := results.Read(filepath.Join(options.Out, "results.json"))
		if err != nil || (len(found.Diagnostics.Notes) > 0) != differs {
			t.Fatalf("%s: got %+v and %v", rules, found, err)
		}
		options.Set = settings
		if err := pipeline.Sample(t.Context(), options); (err != nil) != differs || differs && !strings.Contains(err.Error(), "to redo: score-joint-lac\n") {
			t.Errorf("%s: following chains gave %v", rules, err)
		}
	}
}

func TestEqualRunsGiveEqualFiles(t *testing.T) {
	const attack = "attack={steps: 2, draws: 2}"
	one, first := run(t, 1, attack)
	other, _ := run(t, 3, attack)
	names, _ := filepath.Glob(filepath.Join(one, "figures", "*"))
	if len(names) != 35 {
		t.Errorf("certify drew %d files, not seven figures in five formats", len(names))
	}
	for _, path := range append(names, filepath.Join(one, "results.json"), filepath.Join(one, "report.html")) {
		name, _ := filepath.Rel(one, path)
		a, _ := os.ReadFile(path)
		b, _ := os.ReadFile(filepath.Join(other, name))
		if len(a) == 0 || !bytes.Equal(a, b) {
			t.Errorf("%s is empty or differs", name)
		}
	}
	// Another seed is a repeat; another weight is not.
	_, repeat := run(t, 0, attack, "seed=2")
	_, heavier := run(t, 0, attack, "knowledge.weight=2")
	if want := first.Diagnostics.Setting; !reflect.DeepEqual(repeat.Diagnostics.Setting, want) || heavier.Diagnostics.Setting.Knowledge == want.Knowledge {
		t.Errorf("the settings are %+v, %+v and %+v", want, repeat.Diagnostics.Setting, heavier.Diagnostics.Setting)
	}
}

func TestTheoremsLeaveOutAttackedCalibrationImages(t *testing.T) {
	pixels, _ := fixture.Data(1)
	indices, shape := make([]int64, fixture.Images), fixture.Shape
	for i := range indices {
		indices[i] = int64(i)
	}
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "all.npz")
	err := npz.Write(&file, npz.NewEntry("x", pixels, len(indices), shape.H, shape.W, shape.C), npz.NewEntry("index", indices))
	if err = errors.Join(err, os.WriteFile(path, file.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
	_, found := run(t, 0, "attack.images="+path, "split.tuning=10", "conformal.methods=[colep]")
	if got := found.Diagnostics.Theorems[0].AttackedImages; got != fixture.Images-80-10 {
		t.Errorf("the theorems rest on %d attacked images, some of which calibrate or tune", got)
	}
}
