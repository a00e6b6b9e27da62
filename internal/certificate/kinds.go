package certificate

import "colep/conformal"

// kind is a row of the table of certificates.
type kind struct {
	guarantee Guarantee
	samples   Sampling
	// noiseless certificates test the input itself, not noisy copies.
	noiseless bool
	// countsDraws is set if a test counts the draws that reach a threshold, rather than averaging them.
	countsDraws bool
	// shortQueries is set if a query takes its own number of draws.
	shortQueries bool
	// takesRawMeans admits the paper's calibration, which pays for no sampling error.
	takesRawMeans bool
	build         func(*Certifier) (form, error)
}

var kinds = map[string]kind{
	None: {guarantee: CleanOnly, samples: OnePass, noiseless: true, takesRawMeans: true,
		build: byRank(func(*Certifier) conformal.Certificate { return conformal.Plain{} })},
	"smoothed": {guarantee: CleanOnly, samples: ScoreSums, takesRawMeans: true,
		build: byRank(func(*Certifier) conformal.Certificate { return conformal.RSCP{} })},
	"rscp": {guarantee: Asymptotic, samples: ScoreSums, takesRawMeans: true,
		build: byRank(func(c *Certifier) conformal.Certificate { return conformal.RSCP{Rho: c.rho} })},
	"rscp+": {guarantee: Certified, samples: ScoreSums,
		build: byRank(func(c *Certifier) conformal.Certificate { return conformal.RSCPPlus{Rho: c.rho} })},
	"cas": {guarantee: Certified, samples: ScoreSums,
		build: byRank(func(c *Certifier) conformal.Certificate { return conformal.CAS{Rho: c.rho, Eta: c.Conformal.Eta} })},
	"bincp": {guarantee: Certified, samples: ScoreSums, countsDraws: true,
		build: byRank(func(c *Certifier) conformal.Certificate {
			return conformal.NewBinCP(c.rho, c.Conformal.Eta, c.Draws, c.Draws)
		})},
	"rcp1": {guarantee: Certified, samples: OnePass,
		build: byRank(func(c *Certifier) conformal.Certificate { return conformal.RCP1{Rho: c.rho} })},
	"leaves":    {guarantee: Certified, samples: LeafSums, takesRawMeans: true, build: newLeaves},
	"crown-ibp": {guarantee: Certified, samples: LeafBounds, noiseless: true, build: newCrown},
	"quorum":    {guarantee: Certified, samples: ScoreSums, countsDraws: true, shortQueries: true, build: newQuorum},
}

// Plain averages the main model's probabilities over the draws.
var Plain = Method{Reasoning: None, Certificate: "smoothed", Calibration: Marginal, Score: LAC, Bounds: Exact}

// named are the methods that have a name. Blanks take the defaults.
var named = map[string]Method{
	"quorum":       {Certificate: "quorum"},
	"colep-quorum": {Reasoning: Joint, Certificate: "quorum"},
	"cp":           {Certificate: None},
	"smoothed-cp":  {Certificate: "smoothed"},
	"rscp":         {Certificate: "rscp"},
	"rscp+":        {Certificate: "rscp+"},
	"cas":          {Certificate: "cas"},
	"bincp":        {Certificate: "bincp"},
	"rcp1":         {Certificate: "rcp1"},
	"colep":        {Reasoning: Mixture, Certificate: "leaves"},
	"colep-paper":  {Reasoning: Mixture, Certificate: "leaves", Calibration: Paper, Bounds: Theorem1},
	"colep-joint":  {Reasoning: Joint, Certificate: "bincp"},
	"colep-crown":  {Reasoning: Mixture, Certificate: "crown-ibp"},
}
