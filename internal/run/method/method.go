// Package method knows the named methods, which combinations of reasoning,
// certificate, calibration and score are valid, and what each guarantees.
package method

import (
	"errors"
	"fmt"

	"colep/internal/output/results"
)

// Method is one way from statistics to label sets.
type Method struct {
	Name        string `json:"name"`
	Reasoning   string `json:"reasoning"`
	Certificate string `json:"certificate"`
	Calibration string `json:"calibration"`
	Score       string `json:"score"`
	Bounds      string `json:"bounds"`
}

// None is both the absence of reasoning and the absence of a certificate.
const None = "none"

// Kinds of reasoning.
const (
	Mixture = "mixture"
	Joint   = "joint"
)

// Certificates.
const (
	Smoothed = "smoothed"
	RSCP     = "rscp"
	RSCPPlus = "rscp+"
	Leaves   = "leaves"
	CAS      = "cas"
	BinCP    = "bincp"
	RCP1     = "rcp1"
	Crown    = "crown-ibp"
)

// Calibrations.
const (
	Marginal = "marginal"
	PerClass = "per-class"
	Paper    = "paper"
)

// Scores.
const (
	LAC  = "lac"
	APS  = "aps"
	RAPS = "raps"
)

// Bounds through the circuit.
const (
	Exact    = "exact"
	Theorem1 = "theorem1"
)

// Guarantee is what the method promises.
func (m Method) Guarantee() results.Guarantee {
	switch {
	case m.Calibration == Paper:
		return results.None
	case m.Certificate == None || m.Certificate == Smoothed:
		return results.CleanOnly
	case m.Certificate == RSCP:
		return results.Asymptotic
	}
	return results.Certified
}

// Noiseless reports whether the method tests the image itself, not noisy copies.
func (m Method) Noiseless() bool { return m.Certificate == None || m.Certificate == Crown }

// BoundsLeaves reports whether the method runs its circuit on intervals.
func (m Method) BoundsLeaves() bool { return m.Certificate == Leaves || m.Certificate == Crown }

// ScoresEveryDraw reports whether a device must compute the method's score.
func (m Method) ScoresEveryDraw() bool {
	return !m.Noiseless() && m.Certificate != Leaves && m.Certificate != RCP1
}

// validate gives the reason why a combination has no meaning, if it has none.
func (m Method) validate() error {
	switch {
	case m.BoundsLeaves() && m.Score != LAC:
		return fmt.Errorf("the certificate %s bounds probabilities, so it takes only the score lac, not %s", m.Certificate, m.Score)
	case m.Bounds == Theorem1 && !m.BoundsLeaves():
		return fmt.Errorf("the certificate %s runs no circuit on intervals, so bounds: theorem1 would do nothing", m.Certificate)
	case m.Bounds == Theorem1 && m.Reasoning != Mixture:
		return errors.New("bounds: theorem1 is proved only for reasoning: mixture")
	}
	if m.Calibration != Paper {
		return nil
	}
	switch m.Certificate {
	case None, Smoothed, RSCP, Leaves:
		if m.Score != LAC {
			return errors.New("calibration: paper has a score of its own, built on the probability; leave score at lac")
		}
		return nil
	}
	return fmt.Errorf("calibration: paper would void the guarantee that %s pays for; it goes with none, smoothed, rscp or leaves", m.Certificate)
}
