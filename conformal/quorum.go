package conformal

import (
	"math"

	"gonum.org/v1/gonum/stat/combin"

	"colep/smoothing"
)

// Quorum keeps a label if a quarter of a query's few draws reach the threshold.
// It calibrates on each clean image's credit, whose mean is at most the chance
// that the label is kept under the worst attack. Monte Carlo error is thus paid
// for on average, and no part of α is set aside for it; coverage is certified.
type Quorum struct {
	query              smoothing.Query
	draws              int // of each calibration image
	credit, keepChance func(reaching int) float64
}

// NewQuorum prepares the certificate for the given numbers of draws.
func NewQuorum(rho float64, calibrationDraws, queryDraws int) (Quorum, error) {
	return NewQuorumFor(calibrationDraws, smoothing.Query{Draws: queryDraws, Rho: rho})
}

// NewQuorumFor prepares it for any query, also one that is tried again and again.
// The score must then depend on nothing random but the noise.
func NewQuorumFor(calibrationDraws int, query smoothing.Query) (Quorum, error) {
	c := Quorum{query: query, draws: calibrationDraws}
	credit, err := smoothing.NewCredit(c.draws, c.query)
	if err == nil {
		c.credit, c.keepChance = tabulate(c.draws, credit.At), tabulate(c.draws, c.hypergeometricTail)
	}
	return c, err
}

// tabulate works out f for every count beforehand, if the draws are few.
func tabulate(draws int, f func(count int) float64) func(int) float64 {
	const most = 4096
	if draws > most {
		return f
	}
	table := make([]float64, draws+1)
	for count := range table {
		table[count] = f(count)
	}
	return func(count int) float64 { return table[count] }
}

// Credits are those of clean images, from their true labels' histograms. One is
// 1 at a threshold that keeps every label, and NaN for another number of draws.
func (c Quorum) Credits(histograms []smoothing.Histogram) Credits {
	return c.CreditsOf(len(histograms), func(image int, threshold float64) int {
		if histograms[image].Draws() != c.draws {
			return -1
		}
		return histograms[image].Reaching(threshold)
	})
}

// CreditsOf is Credits for so many images, given how many of each one's draws reach a threshold.
func (c Quorum) CreditsOf(images int, reaching func(image int, threshold float64) int) Credits {
	of := func(image int, threshold float64) float64 {
		switch count := reaching(image, threshold); {
		case count < 0 || count > c.draws:
			return math.NaN()
		case threshold <= 0:
			return 1
		default:
			return c.credit(count)
		}
	}
	return Credits{Count: images, Of: of, Least: c.credit(0), Most: c.credit(c.draws)}
}

// Test is the value of any label, from the histogram of a query's draws. It
// reaches a threshold exactly when a quorum of them do.
func (c Quorum) Test(e Evidence) float64 {
	return largest(e.Histogram, c.query.Quorum(), c.query.Draws)
}

// KeepChance is the probability that a query keeps a label, if its draws are a
// random choice among the calibration's number, of which so many reach the
// threshold. It is NaN if those are fewer than a query takes.
func (c Quorum) KeepChance(reaching int) float64 {
	if c.draws < c.query.Draws || reaching < 0 || reaching > c.draws {
		return math.NaN()
	}
	return c.keepChance(reaching)
}

func (c Quorum) hypergeometricTail(reaching int) float64 {
	draws, taken := c.draws, c.query.Draws
	fewest := max(0, taken-(draws-reaching))
	switch {
	case reaching < c.query.Quorum():
		return 0
	case fewest >= c.query.Quorum():
		return 1
	}
	ways := func(n, k int) float64 { return combin.LogGeneralizedBinomial(float64(n), float64(k)) }
	// Hypergeometric chances of the counts that fall short, in logarithms lest the first underflow.
	logChance, short := ways(reaching, fewest)+ways(draws-reaching, taken-fewest)-ways(draws, taken), 0.0
	for count := fewest; count < c.query.Quorum(); count++ {
		short += math.Exp(logChance)
		logChance += math.Log(float64((reaching-count)*(taken-count)) / float64((count+1)*(draws-reaching-taken+count+1)))
	}
	return max(0, 1-short)
}
