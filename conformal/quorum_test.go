package conformal

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"colep/smoothing"
)

// A half-space model's score is its margin, in deviations, plus a standard
// normal. The grid's edge j stands for the margin lowestMargin + j·marginStep.
const lowestMargin, marginStep, gridSize = -5.0, 0.0625, 176

var grid = func() (edges []float64) {
	for j := range gridSize {
		edges = append(edges, float64(j)/gridSize)
	}
	return edges
}()

// drawn lists only the occupied edges.
func drawn(margin float64, draws int, random *rand.Rand) (h smoothing.Histogram) {
	var counts [gridSize]uint32
	for range draws {
		counts[int(min(max((margin+random.NormFloat64()-lowestMargin)/marginStep, 0), gridSize-1))]++
	}
	for j, count := range counts {
		if count > 0 {
			h.Edges, h.Counts = append(h.Edges, grid[j]), append(h.Counts, count)
		}
	}
	return h
}

// worstCoverage integrates over margins N(2, 1), each moved by rho against its label.
func worstCoverage(threshold, rho float64, queryDraws int) float64 {
	if threshold <= 0 {
		return 1
	}
	const points = 400
	coverage, edge := 0.0, lowestMargin+threshold*gridSize*marginStep
	for i := range points {
		margin := 2 + distuv.UnitNormal.Quantile((float64(i)+0.5)/points)
		reach := distuv.Binomial{N: float64(queryDraws), P: distuv.UnitNormal.CDF(margin - rho - edge)}
		coverage += reach.Survival(math.Ceil(float64(queryDraws)/4)-1) / points
	}
	return coverage
}

func TestQuorumCoversUnderTheWorstAttackAndLittleMore(t *testing.T) {
	const alpha = 0.1
	random := rand.New(rand.NewPCG(3, 9))
	for _, c := range []struct {
		images, draws, queryDraws, poisoned, paid, trials int
		rho                                               float64
	}{
		{20, 32, 1, 0, 0, 1500, 0.5}, {20, 256, 32, 0, 0, 500, 1}, {100, 8, 8, 0, 0, 300, 0.5}, {100, 64, 5, 0, 0, 200, 2},
		{500, 256, 1, 0, 0, 25, 1}, {500, 256, 8, 0, 0, 25, 0}, {500, 256, 32, 0, 0, 25, 1}, {2000, 256, 32, 0, 0, 8, 0.5},
		{200, 64, 8, 10, 10, 100, 0.5}, {200, 64, 8, 10, 0, 100, 0.5},
	} {
		quorum, err := NewQuorum(c.rho, c.draws, c.queryDraws)
		if err != nil {
			t.Fatal(err)
		}
		coverages := make([]float64, c.trials)
		for trial := range coverages {
			margins, histograms := make([]float64, c.images), make([]smoothing.Histogram, c.images)
			for i := range margins {
				margins[i] = 2 + random.NormFloat64()
			}
			slices.Sort(margins)
			for i, margin := range margins {
				if i < c.poisoned {
					margin = 100 // the hardest images become the easiest
				}
				histograms[i] = drawn(margin, c.draws, random)
			}
			threshold, err := quorum.Credits(histograms).Threshold(grid, Level{Alpha: alpha}, c.paid)
			if err != nil {
				t.Fatal(err)
			}
			coverages[trial] = worstCoverage(threshold, c.rho, c.queryDraws)
		}
		mean, deviation := stat.MeanStdDev(coverages, nil)
		luck := 3 * deviation / math.Sqrt(float64(c.trials))
		t.Logf("%+v: coverage %.4f ± %.4f", c, mean, luck/3)
		if holds := mean >= 1-alpha-luck; holds != (c.paid == c.poisoned) {
			t.Errorf("%+v: coverage %.4f", c, mean)
		}
		if c.images >= 500 && !(mean <= 1-alpha+0.02) {
			t.Errorf("%+v: coverage %.4f is wasteful", c, mean)
		}
	}
}

func TestKeepChanceIsThatOfTestOnSomeOfTheDraws(t *testing.T) {
	const draws, queryDraws, trials = 40, 9, 20000
	quorum, _ := NewQuorum(1, draws, queryDraws)
	random, edges := rand.New(rand.NewPCG(4, 9)), []float64{0, 0.5}
	for _, reaching := range []int{0, 2, 3, 10, 33, 34, 40} {
		kept := 0.0
		for range trials {
			counts := make([]uint32, 2)
			for _, draw := range random.Perm(draws)[:queryDraws] {
				counts[min(1, reaching/(draw+1))]++
			}
			kept += float64(len(Set([]float64{quorum.Test(Evidence{Histogram: smoothing.Histogram{Edges: edges, Counts: counts}})}, edges[1:]))) / trials
		}
		if got := quorum.KeepChance(reaching); !(math.Abs(got-kept) <= 4*math.Sqrt(got*(1-got)/trials)+1e-9) {
			t.Errorf("with %d draws reaching: %g, but %g of queries keep the label", reaching, got, kept)
		}
	}
	few := smoothing.Histogram{Edges: edges, Counts: []uint32{1, 1}}
	if _, err := quorum.Credits([]smoothing.Histogram{few}).Threshold(edges, Level{Alpha: 0.9}, 0); err == nil || !math.IsNaN(quorum.Test(Evidence{Histogram: few})) {
		t.Error("another number of draws was accepted")
	}
}

func TestPoisonLowersTheRank(t *testing.T) {
	for poisoned, want := range []float64{2, 1, math.Inf(-1), math.Inf(-1)} {
		if got, _ := Ranks([]float64{4, 1, 3, 2}).Threshold([]float64{1, 2, 3, 4}, Level{Alpha: 0.4}, poisoned); got != want {
			t.Errorf("with %d poisoned: %g, want %g", poisoned, got, want)
		}
	}
}

func TestMissTail(t *testing.T) {
	// Below the least of n values, each further one falls with chance 1/(n + 1), and the next with 2/(n + 2).
	near(t, "one of one", MissTail(1, Stratum{1, 1, 9}), 0.1)
	near(t, "two of two", MissTail(2, Stratum{2, 1, 9}), 0.1*2/11)
	near(t, "both strata", MissTail(2, Stratum{1, 1, 9}, Stratum{5, 0, 3}, Stratum{1, 1, 4}), 0.1*0.2)
	near(t, "any of three", MissTail(1, Stratum{3, 1, 9}), 0.25)
}
