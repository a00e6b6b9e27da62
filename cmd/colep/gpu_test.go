//go:build gpu

package main

import (
	"bytes"
	"errors"
	"image"
	"image/png"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"colep/internal/device"
	"colep/internal/fixture"
)

// gpuRun is the arguments of a small run on the stand-in driver, up to its folder.
func gpuRun(t *testing.T, kind string, settings ...string) func(dir string) []string {
	if os.Getenv("COLEP_STANDIN") == "" {
		t.Skip("this needs the stand-in driver: use scripts/test-gpu")
	}
	experiment := fixture.Experiment(t)
	return func(dir string) []string {
		args := []string{"run", experiment, "--device", kind, "--out", dir, "--set", "smoothing.draws=24"}
		for _, setting := range settings {
			args = append(args, "--set", setting)
		}
		return args
	}
}

func TestGPUsAgreeWithTheCPU(t *testing.T) {
	const attack = "attack={steps: 2, draws: 2, limit: 8}"
	cpu := t.TempDir()
	colep(t, 0, gpuRun(t, "cpu", attack)(cpu)...)
	for _, precision := range []string{"fp16", "fp32"} {
		run, one, two := gpuRun(t, "cuda", attack, "precision="+precision), t.TempDir(), t.TempDir()
		t.Setenv("COLEP_STANDIN_DEVICES", "1")
		colep(t, 0, run(one)...)
		t.Setenv("COLEP_STANDIN_DEVICES", "2")
		_, log := colep(t, 0, run(two)...)
		contains(t, log, "GPU 0 of", "GPU 1 of", "cuda/"+device.DefaultKernels(precision)+"/"+precision)
		if readFile(t, one, "results.json") != readFile(t, two, "results.json") {
			t.Errorf("%s: two GPUs give other results than one", precision)
		}
		// Rounding can move only a label that is at a threshold: allow two images' worth.
		got, want := readResults(t, one), readResults(t, cpu)
		if len(got) != len(want) || len(want) == 0 {
			t.Fatalf("%s: %d rows, and %d on the CPU", precision, len(got), len(want))
		}
		for i, row := range want {
			tolerance := 2 / float64(row.TestImages)
			if !(math.Abs(got[i].Coverage-row.Coverage) <= tolerance && math.Abs(got[i].SetSize-row.SetSize) <= tolerance) {
				t.Errorf("%s: %+v, and on the CPU %+v", precision, got[i], row)
			}
		}
	}
}

func TestGPUPrecisionsNeverMix(t *testing.T) {
	run, dir := gpuRun(t, "cuda"), t.TempDir()
	colep(t, 0, run(dir)...)
	before := readFile(t, dir, "statistics/clean/block-000000.npz")
	_, log := colep(t, exitBadInput, append(run(dir), "--set", "precision=fp32", "--set", "smoothing.draws=30")...)
	contains(t, log, "cuda/resident/fp16", "cuda/general/fp32")
	if readFile(t, dir, "statistics/clean/block-000000.npz") != before {
		t.Error("the refused run changed the statistics")
	}
}

// Before the resident kernels were the default, a folder had the general ones
// without naming them.
func TestGPUFolderKeepsItsEngine(t *testing.T) {
	run, dir, unbroken := gpuRun(t, "cuda"), t.TempDir(), t.TempDir()
	colep(t, 0, append(run(dir), "--set", "kernels=general", "--set", "smoothing.draws=20")...)
	_, log := colep(t, 0, run(dir)...)
	contains(t, log, "cuda/general/fp16", "already holds")
	colep(t, 0, append(run(unbroken), "--set", "kernels=general")...)
	if readFile(t, dir, "results.json") != readFile(t, unbroken, "results.json") {
		t.Error("the results differ from an unbroken run's")
	}

	colep(t, 0, "predict", dir, blackPicture(t))
}

func blackPicture(t *testing.T) string {
	picture := filepath.Join(t.TempDir(), "black.png")
	var encoded bytes.Buffer
	if err := errors.Join(png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 5, 5))), os.WriteFile(picture, encoded.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
	return picture
}

func TestGPUFaultsStopRunsAndPredictors(t *testing.T) {
	run, sound, picture := gpuRun(t, "cuda", "conformal.methods=[quorum, cp]"), t.TempDir(), blackPicture(t)
	colep(t, 0, run(sound)...)
	colep(t, 0, "predict", sound, picture)
	for _, fault := range []string{"half-noise", "reused-noise", "repeated-draw", "repeated-bin", "shifted-bins", "wrong-column"} {
		t.Run(fault, func(t *testing.T) {
			t.Setenv("COLEP_STANDIN_FAULT", fault)
			dir := t.TempDir()
			_, log := colep(t, exitFailure, run(dir)...)
			contains(t, log, "GPU 0", "failed its audit")
			if saved, _ := filepath.Glob(filepath.Join(dir, "statistics/*/*.npz")); len(saved) > 0 {
				t.Errorf("the faulty device's statistics were saved in %v", saved)
			}
			sets, log := colep(t, exitFailure, "predict", sound, picture)
			if contains(t, log, "failed its audit"); sets != "" {
				t.Errorf("the predictor has answered %q", sets)
			}
		})
	}
}

func TestGPUFailuresLoseNoFinishedWork(t *testing.T) {
	run, unbroken, dir := gpuRun(t, "cuda"), t.TempDir(), t.TempDir()
	colep(t, 0, run(unbroken)...)

	t.Setenv("COLEP_STANDIN_LARGEST_ALLOCATION", "1000")
	_, log := colep(t, exitFailure, run(dir)...)
	contains(t, log, "GPU 0", "do not fit")
	t.Setenv("COLEP_STANDIN_LARGEST_ALLOCATION", strconv.Itoa(1<<30))

	// Launches fail ever later, until a run has saved a block before it fails.
	var saved []string
	for nth := 20; len(saved) == 0; nth += 20 {
		t.Setenv("COLEP_STANDIN_FAIL_LAUNCH", strconv.Itoa(nth))
		_, log = colep(t, exitFailure, run(dir)...)
		contains(t, log, "GPU 0")
		saved, _ = filepath.Glob(filepath.Join(dir, "statistics/clean/block-*.npz"))
	}
	t.Setenv("COLEP_STANDIN_FAIL_LAUNCH", "0")
	colep(t, 0, run(dir)...)
	if readFile(t, dir, "results.json") != readFile(t, unbroken, "results.json") {
		t.Error("the results differ from an unbroken run's")
	}
}

// The test binary stands in for colep-gpu, and echo for what other tests cover. In
// the second case the "GPU" takes more draws, which gives other sets.
func TestGPUQuickCheck(t *testing.T) {
	gpuRun(t, "cuda")
	root := t.TempDir()
	for name, text := range map[string]string{
		"scripts/gpu-check":  readFile(t, "../../scripts/gpu-check"),
		"bin/colep-gpu.test": "#!/bin/sh\necho \"$*: 5 draws/s\"",
		"bin/colep-gpu": `#!/bin/sh
			case $* in doctor*) exec echo ;; *"--device cuda"*) set -- "$@" $ON_GPU ;; esac
			exec "$COLEP" "$@"`,
	} {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o777)); err != nil {
			t.Fatal(err)
		}
	}
	for onGPU, outcome := range map[string]string{"": "passed", "--device=cpu --set=precision=fp32 --set=smoothing.draws=64": "FAILED"} {
		logs := t.TempDir()
		cmd := exec.Command(filepath.Join(root, "scripts/gpu-check"), "--quick", logs)
		cmd.Env = append(os.Environ(), asColep+"=1", "COLEP="+os.Args[0], "ON_GPU="+onGPU)
		if output, err := cmd.CombinedOutput(); (err == nil) != (outcome == "passed") {
			t.Errorf("with %q: %v\n%s", onGPU, err, output)
		}
		contains(t, readFile(t, logs, "report.txt"), "| run-gpu | passed", "| comparison | "+outcome, "colep-quorum, attacked", "draws/s")
	}
}

func TestGPUHandOver(t *testing.T) {
	auto, cuda := gpuRun(t, "auto"), gpuRun(t, "cuda")
	plain := filepath.Join(t.TempDir(), "colep")
	if output, err := exec.Command("go", "build", "-o", plain, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	self, err := os.Executable()
	if err != nil || os.Symlink(self, plain+"-gpu") != nil {
		t.Fatal("cannot put colep-gpu beside colep")
	}
	run := func(code int, args []string, variables ...string) string {
		t.Helper()
		cmd := exec.Command(plain, args...)
		cmd.Env = append(append(os.Environ(), asColep+"=1"), variables...)
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code {
			t.Errorf("with %q, colep exited with %d, not %d:\n%s", variables, cmd.ProcessState.ExitCode(), code, output)
		}
		return string(output)
	}
	contains(t, run(0, auto(t.TempDir()), "COLEP_STANDIN_DEVICES=2"), "GPU 0 of", "GPU 1 of", "cuda/resident/fp16")
	contains(t, run(0, auto(t.TempDir()), "CUDA_VISIBLE_DEVICES="), "using the CPU", "engine cpu/")
	contains(t, run(exitFailure, cuda(t.TempDir()), "COLEP_STANDIN_DEVICES=0"), "--device cuda", "no GPU")
	contains(t, run(exitFailure, cuda(t.TempDir()), "COLEP_STANDIN_CAPABILITY=70"), "precision: fp32")
}
