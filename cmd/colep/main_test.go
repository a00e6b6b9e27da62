package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/results"
)

// The test binary stands in for colep when this variable is set.
const asColep = "COLEP_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asColep) != "" {
		main()
	}
	os.Exit(m.Run())
}

func colepCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), asColep+"=1")
	return cmd
}

// colep runs a command that must exit with the given code.
func colep(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log bytes.Buffer
	cmd := colepCommand(args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("colep %q exited with %d, not %d:\n%s", args, cmd.ProcessState.ExitCode(), code, &log)
	}
	return out.String(), log.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func readResults(t *testing.T, dir string) []results.Row {
	t.Helper()
	all, err := results.Read(filepath.Join(dir, "results.json"))
	if err != nil {
		t.Fatal(err)
	}
	return all.Results
}

func TestBadUsageAndInputExitWithTwo(t *testing.T) {
	experiment, out := fixture.Experiment(t), t.TempDir()
	for cause, args := range map[string][]string{
		"unknown command":           {"sertify"},
		"unknown flag":              {"run", experiment, "--output", out},
		"accepts 1 arg":             {"run"},
		"--out":                     {"run", experiment},
		"no such file":              {"run", "absent.yaml", "--out", out},
		`did you mean "sigma"`:      {"run", experiment, "--out", out, "--set", "smoothing.sigam=1"},
		"is not I/N":                {"sample", experiment, "--out", out, "--shard", "4/4"},
		"is not auto, cpu":          {"infer", experiment, "--device", "gpu"},
		"nothing has been sampled":  {"certify", out},
		"not a finished run":        {"predict", out, "image.png", "--device", "cpu"},
		"set split.tuning":          {"tune", experiment, "--device", "cpu"},
		`did you mean "joint"`:      {"reason", experiment, "p.csv", "--reasoning", "jiont"},
		"is not HxW":                {"bench", "m.onnx", "--size", "32", "--device", "cpu"},
		"is not between 1 and 4096": {"doctor", "--threads", "-1"},
	} {
		stdout, stderr := colep(t, exitBadInput, args...)
		if contains(t, stderr, cause); stdout != "" {
			t.Errorf("%q printed %q", args, stdout)
		}
	}
}

func TestDemo(t *testing.T) {
	out := t.TempDir()
	stdout, _ := colep(t, 0, "demo", "--out", out, "--device", "cpu", "--set", "data.limit=200", "--set", "split.calibration=100", "--set", "smoothing.draws=16")
	contains(t, stdout, "colep-quorum", "certified:", "colep predict "+out, filepath.Join(out, "example", "experiment.yaml"))
	if first := readResults(t, out)[0]; first.Method != "quorum" || !(first.Coverage > 0.85 && first.SetSize < 2) {
		t.Errorf("%+v", first)
	}
}

func TestInferFeedsReason(t *testing.T) {
	experiment := fixture.Experiment(t)
	leaves, _ := colep(t, 0, "infer", experiment, "--device", "cpu")
	if !strings.HasPrefix(leaves, "index,label,red,green,blue,warm,cold\n") {
		t.Fatal(leaves)
	}
	path := writeFile(t, "leaves.csv", leaves)
	corrected, _ := colep(t, 0, "reason", experiment, path)
	bounds, _ := colep(t, 0, "reason", experiment, path, "--upper", path, "--bounds", "theorem1")
	contains(t, bounds, "red_lower,red_upper,green_lower")
	before, after, ends := numbers(t, leaves), numbers(t, corrected), numbers(t, bounds)
	for i, row := range before {
		// One circuit holds red => warm; the other leaves red as it is.
		red, warm := row[2], row[5]
		odds := red * (warm + (1-warm)*math.Exp(-1.5))
		want := (red + odds/(odds+1-red)) / 2
		if !(math.Abs(after[i][0]-want) < 1e-12 && ends[i][0] <= want && want <= ends[i][1]) {
			t.Fatalf("row %d: %g in %v, want %g", i, after[i][0], ends[i][:2], want)
		}
	}
}

func numbers(t *testing.T, text string) [][]float64 {
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(records) != fixture.Images+1 {
		t.Fatalf("%d rows: %v", len(records), err)
	}
	rows := make([][]float64, fixture.Images)
	for i, record := range records[1:] {
		for _, cell := range record {
			value, _ := strconv.ParseFloat(cell, 64)
			rows[i] = append(rows[i], value)
		}
	}
	return rows
}

func TestCheckBenchAndDoctor(t *testing.T) {
	experiment := fixture.Experiment(t)
	stdout, _ := colep(t, 0, "check", experiment, "--device", "cpu", "--set", "attack={steps: 2, draws: 2}")
	contains(t, stdout, "140 images of 5×5×3 (0 tuning, 80 calibration, 60 test)", "concepts.onnx  each concept", "sample clean", "28140", "sample attack joint-draws-0.1")

	stdout, _ = colep(t, 0, "bench", filepath.Join(filepath.Dir(experiment), "main.onnx"), "--json", "--seconds", "0.05", "--device", "cpu")
	var speed map[string]any
	if err := json.Unmarshal([]byte(stdout), &speed); err != nil || !(speed["draws_per_second"].(float64) > 0) {
		t.Errorf("%v: %s", err, stdout)
	}
	stdout, _ = colep(t, 0, "doctor", "--device", "cpu")
	contains(t, stdout, "checks passed")
}

func TestTunedSettingsShrinkSetsAndGuardTheirImages(t *testing.T) {
	experiment, plain, out := fixture.Experiment(t), t.TempDir(), t.TempDir()
	// The rule about green is wrong, and tuning should find that out.
	settings := []string{"--device", "cpu", "--set", "split={tuning: 50, calibration: 50, repeats: 10}", "--set", "conformal.methods=[colep-joint]",
		"--set", "knowledge={weight: 4, circuits: [{name: a, rules: ['red, green => warm', 'blue => cold']}]}"}
	tuned, _ := colep(t, 0, append([]string{"tune", experiment, "--draws", "64"}, settings...)...)
	contains(t, tuned, "# Tuned for colep-joint at radius 0.1 on 50 images", "tuned_on:")
	path := writeFile(t, "tuned.yaml", tuned)
	colep(t, 0, append([]string{"run", experiment, "--out", plain}, settings...)...)
	colep(t, 0, "run", path, "--out", out, "--device", "cpu")
	if before, after := readResults(t, plain)[0], readResults(t, out)[0]; !(after.SetSize < before.SetSize-0.1 && after.CoverageHigh > 0.9) {
		t.Errorf("set size %.2f before and %.2f after, with coverage %.2f", before.SetSize, after.SetSize, after.Coverage)
	}
	_, stderr := colep(t, exitBadInput, "certify", out, "--set", "split.tuning=40")
	contains(t, stderr, "tuned on 10 of")
}

func TestNamesStayTextInSpreadsheets(t *testing.T) {
	out := t.TempDir()
	colep(t, 0, "run", fixture.Experiment(t), "--out", out, "--device", "cpu", "--set", "knowledge=null",
		"--set", `classes=["=1+1", "@vert", 'bleu "ciel"']`, "--set", "conformal.methods=[{name: -cp, certificate: none}]")
	for _, name := range []string{"sets.csv", "results.csv"} {
		records, err := csv.NewReader(strings.NewReader(readFile(t, out, name))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		for _, record := range records {
			for _, cell := range record {
				if strings.IndexAny(cell, "=@-") == 0 {
					t.Fatalf("%s has the formula %q", name, cell)
				}
			}
		}
	}
	contains(t, readFile(t, out, "sets.csv"), "'=1+1", `bleu ""ciel""`)
}
