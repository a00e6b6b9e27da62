package evaluate

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/models/readout"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
)

// newRun has its classes in turn, one model, and no files.
func newRun(t *testing.T, images int, overrides ...string) *needs.Run {
	t.Helper()
	manifest := &folder.Manifest{Models: []readout.Record{{Runner: readout.Native, Outputs: []readout.Output{{Width: 2}}}}}
	err := json.Unmarshal([]byte(`{"classes": ["a", "b"], "data": {"path": "/x.npz"}, "smoothing": {"sigma": 1, "draws": 256},
		"models": [{"file": "/m.onnx", "heads": [{"outputs": ["a", "b"]}]}], "split": {"calibration": 1000}}`), &manifest.Experiment)
	if err == nil {
		manifest.Experiment, err = manifest.Experiment.With(overrides)
	}
	if err != nil {
		t.Fatal(err)
	}
	classes := len(manifest.Experiment.Classes)
	manifest.Models[0].Outputs[0].Width = classes
	for index := range images {
		manifest.Images.Labels = append(manifest.Images.Labels, index%classes)
	}
	run, err := needs.New(manifest)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// alarms is the share of trials that void the first method's guarantee. Margins
// are normal with a deviation of σ, and each method sees them through its own error.
func alarms(t *testing.T, run *needs.Run, trials int, easier float64) (share float64) {
	collector, err := NewCollector(run)
	if err != nil {
		t.Fatal(err)
	}
	var cells []*cell
	for _, track := range collector.tracks {
		cells = append(cells, &cell{rows: []*tally{{track: track, run: run, alpha: 0.1}}})
	}
	random, parts := rand.New(rand.NewPCG(1, 12)), run.Split(0)
	for range trials {
		for index := range run.Images.Labels {
			margin := random.NormFloat64()
			if index < len(parts.Calibration) {
				margin += easier
			}
			for _, track := range collector.tracks {
				track.clean.Own[index] = margin + 0.1*random.NormFloat64()
			}
		}
		if checkExchangeability(cells, partsOf(collector.images, parts)).reason(run.Methods[0]) != "" {
			share += 1 / float64(trials)
		}
	}
	return share
}

func TestTheExchangeabilityTestIsKeenAndSeldomWrong(t *testing.T) {
	run := newRun(t, 2000, "split.shuffle=false", "conformal.methods=[quorum, cp]")
	fired, wrongly := alarms(t, run, 100, 0.5), alarms(t, run, 1000, 0)
	if t.Logf("it fires in %.4f of trials, and wrongly in %.4f", fired, wrongly); !(fired >= 0.95 && wrongly <= 0.005) {
		t.Fail()
	}
	run = newRun(t, 2000, "split.shuffle=false", "classes=43", "models.0.outputs=classes", "conformal.methods=[{name: cp, calibration: per-class}]")
	fired, wrongly = alarms(t, run, 100, 0.5), alarms(t, run, 600, 0)
	if t.Logf("with 43 classes apart it fires in %.4f of trials, and wrongly in %.4f", fired, wrongly); !(fired >= 0.95 && wrongly <= 0.005) {
		t.Fail()
	}
	if random := alarms(t, newRun(t, 2000, "conformal.methods=[cp]"), 10, 0.5); random != 0 {
		t.Error("a random split was tested, which could only void it wrongly")
	}
}

func TestFullSetsAreForeseenWithACureThatWorks(t *testing.T) {
	settings := []string{"conformal.methods=[quorum]", "conformal.radii=[2.5]"}
	advice := strings.Join(Foresee(newRun(t, 2000, append(settings, "smoothing.draws=8")...)), "")
	_, remedy, _ := strings.Cut(advice, "8 draws are too few; at least about ")
	var draws int
	if _, err := fmt.Sscan(remedy, &draws); err != nil {
		t.Fatalf("the advice is %q", advice)
	}
	for tried, full := range map[int]bool{draws: false, draws / 2: true} {
		if got := Foresee(newRun(t, 2000, append(settings, fmt.Sprint("smoothing.draws=", tried))...)); (got != nil) != full {
			t.Errorf("with %d draws: %q", tried, got)
		}
	}
	for setting, want := range map[string]string{"conformal.radii=[9]": "no number of draws", "split.calibration=8": "needs 9 calibration images"} {
		if got := Foresee(newRun(t, 2000, append(settings, setting)...)); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("with %s: %q", setting, got)
		}
	}
}

// Two scores that are equally good must seldom be told apart.
func TestThePairedIntervalCoversNoChange(t *testing.T) {
	const trials = 120
	run := newRun(t, 400, "split.calibration=200", "conformal.methods=[cp]")
	splits, random, misses := split.Redraw(run.Manifest, comparisonSplits), rand.New(rand.NewPCG(2, 12)), 0
	certifier, _ := run.Certifier(run.Methods[0], 0)
	collector := &Collector{run: run, images: imagesOf(run)}
	for range trials {
		var pair []*tally
		shared := make([]float64, 2*len(run.Images.Labels))
		for i := range shared {
			shared[i] = random.NormFloat64()
		}
		for range 2 {
			values := slices.Clone(shared)
			for i := range values {
				if values[i] += 0.5 * random.NormFloat64(); i%2 == run.Images.Labels[i/2] {
					values[i] += 1.5
				}
			}
			next := collector.newTally(&track{certifier, certificate.NewClean(len(run.Images.Labels), certificate.ForThresholds)}, 0.1, splits)
			for i := range values {
				values[i] = 0.5 + values[i]/32
			}
			source := func(certificate.Need) (*certificate.Sampled, error) { return &certificate.Sampled{Leaves: values}, nil }
			if err := certifier.Read(next.clean, source, run.ImageSets[0].Images, run.Images.Labels); err != nil {
				t.Fatal(err)
			}
			next.byImage = make([]sums, len(run.Images.Labels))
			if err := collector.calibrate(t.Context(), nil, []*tally{next}, 1); err != nil {
				t.Fatal(err)
			}
			for _, at := range run.Blocks() {
				next.add(at, conformal.Ranks(values[2*folder.BlockSize*at.Index:]).Of, splits.Testing(at.Set.BlockImages(at.Index)))
			}
			pair = append(pair, next)
		}
		if found := (comparison{without: pair[0], with: pair[1]}).result(); !(found.Low < 0 && found.High > 0 && found.High-found.Low < 0.5) {
			misses++
		}
	}
	if t.Logf("%d of %d intervals miss", misses, trials); float64(misses) > 0.05*trials+3*math.Sqrt(0.05*trials) {
		t.Fail()
	}
}
