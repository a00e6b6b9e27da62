package smoothing

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"testing"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.15g, want %.15g", what, got, want)
	}
}

func TestLimitsMatchSciPy(t *testing.T) {
	type limit struct {
		Mean, Failure, Lo, Hi float64
		Count, Draws          int
	}
	var golden struct {
		KL       []limit
		Binomial []limit `json:"clopper_pearson"`
		Shift    []struct{ P, T, Value float64 }
	}
	text, err := os.ReadFile("testdata/limits.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &golden); err != nil || len(golden.KL)*len(golden.Binomial)*len(golden.Shift) == 0 {
		t.Fatalf("no golden values: %v", err)
	}
	for _, c := range golden.KL {
		near(t, "MeanLower", MeanLower(c.Mean, c.Draws, c.Failure), c.Lo, 1e-9)
		near(t, "MeanUpper", MeanUpper(c.Mean, c.Draws, c.Failure), c.Hi, 1e-9)
	}
	for _, c := range golden.Binomial {
		near(t, "BinomialLower", BinomialLower(c.Count, c.Draws, c.Failure), c.Lo, 1e-9)
		near(t, "BinomialUpper", BinomialUpper(c.Count, c.Draws, c.Failure), c.Hi, 1e-9)
	}
	for _, c := range golden.Shift {
		near(t, "Shift", Shift(c.P, c.T), c.Value, 1e-9*c.Value)
	}
}

func TestBinomialLowerStaysBelowSciPyAtTheMostDraws(t *testing.T) {
	for _, c := range []struct {
		count, draws  int
		failure, want float64
	}{
		{5872026, 8388608, 0.005, 0.69959232392702542},
		{12, 8388608, 0.005, 5.8926564880344709e-07},
		{8388600, 8388608, 0.001, 0.99999747798662475},
		{70000, 100000, 0.005, 0.69625280264887646},
		{4194304, 8388608, 0.05, 0.49971598360210068},
	} {
		if got := BinomialLower(c.count, c.draws, c.failure); !(got <= c.want && got > c.want-1e-9) {
			t.Errorf("%+v: got %.17g", c, got)
		}
	}
}

func TestChernoffEndsLieJustOutsideTheirEquation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		p := sigmoid(30 * (random.Float64() - 0.5))
		draws, failure := 1<<random.IntN(24), math.Pow(10, -1-5*random.Float64())
		allowed := -math.Log(failure) / float64(draws)
		hoeffding := math.Sqrt(allowed/2) + 1e-9
		check := func(name string, end, inward float64, kl func(float64) float64) {
			outside := end == 0 || end == 1 || kl(end) >= allowed
			if !outside || !(kl(end+inward) <= allowed) || !(math.Abs(end-p) <= hoeffding) {
				t.Fatalf("%s(%g, %d, %g) = %g", name, p, draws, failure, end)
			}
		}
		fromMean := func(g float64) float64 { return divergence(p, g) }
		toMean := func(mean float64) float64 { return divergence(mean, p) }
		check("MeanLower", MeanLower(p, draws, failure), 1e-9, fromMean)
		check("MeanUpper", MeanUpper(p, draws, failure), -1e-9, fromMean)
		check("LowestMean", LowestMean(p, draws, failure), 1e-9, toMean)
		check("HighestMean", HighestMean(p, draws, failure), -1e-9, toMean)
	}
}

func TestNaNIsNeverTurnedIntoABound(t *testing.T) {
	nan := math.NaN()
	var spoiled, tooLarge Moments
	spoiled.Add(nan)
	spoiled.Add(0.5)
	tooLarge.Add(1.5)
	for i, got := range []float64{
		spoiled.Mean(), spoiled.Variance(), tooLarge.Mean(), Moments{Draws: 1, Sum: 2 * Unit}.Mean(),
		Shift(nan, -1), Shift(0.5, nan), MeanLower(nan, 9, 0.1), MeanUpper(nan, 9, 0.1),
		LowestMean(nan, 9, 0.1), HighestMean(nan, 9, 0.1), BinomialLower(3, 2, 0.1), BinomialUpper(1, 2, nan),
	} {
		if !math.IsNaN(got) {
			t.Errorf("case %d gave %g", i, got)
		}
	}
}

func TestCertifiedRadius(t *testing.T) {
	radius, _ := CertifiedRadius(990, 1000, 0.25, 0.001)
	near(t, "radius", radius, 0.49450239553529984, 1e-8)
	if _, ok := CertifiedRadius(540, 1000, 0.25, 0.001); ok {
		t.Error("54% of 1,000 votes must abstain")
	}
}

func TestMomentsMergeInAnyOrder(t *testing.T) {
	var whole, odd, even Moments
	for i, value := range []float64{0.1, 0.9, 0.4, 1, 0} {
		whole.Add(value)
		[]*Moments{&even, &odd}[i%2].Add(value)
	}
	if odd.Merge(even); odd != whole {
		t.Errorf("merged %+v, want %+v", odd, whole)
	}
	near(t, "mean", whole.Mean(), 0.48, 1e-11)
	near(t, "variance", whole.Variance(), 0.207, 1e-11)
}
