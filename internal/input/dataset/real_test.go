package dataset

import (
	"os"
	"path/filepath"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

func realData(t *testing.T, name string) string {
	t.Helper()
	root := os.Getenv("COLEP_TEST_DATA")
	if root == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	return filepath.Join(root, name)
}

func TestRealExperimentsOpen(t *testing.T) {
	for name, images := range map[string]int{"gtsrb12": 2400, "cifar10": 1000} {
		e, err := experiment.Load(realData(t, name+"/experiment.yaml"), nil)
		if err != nil {
			t.Fatal(err)
		}
		if e, err = e.With([]string{"models.0.temperature=2"}); err != nil {
			t.Fatal(err)
		}
		if err := e.Require(experiment.NeedData, experiment.NeedModels, experiment.NeedSplit, experiment.NeedSmoothing); err != nil {
			t.Fatal(err)
		}
		set, err := Open(e.Data, e.Classes)
		if err != nil {
			t.Fatal(err)
		}
		if set.Len() != images || set.Shape() != (extent.Shape{H: 32, W: 32, C: 3}) || len(set.Warnings()) > 0 {
			t.Errorf("%s: %d images of %v, warnings %q", name, set.Len(), set.Shape(), set.Warnings())
		}
		if err := set.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestPublishedGTSRBFiles(t *testing.T) {
	classes := []string{"stop", "priority", "yield", "twenty"}
	entry := experiment.Data{Path: realData(t, "gtsrb_layout"), Keep: []string{"14", "12", "13", "0"}}
	// test.npz holds the same images, resized by Pillow.
	reference, known := opened(t, experiment.Data{Path: realData(t, "gtsrb12/test.npz"), Keep: []string{"0", "1", "2", "10"}}, classes...), map[uint64]int{}
	equal(t, reference.each(t.Context(), func(i int, _ *picture, fingerprint uint64) error {
		known[fingerprint] = reference.Label(i)
		return nil
	}), nil)
	set := opened(t, entry, classes...)
	equal(t, set.Len(), 5)
	equal(t, set.each(t.Context(), func(i int, _ *picture, fingerprint uint64) error {
		if label, ok := known[fingerprint]; !ok || label != set.Label(i) {
			t.Errorf("%s is not in test.npz with label %d", set.Name(i), set.Label(i))
		}
		return nil
	}), nil)

	entry.Part = "training"
	set = opened(t, entry, classes...)
	equal(t, len(allPixels(t, set)), 24*32*32*3)
	equal(t, []any{set.Name(6), set.Label(6)}, []any{"GTSRB/Final_Training/Images/00012/00000_00000.ppm", 1})
}
