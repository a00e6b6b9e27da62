package dataset

import (
	"os"
	"path/filepath"
	"testing"

	"colep/internal/experiment"
	"colep/internal/plan"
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
		if set.Len() != images || set.Shape() != (plan.Shape{H: 32, W: 32, C: 3}) || len(set.Warnings()) > 0 {
			t.Errorf("%s: %d images of %v, warnings %q", name, set.Len(), set.Shape(), set.Warnings())
		}
		if err := set.Close(); err != nil {
			t.Error(err)
		}
	}
}
