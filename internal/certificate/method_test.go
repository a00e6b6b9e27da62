package certificate

import (
	"math"
	"slices"
	"strings"
	"testing"

	"colep/circuit"
	"colep/internal/input/experiment"
	"colep/smoothing"
)

func certifier(t *testing.T, given experiment.Method, draws int) *Certifier {
	t.Helper()
	m, err := complete(given, draws)
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(m, Settings{
		Circuits: &Circuits{Knowledge: circuit.Knowledge{Classes: []string{"a", "b"}}}, Conformal: experiment.Conformal{Eta: 0.01}, Draws: draws, Sigma: 1, Radius: 0.5,
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestMissingEvidenceGivesNoSet(t *testing.T) {
	nothing := func(Need) (*Sampled, error) {
		gaps := []float64{math.NaN(), math.NaN()}
		return &Sampled{
			Uniforms: []float32{0}, Leaves: gaps, Upper: gaps, Moments: make([]smoothing.Moments, 2),
			Histogram: func(int) (empty smoothing.Histogram) { return empty },
		}, nil
	}
	for name := range kinds {
		for _, draws := range []int{1, 100} {
			c, clean := certifier(t, experiment.Method{Certificate: name}, draws), NewClean(1, ForThresholds)
			err := c.Read(clean, nothing, []int{0}, []int{0})
			if err == nil {
				_, err = c.Calibrate(clean, Images{Classes: 2, Labels: []int{0}}.Part([]int{0}), 0.9)
			}
			if sets, setsErr := c.Sets(nothing, Thresholds{0.5, 0.5}); err == nil || setsErr == nil {
				t.Errorf("%s with %d draws calibrated with the error %v, and answered %v", name, draws, err, sets)
			}
		}
	}
}

func TestAnUnknownCertificateGuaranteesNothing(t *testing.T) {
	m := Method{Reasoning: None, Certificate: "later", Calibration: Marginal, Score: LAC, Bounds: Exact}
	if m.Check() == nil || m.Guarantee() != NoGuarantee {
		t.Errorf("its check gives %v, and it is called %s", m.Check(), m.Guarantee())
	}
}

func TestAdviceLooksAtTheScoreThatPoisonMakesTheThreshold(t *testing.T) {
	const images = 40
	c, clean := certifier(t, experiment.Method{Name: "cp"}, 1), NewClean(images, ForThresholds)
	c.Conformal.Poisoned = 3
	leaves, indices := slices.Repeat([]float64{0.9, 0.1}, images), make([]int, images)
	leaves[0], leaves[1] = 0.1, 0.9
	for i := range indices {
		indices[i] = i
	}
	all := Images{Classes: 2, Labels: make([]int, images)}
	if err := c.Read(clean, func(Need) (*Sampled, error) { return &Sampled{Leaves: leaves}, nil }, indices, all.Labels); err != nil {
		t.Fatal(err)
	}
	if got := c.ExplainFullSets(clean, all.Part(indices), 0.1, Thresholds{0.1}, 2); !strings.Contains(got, tellsNothingApart) {
		t.Errorf("got %q", got)
	}
}
