package main

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"colep/internal/fixture"
	"colep/internal/slurm"
	"colep/pipeline"
)

var disturbances = flag.Int("disturbances", 8, "how often certify is killed; half as many pairs of commands share a folder")

// small is an experiment with few figures, and little else to do.
var small = []string{"--device", "cpu", "--set", "smoothing.draws=8", "--set", "conformal.methods=[rscp]", "--set", "knowledge=null"}

// outputs are a run's files, but for its statistics and radii.tsv, which hold times.
func outputs(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "statistics" || name == ".colep" {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".partial") && name != "radii.tsv" && name != "manifest.json" {
			found[name] = readFile(t, dir, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// takenForFinished fails unless status, figures and predict agree.
func takenForFinished(t *testing.T, dir string) bool {
	t.Helper()
	status, err := slurm.ReadStatus(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	_, figuresErr := readRuns([]string{dir})
	predictor, predictErr := pipeline.Load(dir, pipeline.LoadOptions{Device: "cpu"})
	if predictErr == nil {
		_ = predictor.Close()
	}
	finished := status.State == slurm.Finished
	if (figuresErr == nil) != finished || (predictErr == nil) != finished {
		t.Fatalf("status says %s, figures %v and predict %v", status.State, figuresErr, predictErr)
	}
	return finished
}

// twoSettings is a run folder, and its outputs for each of two values of α.
type twoSettings struct {
	experiment, dir string
	settings        [2]string
	outputs         [2]map[string]string
	tables          [2]string
	duration        time.Duration
}

func newTwoSettings(t *testing.T) *twoSettings {
	s := &twoSettings{experiment: fixture.Experiment(t), dir: t.TempDir(), settings: [2]string{"--set=conformal.alpha=0.2", "--set=conformal.alpha=0.3"}}
	for i := range s.settings {
		started := time.Now()
		s.tables[i], _ = colep(t, 0, s.command("run", i)...)
		s.outputs[i], s.duration = outputs(t, s.dir), time.Since(started)
	}
	return s
}

func (s *twoSettings) command(name string, setting int) []string {
	if name == "certify" {
		return []string{name, s.dir, s.settings[setting]}
	}
	return slices.Concat([]string{name, s.experiment, "--out", s.dir, s.settings[setting]}, small)
}

// held is the setting whose outputs the folder has, or −1.
func (s *twoSettings) held(t *testing.T) int {
	found := outputs(t, s.dir)
	return slices.IndexFunc(s.outputs[:], func(want map[string]string) bool { return maps.Equal(found, want) })
}

func start(t *testing.T, args ...string) (cmd *exec.Cmd, stdout, stderr *strings.Builder) {
	cmd, stdout, stderr = colepCommand(args...), &strings.Builder{}, &strings.Builder{}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return cmd, stdout, stderr
}

// await polls until a command has got somewhere, or else for as long as it can take.
func await(reached func() bool) {
	for deadline := time.Now().Add(time.Minute); !reached() && time.Now().Before(deadline); {
		time.Sleep(20 * time.Microsecond)
	}
}

func TestAKilledCertifyNeverPassesForFinished(t *testing.T) {
	s, random, mixed := newTwoSettings(t), rand.New(rand.NewPCG(1, 2)), 0
	figure := filepath.Join(s.dir, "figures", "figure2.csv")
	for kill, held := 0, 1; kill < *disturbances; kill++ {
		before, _ := os.Stat(figure)
		cmd, _, _ := start(t, s.command("certify", 1-held)...)
		// The files change within a millisecond, so every other kill is aimed there.
		if kill%2 == 0 {
			time.Sleep(time.Duration(random.Float64() * float64(s.duration)))
		} else {
			await(func() bool { now, _ := os.Stat(figure); return !os.SameFile(before, now) })
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if held = s.held(t); takenForFinished(t, s.dir) != (held >= 0) {
			t.Fatalf("after kill %d the folder holds setting %d", kill, held)
		}
		if held < 0 {
			colep(t, 0, s.command("certify", 0)...)
			if held, mixed = s.held(t), mixed+1; held != 0 {
				t.Fatal("certifying again did not mend the folder")
			}
		}
	}
	t.Logf("%d of %d kills left mixed files", mixed, *disturbances)
}

func TestTwoCommandsOnOneFolder(t *testing.T) {
	s, random, endings := newTwoSettings(t), rand.New(rand.NewPCG(3, 4)), map[string]int{}
	for pair := range *disturbances / 2 {
		name := []string{"run", "certify"}[pair%2]
		if name == "run" {
			_ = os.RemoveAll(s.dir)
		}
		var cmds [2]*exec.Cmd
		var tables, logs [2]*strings.Builder
		for i := range cmds {
			cmds[i], tables[i], logs[i] = start(t, s.command(name, i)...)
			time.Sleep(time.Duration(random.Float64() * float64(s.duration) / 20))
		}
		succeeded := 0
		for i, cmd := range cmds {
			if cmd.Wait() != nil {
				contains(t, logs[i].String(), "another command")
			} else if succeeded++; tables[i].String() != s.tables[i] {
				t.Errorf("%s %s printed:\n%s", name, s.settings[i], tables[i])
			}
		}
		held, finished := s.held(t), takenForFinished(t, s.dir)
		if finished && (held < 0 || name == "run" && !strings.Contains(readFile(t, s.dir, "manifest.json"), []string{" 0.2\n", " 0.3\n"}[held])) {
			t.Fatalf("two of %s left the outputs of setting %d, which pass for finished", name, held)
		}
		endings[fmt.Sprintf("%s: %d succeeded, finished %t", name, succeeded, finished)]++
	}
	t.Log(endings)
}

func TestCertifyStopsOnASignal(t *testing.T) {
	dir := t.TempDir()
	writing := func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "figures", ".*.partial"))
		return len(found) > 0
	}
	// On a busy machine certify may end before the signal is sent.
	for range 10 {
		colep(t, 0, append([]string{"run", fixture.Experiment(t), "--out", dir}, small...)...)
		before := outputs(t, dir)
		cmd, _, log := start(t, "certify", dir, "--threads", "1", "--set", "conformal.radii=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]")
		finished := func() bool { return readFile(t, dir, "results.csv") != before["results.csv"] }
		await(func() bool { return writing() || finished() })
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); finished() {
			continue
		}
		contains(t, log.String(), "are as they were")
		if cmd.ProcessState.ExitCode() != exitFailure || writing() || !maps.Equal(outputs(t, dir), before) || !takenForFinished(t, dir) {
			t.Errorf("exit code %d, or the folder changed", cmd.ProcessState.ExitCode())
		}
		return
	}
	t.Error("certify ignores the signal")
}

func TestFiguresKeepAUsersFiles(t *testing.T) {
	dir, paper := t.TempDir(), filepath.Dir(writeFile(t, "table1.tex", "mine"))
	colep(t, 0, append([]string{"run", fixture.Experiment(t), "--out", dir}, small...)...)
	colep(t, 0, "figures", dir, "--out", paper)
	if err := os.WriteFile(filepath.Join(paper, "figure2.tex"), []byte("mine"), 0o666); err != nil {
		t.Fatal(err)
	}
	_, stderr := colep(t, 0, "figures", dir, "--out", paper)
	const aside = "figure2-3fd30542.tex"
	contains(t, stderr, aside)
	contains(t, readFile(t, paper, "table1.tex")+readFile(t, filepath.Join(paper, "set-aside"), aside), "minemine")
	_, stderr = colep(t, exitBadInput, "figures", dir, "--out", filepath.Dir(writeFile(t, "figure2.tex", "mine")))
	contains(t, stderr, "did not write: figure2.tex.")
}

func TestARefusedDemoLeavesNothing(t *testing.T) {
	dir := filepath.Dir(writeFile(t, "results.csv", "mine"))
	colep(t, exitBadInput, "demo", "--out", dir, "--device", "cpu")
	if left := outputs(t, dir); len(left) != 1 {
		t.Errorf("the folder holds %d files", len(left))
	}
}

func TestExportKeepsAUsersFiles(t *testing.T) {
	experiment, own, theirs := fixture.Experiment(t), t.TempDir(), filepath.Dir(writeFile(t, "y.npy", "mine"))
	for range 2 {
		colep(t, 0, "export", experiment, "--part", "test", "--out", own, "--set", "slurm.setup=[export TOKEN=dummy]")
	}
	if strings.Contains(readFile(t, own, "experiment.json"), "TOKEN") {
		t.Error("the export holds the set-up lines")
	}
	_, stderr := colep(t, exitBadInput, "export", experiment, "--part", "test", "--out", theirs)
	contains(t, stderr, "did not write: y.npy.")
	contains(t, readFile(t, theirs, "y.npy"), "mine")
}

func TestLostOutputFailsEveryCommand(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close()
	experiment, dir := fixture.Experiment(t), t.TempDir()
	for _, args := range [][]string{
		append([]string{"run", experiment, "--out", dir}, small...), {"status", dir}, {"submit", dir, "--shards", "1", "--dry-run", "--set", "smoothing.draws=9"},
		{"infer", experiment, "--device", "cpu"}, {"version"}, {"--version"}, {"--help"}, {"completion", "bash"},
	} {
		cmd, log := colepCommand(args...), &strings.Builder{}
		cmd.Stdout, cmd.Stderr = full, log
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != exitFailure || !strings.Contains(log.String(), "no space left") {
			t.Errorf("%s exited with %d:\n%s", args[0], cmd.ProcessState.ExitCode(), log)
		}
	}
}
