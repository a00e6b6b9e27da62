package conformal

import (
	"math"
	"slices"
	"testing"

	"colep/smoothing"
)

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-9) {
		t.Errorf("%s = %.15g, want %.15g", what, got, want)
	}
}

func TestRanksAreExact(t *testing.T) {
	for _, c := range []struct {
		n     int
		level Level
		want  int
	}{
		{6, Level{Alpha: 0.2}, 1}, {6, Level{Alpha: 0.1}, 0}, {18, Level{Alpha: 0.05}, 0}, {19, Level{Alpha: 0.05}, 1},
		{99, Level{Alpha: 0.29}, 29}, {99, Level{Alpha: 0.57}, 57}, {972, Level{Alpha: 0.1}, 97}, {972, Level{Alpha: 0.09}, 87},
		{99, Level{0.3, 0.1}, 20}, {99, Level{0.01, 0.02}, 0}, {99, Level{Alpha: math.NaN()}, 0}, {9, Level{Alpha: 1}, 9},
	} {
		if got := c.level.Rank(c.n); got != c.want {
			t.Errorf("%+v of %d: rank %d, want %d", c.level, c.n, got, c.want)
		}
		if needed := c.level.ImagesNeeded(); !math.IsInf(needed, 1) && needed > 1 {
			if c.level.Rank(int(needed)) != 1 || c.level.Rank(int(needed)-1) != 0 {
				t.Errorf("%+v does not need %g images", c.level, needed)
			}
		}
	}
}

func TestThresholds(t *testing.T) {
	values := []float64{0.9, 0.2, 0.7, 0.4, 0.5, 0.1}
	if got, _ := Threshold(values, Level{Alpha: 0.3}); got != 0.2 {
		t.Errorf("marginal threshold %g", got)
	}
	for n := 1; n < 300; n++ { // where α·(n + 1) is whole, too
		ranks, level := make([]float64, n), Level{Alpha: 0.3, Spent: 0.01}
		for i := range ranks {
			ranks[i] = float64(n - i)
		}
		if got, _ := Threshold(ranks, level); max(0, got) != float64(level.Rank(n)) {
			t.Errorf("of %d values it took number %g", n, got)
		}
	}
	if set := Set([]float64{0.69, 0.1, 0}, []float64{0.7, 0.1, math.Inf(-1)}); !slices.Equal(set, []int{1, 2}) {
		t.Errorf("set %v", set)
	}
	if _, err := Threshold([]float64{1, math.NaN()}, Level{Alpha: 0.5}); err == nil {
		t.Error("NaN gave a threshold")
	}
}

func quarters(counts ...uint32) Evidence {
	e := Evidence{Noiseless: 0.6, FirstDraw: 0.3, Histogram: smoothing.Histogram{Edges: []float64{0, 0.25, 0.5, 0.75}, Counts: counts}}
	for bin, count := range counts {
		for range count {
			e.Moments.Add(e.Histogram.Edges[bin])
		}
	}
	return e
}

// The expected values were worked out with SciPy from the published formulas.
func TestCertificatesMatchAWorkedCase(t *testing.T) {
	evidence := quarters(100, 250, 450, 200)
	for name, c := range map[string]struct {
		certificate     Certificate
		calibrate, test float64
		rankOf999       int
	}{
		"plain": {Plain{}, 0.6, 0.6, 100},
		"rscp":  {RSCP{0.5}, 0.2554905838535166, 0.4375, 100},
		"rscp+": {RSCPPlus{0.5}, 0.20931015643844775, 0.482620376969205, 98},
		"cas":   {CAS{0.5, 0.01}, 0.2911394546086598, 0.4888723766179894, 90},
		"bincp": {NewBinCP(0.5, 0.01, 1000, 1000), 0.25, 0.5, 90},
		"rcp1":  {RCP1{0.5}, 0.3, 0.3, 37},
	} {
		near(t, name+" calibration", c.certificate.Calibrate(evidence), c.calibrate)
		near(t, name+" test", c.certificate.Test(evidence), c.test)
		if got := c.certificate.Level(0.1).Rank(999); got != c.rankOf999 {
			t.Errorf("%s: rank %d, want %d", name, got, c.rankOf999)
		}
	}
	for testDraws, fewest := range map[int]int{1000: 426, 200: 75} {
		if got := NewBinCP(0.5, 0.01, 1000, testDraws); got.calibrationRank != 700 || got.testRank != fewest {
			t.Errorf("bincp with %d test draws: %+v, want 700 and %d", testDraws, got, fewest)
		}
	}
	if other := NewBinCP(0.5, 0.01, 999, 1001); !math.IsNaN(other.Calibrate(evidence)) || !math.IsNaN(other.Test(evidence)) {
		t.Error("bincp took another number of draws")
	}
	near(t, "attacked score", AttackedScore(evidence.Moments, 0.5, 0.01), 0.1743264248210717)
	near(t, "certified coverage", CertifiedCoverage(80, 100, 0.01, 0.05), 0.7127997503290864)
}

// andNot scores class 0 as leaf a, and class 1 as a·(1 − b).
type andNot struct{}

func (andNot) Reads(class int) (rising, falling []int) { return []int{0}, []int{1}[:class] }

func (andNot) BoundsOf(_ []int, lower, upper []float64) ([]float64, []float64, error) {
	return []float64{lower[0], lower[0] * (1 - upper[1])}, []float64{upper[0], upper[0] * (1 - lower[1])}, nil
}

func TestLeavesSplitEtaOverTheEndsThatAClassReads(t *testing.T) {
	certificate := Leaves{Rho: 0.5, Eta: 0.01, Classes: 2, Circuit: andNot{}}
	leaves := []smoothing.Moments{quarters(100, 250, 450, 200).Moments, quarters(0, 1000, 0, 0).Moments}
	forEachLabel := func(bound func([]smoothing.Moments, []int) ([]float64, error)) func([]smoothing.Moments) ([]float64, error) {
		return func(leaves []smoothing.Moments) ([]float64, error) {
			first, _ := bound(leaves, []int{0})
			second, err := bound(leaves, []int{1})
			return append(first, second...), err
		}
	}
	for name, c := range map[string]struct {
		values func([]smoothing.Moments) ([]float64, error)
		want   []float64
	}{
		"calibration": {forEachLabel(certificate.Calibrate), []float64{0.21560401343778007, 0.10885310950393756}},
		"test":        {func(leaves []smoothing.Moments) ([]float64, error) { return certificate.Test(leaves, 1) }, []float64{0.4888723766179894, 0.3913943723857945}},
		"attacked":    {forEachLabel(certificate.AttackedScores), []float64{0.1743264248210717, 0.07730151427836952}},
	} {
		got, err := c.values(leaves)
		if err != nil {
			t.Fatal(err)
		}
		near(t, name+" of class 0", got[0], c.want[0])
		near(t, name+" of class 1", got[1], c.want[1])
	}
}

func TestAPS(t *testing.T) {
	for _, c := range []struct {
		score               APS
		probabilities, want []float64
	}{
		{APS{}, []float64{0.1, 0.3, 0.1}, []float64{0.3, 0.7, 0.1}},
		{APS{Penalty: 0.5, FreeRanks: 1}, []float64{0.2, 0.6, 0.2}, []float64{0.4, 0.85, 0.05}},
		{APS{}, []float64{1, 0, 0}, []float64{0.5, 0, 0}},
		{APS{}, []float64{1, 1e-20, 1e-20}, []float64{0.5, 0, 0}},
		{APS{}, []float64{0, 0}, []float64{0.75, 0.25}},
	} {
		for class, got := range c.score.Scores(c.probabilities, 0.5) {
			near(t, "score", got, c.want[class])
		}
	}
}

func TestSetKeepsALabelThatHasNoThreshold(t *testing.T) {
	if got := Set([]float64{0.1, 0.9, 0.1}, []float64{0.5, 0.5}); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v", got)
	}
}
