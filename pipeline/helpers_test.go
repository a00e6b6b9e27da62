package pipeline

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
	"colep/internal/results"
)

func TestMain(m *testing.M) {
	logrus.SetLevel(logrus.ErrorLevel)
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs an experiment in a new folder, and returns that.
func run(t testing.TB, experiment string, set ...string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: set, Device: "cpu"}))
	return dir
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func rows(t testing.TB, dir string) []results.Row {
	t.Helper()
	all, err := results.Read(filepath.Join(dir, "results.json"))
	must(t, err)
	return all.Results
}

func sameResults(t *testing.T, what, dir, reference string) {
	t.Helper()
	if read(t, dir, "results.json") != read(t, reference, "results.json") || read(t, dir, "sets.csv") != read(t, reference, "sets.csv") {
		t.Errorf("%s changed the results", what)
	}
}

func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	message := fmt.Sprint(err)
	if strings.Contains(message, " --") {
		t.Errorf("a library's error names a flag: %s", message)
	}
	if fault, ok := errors.AsType[*badinput.Error](err); ok {
		message += "\n" + strings.Join(fault.Remedy, " ")
	}
	for _, word := range words {
		if err == nil || !strings.Contains(message, word) {
			t.Errorf("want an error with %q, got: %s", word, message)
		}
	}
}

// blocks is the contents of every block file of a run.
func blocks(t *testing.T, dir string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "statistics", "*", "*.npz"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no blocks in %s: %v", dir, err)
	}
	var all strings.Builder
	for _, path := range paths {
		all.WriteString(read(t, path))
	}
	return all.String()
}
