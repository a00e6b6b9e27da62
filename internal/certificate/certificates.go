package certificate

import (
	"colep/conformal"
	"colep/smoothing"
)

// Reading is what a certificate needs to know of each image.
type Reading string

// The readings.
const (
	NoiselessPass Reading = "the pass without noise"
	FirstDraw     Reading = "the first draw"
	EveryDraw     Reading = "the score of every draw"
	LeafMeans     Reading = "each leaf's mean over the draws"
	LeafBounds    Reading = "each leaf's bounds over the ball"
)

// Settings are all that a certificate may depend on, besides its evidence.
type Settings struct {
	Rho, Eta          float64
	Draws, QueryDraws int
	// Ends is the number of interval ends that a class reads, for LeafMeans.
	Ends int
}

// ranked is a certificate whose threshold is a rank among one value per image.
type ranked = conformal.Certificate

// Credited is a certificate that calibrates on credits, and whose queries take
// their own number of draws. conformal.Quorum explains its methods.
type Credited interface {
	Credits([]smoothing.Histogram) conformal.Credits
	Test(conformal.Evidence) float64
	KeepChance(reaching int) float64
}

// Certificate is a row of the table of certificates.
type Certificate struct {
	Guarantee Guarantee
	Reads     Reading
	// Exactly one constructor is set. For LeafMeans, New gives the form for a
	// single leaf, and conformal.Leaves runs that through a circuit.
	New         func(Settings) ranked
	NewCredited func(Settings) (Credited, error)
	// TakesRawMeans admits the paper's calibration, which pays for no sampling error.
	TakesRawMeans bool
}

// The certificates that are named elsewhere.
const (
	Smoothed = "smoothed"
	RSCP     = "rscp"
	Leaves   = "leaves"
	Crown    = "crown-ibp"
	Quorum   = "quorum"
)

// Certificates holds every certificate by name. Nothing is assumed of another name.
var Certificates = map[string]Certificate{
	None:     {Guarantee: CleanOnly, Reads: NoiselessPass, TakesRawMeans: true, New: func(Settings) ranked { return conformal.Plain{} }},
	Smoothed: {Guarantee: CleanOnly, Reads: EveryDraw, TakesRawMeans: true, New: func(Settings) ranked { return conformal.RSCP{} }},
	RSCP:     {Guarantee: Asymptotic, Reads: EveryDraw, TakesRawMeans: true, New: func(s Settings) ranked { return conformal.RSCP{Rho: s.Rho} }},
	"rscp+":  {Guarantee: Certified, Reads: EveryDraw, New: func(s Settings) ranked { return conformal.RSCPPlus{Rho: s.Rho} }},
	"cas":    {Guarantee: Certified, Reads: EveryDraw, New: func(s Settings) ranked { return conformal.CAS{Rho: s.Rho, Eta: s.Eta} }},
	"bincp":  {Guarantee: Certified, Reads: EveryDraw, New: func(s Settings) ranked { return conformal.NewBinCP(s.Rho, s.Eta, s.Draws, s.Draws) }},
	"rcp1":   {Guarantee: Certified, Reads: FirstDraw, New: func(s Settings) ranked { return conformal.RCP1{Rho: s.Rho} }},
	Crown:    {Guarantee: Certified, Reads: LeafBounds, New: func(Settings) ranked { return conformal.Plain{} }},
	Leaves: {Guarantee: Certified, Reads: LeafMeans, TakesRawMeans: true, New: func(s Settings) ranked {
		return conformal.Leaves{Rho: s.Rho, Eta: s.Eta}.Single(s.Ends)
	}},
	Quorum: {Guarantee: Certified, Reads: EveryDraw, NewCredited: func(s Settings) (Credited, error) {
		return conformal.NewQuorum(s.Rho, s.Draws, s.QueryDraws)
	}},
}

// named are the methods that have a name. Blanks take the defaults.
var named = map[string]Method{
	"quorum":       {Certificate: Quorum},
	"colep-quorum": {Reasoning: Joint, Certificate: Quorum},
	"cp":           {Certificate: None},
	"smoothed-cp":  {Certificate: Smoothed},
	"rscp":         {Certificate: RSCP},
	"rscp+":        {Certificate: "rscp+"},
	"cas":          {Certificate: "cas"},
	"bincp":        {Certificate: "bincp"},
	"rcp1":         {Certificate: "rcp1"},
	"colep":        {Reasoning: Mixture, Certificate: Leaves},
	"colep-paper":  {Reasoning: Mixture, Certificate: Leaves, Calibration: Paper, Bounds: Theorem1},
	"colep-joint":  {Reasoning: Joint, Certificate: "bincp"},
	"colep-crown":  {Reasoning: Mixture, Certificate: Crown},
}
