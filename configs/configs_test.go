package configs_test

import (
	"path/filepath"
	"testing"

	"colep/circuit"
	"colep/internal/input/experiment"
)

func TestEveryConfigurationLoadsAndCompiles(t *testing.T) {
	paths, err := filepath.Glob("*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no configurations: %v", err)
	}
	for _, path := range append(paths, "few-shot/rules.yaml", "few-shot/ensemble.yaml") {
		t.Run(path, func(t *testing.T) {
			e, err := experiment.Load(path, nil)
			if err != nil {
				t.Fatal(err)
			}
			if err := e.Require(experiment.NeedData, experiment.NeedModels, experiment.NeedKnowledge, experiment.NeedSplit); err != nil {
				t.Error(err)
			}
			for _, reasoning := range []circuit.Reasoning{circuit.Mixture, circuit.Joint} {
				if _, err := circuit.Compile(*e.Rules(), reasoning); err != nil {
					t.Errorf("%s: %v", reasoning, err)
				}
			}
			for _, member := range e.Members {
				sigma, radii := member.Experiment.Smoothing.Sigma, member.Experiment.Conformal.Radii
				if len(radii) != 1 || sigma != 2*radii[0] {
					t.Errorf("%s certifies %v with noise %g; the paper has one radius, of half the noise", member.Name, radii, sigma)
				}
			}
		})
	}
}
