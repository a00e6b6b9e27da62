package method

import "colep/conformal"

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
	Rho, Eta float64
	Draws    int
	// Ends is the number of interval ends that a class reads, for LeafMeans.
	Ends int
}

// Certificate is a row of the table of certificates.
type Certificate struct {
	Guarantee Guarantee
	Reads     Reading
	// New builds it. For LeafMeans, that is its form for a single leaf, and
	// conformal.Leaves runs it through a circuit.
	New func(Settings) conformal.Certificate
	// TakesRawMeans admits the paper's calibration, which pays for no sampling error.
	TakesRawMeans bool
}

// The certificates that are named elsewhere.
const (
	Smoothed = "smoothed"
	RSCP     = "rscp"
	Leaves   = "leaves"
	Crown    = "crown-ibp"
)

// Certificates holds every certificate by name. Nothing is assumed of another name.
var Certificates = map[string]Certificate{
	None:     {CleanOnly, NoiselessPass, func(Settings) conformal.Certificate { return conformal.Plain{} }, true},
	Smoothed: {CleanOnly, EveryDraw, func(Settings) conformal.Certificate { return conformal.RSCP{} }, true},
	RSCP:     {Asymptotic, EveryDraw, func(s Settings) conformal.Certificate { return conformal.RSCP{Rho: s.Rho} }, true},
	"rscp+":  {Certified, EveryDraw, func(s Settings) conformal.Certificate { return conformal.RSCPPlus{Rho: s.Rho} }, false},
	"cas":    {Certified, EveryDraw, func(s Settings) conformal.Certificate { return conformal.CAS{Rho: s.Rho, Eta: s.Eta} }, false},
	"bincp":  {Certified, EveryDraw, func(s Settings) conformal.Certificate { return conformal.NewBinCP(s.Rho, s.Eta, s.Draws, s.Draws) }, false},
	"rcp1":   {Certified, FirstDraw, func(s Settings) conformal.Certificate { return conformal.RCP1{Rho: s.Rho} }, false},
	Leaves:   {Certified, LeafMeans, func(s Settings) conformal.Certificate { return conformal.Leaves{Rho: s.Rho, Eta: s.Eta}.Single(s.Ends) }, true},
	Crown:    {Certified, LeafBounds, func(Settings) conformal.Certificate { return conformal.Plain{} }, false},
}

// named are the methods that have a name. Blanks take the defaults.
var named = map[string]Method{
	"cp":          {Certificate: None},
	"smoothed-cp": {Certificate: Smoothed},
	"rscp":        {Certificate: RSCP},
	"rscp+":       {Certificate: "rscp+"},
	"cas":         {Certificate: "cas"},
	"bincp":       {Certificate: "bincp"},
	"rcp1":        {Certificate: "rcp1"},
	"colep":       {Reasoning: Mixture, Certificate: Leaves},
	"colep-paper": {Reasoning: Mixture, Certificate: Leaves, Calibration: Paper, Bounds: Theorem1},
	"colep-joint": {Reasoning: Joint, Certificate: "bincp"},
	"colep-crown": {Reasoning: Mixture, Certificate: Crown},
}
