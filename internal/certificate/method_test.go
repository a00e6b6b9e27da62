package certificate

import (
	"math"
	"testing"

	"colep/conformal"
	"colep/smoothing"
)

func TestMissingEvidenceGivesNaN(t *testing.T) {
	for name, entry := range Certificates {
		for _, draws := range []int{1, 100} {
			if entry.NewCredited != nil {
				c, _ := entry.NewCredited(Settings{Rho: 0.5, Draws: draws, QueryDraws: 1})
				if credit, test := c.Credits(make([]smoothing.Histogram, 1)).Of(0, 0.5), c.Test(conformal.NoEvidence()); !math.IsNaN(credit) || !math.IsNaN(test) {
					t.Errorf("%s gave %g and %g", name, credit, test)
				}
				continue
			}
			c := entry.New(Settings{Rho: 0.5, Eta: 0.01, Draws: draws})
			if calibration, test := c.Calibrate(conformal.NoEvidence()), c.Test(conformal.NoEvidence()); !math.IsNaN(calibration) || !math.IsNaN(test) {
				t.Errorf("%s gave %g and %g", name, calibration, test)
			}
		}
	}
}

func TestAnUnknownCertificateGuaranteesNothing(t *testing.T) {
	m := Method{Reasoning: None, Certificate: "later", Calibration: Marginal, Score: LAC, Bounds: Exact}
	if m.Check() == nil {
		t.Error("it passed the check")
	}
	defer func() { _ = recover() }()
	t.Errorf("it is called %s", m.Guarantee())
}
