package demo_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"colep/internal/demo"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/network/onnx"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestModelsFitTheExperimentAndNeverSawItsImages(t *testing.T) {
	path, err := demo.Write(filepath.Join(t.TempDir(), "new"))
	check(t, err)
	e, err := experiment.Load(path, nil)
	check(t, err)
	check(t, e.Require(experiment.NeedData, experiment.NeedModels, experiment.NeedKnowledge))
	images, err := dataset.Open(e.Data, e.Classes)
	check(t, err)
	defer func() { check(t, images.Close()) }()

	heldOut, pixels := map[uint64]bool{}, make([]float32, images.Shape().Size())
	for i := range images.Len() {
		check(t, images.Read(i, pixels))
		heldOut[dataset.Fingerprint(pixels)] = true
	}
	for _, entry := range e.Models {
		model, err := onnx.Load(entry.File, images.Shape())
		check(t, err)
		if got, want := model.Plan.OutputSize(), len(entry.Heads[0].Outputs); got != want {
			t.Errorf("%s has %d outputs, want %d", entry.File, got, want)
		}
		if got, want := model.Metadata["colep.sigma"], strconv.FormatFloat(e.Smoothing.Sigma, 'g', -1, 64); got != want {
			t.Errorf("%s was trained with noise %s, want %s", entry.File, got, want)
		}
		trainedOn, err := dataset.DecodeFingerprints(model.Metadata["colep.trained_on"])
		check(t, err)
		if len(trainedOn) == 0 || slices.ContainsFunc(trainedOn, func(f uint64) bool { return heldOut[f] }) {
			t.Errorf("%s records no training images, or some of the demo's", entry.File)
		}
	}
}

func TestWriteMendsButKeepsEdits(t *testing.T) {
	dir := t.TempDir()
	path, err := demo.Write(dir)
	check(t, err)
	model := filepath.Join(dir, "main.onnx")
	check(t, os.Remove(model))
	_, err = demo.Write(dir)
	check(t, err)
	_, err = os.Stat(model)
	check(t, err)

	const edited = "name: mine\n"
	check(t, os.WriteFile(path, []byte(edited), 0o666))
	if _, err := demo.Write(dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("over an edited file, got %v", err)
	}
	found, err := os.ReadFile(path)
	check(t, err)
	if string(found) != edited {
		t.Error("the edited file was overwritten")
	}
}
