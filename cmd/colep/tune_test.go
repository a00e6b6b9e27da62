package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"colep/internal/fixture"
)

func TestTuneLeavesOutTheCopiesThatARunWouldRefuse(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, labels := fixture.Data(1)
	size := fixture.Shape.Size()
	copy(pixels[100*size:], pixels[:size])
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), fixture.Shape, pixels, labels)
	tuned, _ := colep(t, 0, "tune", experiment, "--device", "cpu", "--draws", "4", "--steps", "1", "--set", "split={tuning: 50, calibration: 50, shuffle: false}")
	contains(t, tuned, "on 49 images")
	colep(t, 0, "run", writeFile(t, "tuned.yaml", tuned), "--out", t.TempDir(), "--device", "cpu")
}

func TestTheAdvisedCommandsKeepGoodRulesAndDropFalseOnes(t *testing.T) {
	for advice, c := range map[string]struct {
		settings []string
		kept     bool
	}{
		// The main model is made blind to red, which the concepts can see.
		"The rules look helpful": {[]string{"--set", "models.0.normalize={mean: [0, 0, 0], std: [1000, 1, 1]}", "--set", "knowledge.weight=5"}, true},
		"The data contradicts":   {[]string{"--set", "knowledge={circuits: [{rules: ['green, blue => warm', 'red => cold']}]}"}, false},
	} {
		experiment, out := fixture.Experiment(t), filepath.Join(t.TempDir(), "run")
		table, _ := colep(t, 0, append([]string{"run", experiment, "--out", out, "--device", "cpu",
			"--set", "conformal.methods=[colep-quorum, quorum]", "--set", "smoothing.draws=32", "--set", "split.calibration=40"}, c.settings...)...)
		commands := regexp.MustCompile(advice + `.*: colep (.*) > (\S+) && colep (.*)`).FindStringSubmatch(table)
		if commands == nil {
			t.Fatalf("%q comes with no command:\n%s", advice, table)
		}
		tuned, _ := colep(t, 0, append(strings.Fields(commands[1]), "--device", "cpu", "--steps", "10")...)
		if err := os.WriteFile(commands[2], []byte(tuned), 0o666); err != nil {
			t.Fatal(err)
		}
		if !c.kept {
			_ = os.Remove(filepath.Join(filepath.Dir(experiment), "concepts.onnx"))
		}
		colep(t, 0, append(strings.Fields(commands[3]), "--device", "cpu")...)
		answers, _ := colep(t, 0, "predict", out+"-tuned", filepath.Join(filepath.Dir(experiment), "images.npz"), "--device", "cpu")
		if strings.Contains(answers, "colep-quorum") != c.kept {
			t.Errorf("after %q and\n%s\nit answers %.100s", advice, tuned, answers)
		}
	}
}

func TestTuningASweepNamesOneOfItsRuns(t *testing.T) {
	out := t.TempDir()
	colep(t, 0, "sample", fixture.Experiment(t), "--out", out, "--device", "cpu", "--set", "smoothing.draws=2", "--set", "sweep={seeds: [1, 2]}")
	_, log := colep(t, 2, "tune", out)
	contains(t, log, "holds a sweep", out+string(filepath.Separator))
}
