package main

import (
	"bufio"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"colep/internal/fixture"
)

func sameResults(t *testing.T, args []string, dir string) {
	t.Helper()
	reference := t.TempDir()
	colep(t, 0, append(args, reference)...)
	colep(t, 0, append(args, dir)...)
	if readFile(t, dir, "results.json") != readFile(t, reference, "results.json") {
		t.Error("the results differ from an unbroken run's")
	}
}

// startSampling returns once the command has opened its models.
func startSampling(t *testing.T, args ...string) (*exec.Cmd, func() string) {
	cmd := colepCommand(args...)
	pipe, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start colep")
	}
	lines := bufio.NewScanner(pipe)
	for lines.Scan() && !strings.Contains(lines.Text(), "running on") { //nolint:revive // skips the earlier lines
	}
	return cmd, func() string {
		var rest strings.Builder
		for lines.Scan() {
			rest.WriteString(lines.Text())
		}
		_ = cmd.Wait()
		return rest.String()
	}
}

func TestFiftyKillsChangeNothing(t *testing.T) {
	args := []string{"run", fixture.Experiment(t), "--device", "cpu", "--set", "smoothing.draws=600", "--set", "attack={steps: 4, draws: 4}", "--out"}
	reference, started := t.TempDir(), time.Now()
	colep(t, 0, append(args, reference)...)
	whole := time.Since(started)
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for kills, finished := 0, false; kills < 50 || !finished; {
		cmd, wait := startSampling(t, append(args, dir)...)
		if kills < 50 {
			time.Sleep(time.Duration(random.Float64() * float64(whole) / 2))
			_ = cmd.Process.Kill()
		}
		if log := wait(); strings.Contains(log, "damaged") || cmd.ProcessState.ExitCode() > 0 {
			t.Fatalf("after a kill: %s", log)
		}
		if finished = cmd.ProcessState.Success(); !finished {
			kills++
			continue
		}
		if readFile(t, dir, "results.json") != readFile(t, reference, "results.json") {
			t.Fatalf("after %d kills the results differ from an unbroken run's", kills)
		}
		dir = t.TempDir()
	}
}

func TestSignalsSaveAndStop(t *testing.T) {
	experiment := fixture.Experiment(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
		dir := t.TempDir()
		cmd, wait := startSampling(t, "run", experiment, "--device", "cpu", "--set", "smoothing.draws=8000000", "--out", dir)
		for found := []string(nil); len(found) == 0; found, _ = filepath.Glob(filepath.Join(dir, "manifest.json")) {
			time.Sleep(5 * time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
		_ = cmd.Process.Signal(signal)
		if contains(t, wait(), "the work is saved"); cmd.ProcessState.ExitCode() != exitFailure {
			t.Errorf("%v: exit code %d", signal, cmd.ProcessState.ExitCode())
		}
		_, stderr := colep(t, exitBadInput, "certify", dir)
		contains(t, stderr, "block-000000.npz (shard 0/1) is unfinished")
	}
}

// A limit on the size of files fails a write midway, as a full disk does.
func TestAFailedWriteLosesNothing(t *testing.T) {
	args, dir := []string{"run", fixture.Experiment(t), "--device", "cpu", "--out"}, t.TempDir()
	colep(t, 0, append(args, dir, "--set", "smoothing.draws=5", "--set", "conformal.methods=[cp]")...)
	before := readFile(t, dir, "statistics/clean/block-000000.npz")
	cmd := colepCommand(append(args, dir, "--set", "smoothing.keep_draws=200")...)
	// POSIX counts the limit in 512 bytes: 100 KB hold the images and the manifest, but no block.
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 200; exec "$@"`, "sh"}, cmd.Args...)
	output, _ := cmd.CombinedOutput()
	contains(t, string(output), "block-000000.npz", "the same command resumes")
	if cmd.ProcessState.ExitCode() != exitFailure || readFile(t, dir, "statistics/clean/block-000000.npz") != before {
		t.Errorf("exit code %d, or the saved block changed", cmd.ProcessState.ExitCode())
	}
	sameResults(t, args, dir)
}
