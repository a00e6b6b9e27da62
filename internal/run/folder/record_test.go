package folder

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
)

func TestOnlyColepsOwnRecordIsReplaced(t *testing.T) {
	members := []experiment.Member{{Name: "a"}, {Name: "b"}}
	for text, refusal := range map[string]string{
		"{\n \"format\": 1,\n \"runs\": [\n  \"cut sh": "",
		`{"runs": ["reformatted"], "format": 1}`:       "",
		`{"format": 2, "runs": ["a"]}`:                 "has format 2",
		`{"runs": ["the user's"]}`:                     "did not write",
		`{"format": 1, "method": "bayes"}`:             "did not write",
		"method: bayes":                                "did not write",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, SweepFile)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		err := RecordSweep(dir, members)
		if refusal == "" {
			if runs, readErr := Runs(dir); err != nil || readErr != nil || len(runs) != 2 {
				t.Errorf("%q: %v, and then %v, %v", text, err, runs, readErr)
			}
		} else if left, _ := os.ReadFile(path); !errors.Is(err, badinput.Err) || !strings.Contains(err.Error(), refusal) || string(left) != text {
			t.Errorf("%q: %v, leaving %q", text, err, left)
		}
	}
}

func TestAnUnchangedSweepIsNotWrittenAgain(t *testing.T) {
	dir := t.TempDir()
	var written [2]os.FileInfo
	for i := range written {
		if err := RecordSweep(dir, []experiment.Member{{Name: "a"}}); err != nil {
			t.Fatal(err)
		}
		written[i], _ = os.Stat(filepath.Join(dir, SweepFile))
	}
	if !os.SameFile(written[0], written[1]) {
		t.Error("the file was replaced")
	}
}

func TestAReleasedFolderIsJudgedByItsSettings(t *testing.T) {
	for _, edit := range []struct {
		old, new string
		finished bool
	}{
		{`"eta": 0.01`, `"eta": 0.02`, true}, // as certifying with an override leaves it
		{`"sigma": 0.25`, `"sigma": 0.5`, false},
		{`"draws": 200`, `"draws": 300`, false},
		{`"temperature": 1`, `"temperature": 2`, false},
	} {
		dir := t.TempDir()
		err := os.CopyFS(dir, os.DirFS("../../../pipeline/testdata/format-1/run"))
		path := filepath.Join(dir, ManifestFile)
		text, _ := os.ReadFile(path)
		if err := errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(text), edit.old, edit.new, 1)), 0o666)); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{ResultsFile, CalibrationFile} {
			if err := ReadOutput(dir, name, &struct{}{}); (err == nil) != edit.finished || err != nil && !errors.Is(err, ErrUnfinished) {
				t.Errorf("%s after %s: %v", name, edit.new, err)
			}
		}
		if err := errors.Join(os.Remove(path), ReadOutput(dir, CalibrationFile, &struct{}{})); err != nil {
			t.Errorf("a calibration alone: %v", err)
		}
	}
}

// A front is hashed into the models' records, so no block would show that it changed.
func TestAnOverrideCannotNameAnotherFront(t *testing.T) {
	manifest, err := ReadManifest("../../../pipeline/testdata/format-1/run")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := manifest.With([]string{"front.file=denoiser.onnx"}); err == nil || !strings.Contains(err.Error(), "need new samples") {
		t.Errorf("got %v", err)
	}
}
