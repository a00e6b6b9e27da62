package trained_test

import (
	"os"
	"path/filepath"
	"testing"

	"colep/internal/input/experiment"
	"colep/pipeline"
)

func TestEveryExperimentHasItsNetworks(t *testing.T) {
	paths, err := filepath.Glob("*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no experiments: %v", err)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			var set []string
			if path == "cifar100-animals.yaml" {
				set = []string{"knowledge.circuits.0.matrix=" + realData(t, "awa2")}
			}
			e, err := experiment.Load(path, set)
			if err != nil {
				t.Fatal(err)
			}
			models := e.Models
			for _, member := range e.Members {
				models = append(models, member.Experiment.Models...)
			}
			for _, model := range models {
				if _, err := os.Stat(model.File); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

// The limits leave room for the luck of a few hundred images, but not for a wrong network.
func TestASliceOfTheTestImagesGivesSmallSets(t *testing.T) {
	for _, slice := range []struct {
		experiment, images string
		mostLabels         float64
	}{
		{"cifar10.yaml", "cifar10/test.npz", 1.9},
		{"gtsrb.yaml", "gtsrb12/test.npz", 1.05},
	} {
		t.Run(slice.experiment, func(t *testing.T) {
			options := pipeline.Options{Experiment: slice.experiment, Out: t.TempDir(), Device: "cpu", Set: []string{
				"data.path=" + realData(t, slice.images), "data.keep=null", "data.sample=400", "split.calibration=200",
				"smoothing.draws=32", "conformal.radii=[0.125]", "conformal.methods=[quorum]", "attack=null",
			}}
			if err := pipeline.Run(t.Context(), options); err != nil {
				t.Fatal(err)
			}
			rows, err := pipeline.ReadResults(options.Out)
			if err != nil || len(rows) != 1 {
				t.Fatalf("read %d rows: %v", len(rows), err)
			}
			if row := rows[0]; row.Guarantee != "certified" || !(row.Coverage >= 0.9 && row.SetSize <= slice.mostLabels) {
				t.Errorf("the guarantee is %s, with coverage %.3f and %.2f labels", row.Guarantee, row.Coverage, row.SetSize)
			}
		})
	}
}

func realData(t *testing.T, path string) string {
	root := os.Getenv("COLEP_TEST_DATA")
	if root == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	return filepath.Join(root, path)
}
