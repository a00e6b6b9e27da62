package diagnosis

import (
	"math"
	"slices"
	"strings"
	"testing"

	"colep/internal/results"
)

func near(t *testing.T, name string, got *float64, want float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is null, want %v", name, want)
	} else if !(math.Abs(*got-want) <= 1e-12) {
		t.Errorf("%s = %.16g, want %.16g", name, *got, want)
	}
}

func workedCase() (shares []float64, benign, attacked []*results.Effect) {
	return []float64{0.3, 0.7},
		[]*results.Effect{{Accuracy: 0.9, Rise: 0.2, Fall: 0.15}, {Accuracy: 0.95, Rise: 0.25, Fall: 0.03}},
		[]*results.Effect{{Accuracy: 0.2, Rise: 0.3, Fall: 0.02}, {Accuracy: 0.35, Rise: 0.4, Fall: 0.01}}
}

// The expected values come from the formulas in 40-digit decimal arithmetic.
func TestTheoremsOnAWorkedCase(t *testing.T) {
	shares, benign, attacked := workedCase()
	found := evaluateTheorems(shares, benign, attacked, 1000, 200)
	near(t, "Theorem 4", found.Theorem4.Probability, 0.761962828859995)
	near(t, "Theorem 5 for class 0", found.Classes[0].Theorem5.Probability, 0.842734862558972)
	near(t, "Theorem 5 for class 1", found.Classes[1].Theorem5.Probability, 0.852395553805065)

	found = evaluateTheorems(shares, benign, make([]*results.Effect, 2), 1000, 0)
	near(t, "Theorem 5 for class 1 with no attack", found.Classes[1].Theorem5.Probability, 0.950410333533524)
	if found.Theorem4.Formula != nil || len(found.Theorem4.Problems) == 0 {
		t.Errorf("Theorem 4 needs an attack, but is %+v", found.Theorem4)
	}
}

func TestTheoremsNameWhatFails(t *testing.T) {
	for problem, spoil := range map[string]func(benign, attacked []*results.Effect){
		"attacked yes/no accuracy is not below 0.5 for 1 of 2": func(_, a []*results.Effect) { a[0].Accuracy = 0.8 },
		"benign yes/no accuracy is not above 0.5 for 1 of 2":   func(b, _ []*results.Effect) { b[0].Accuracy = 0.1 },
		"ε is not above 0 for 1 of 2":                          func(_, a []*results.Effect) { a[1].Rise = -0.4 },
		"the figure is not above 0":                            func(b, _ []*results.Effect) { b[0].Accuracy = 0.51 },
		"too few images for 1 of 2":                            func(_, a []*results.Effect) { a[1] = nil },
	} {
		shares, benign, attacked := workedCase()
		spoil(benign, attacked)
		got := evaluateTheorems(shares, benign, attacked, 1000, 200).Theorem4
		if got.Probability != nil || len(got.Problems) != 1 || !strings.Contains(got.Problems[0], problem) {
			t.Errorf("want no probability and only %q, got %+v", problem, got)
		}
	}
	// The formula squares ε, so harm would otherwise pass for help.
	harmed := theorem5(0.3, []*results.Effect{{Accuracy: 0.9, Rise: -0.2, Fall: 0.2}}, 1000)
	if harmed.Probability != nil || !slices.Contains(harmed.Problems, "ε is not above 0") {
		t.Errorf("Theorem 5 with a negative ε is %+v", harmed)
	}
}

func TestOrdinaryCoverage(t *testing.T) {
	calibration := images{[][]float64{{0.9, 0.1}, {0.6, 0.4}, {0.3, 0.7}}, []int{0, 1, 1}}
	attacked := images{[][]float64{{0.7, 0.3}, {0.5, 0.5}, {0.2, 0.8}, {0.9, 0.1}}, []int{0, 0, 1, 1}}
	for alpha, want := range map[float64]float64{0.1: 1, 0.25: 0.75, 0.5: 0.5} { // the thresholds are −∞, 0.4 and 0.7
		got, _ := ordinaryCoverage(calibration, attacked, alpha)
		near(t, "coverage", &got, want)
	}
}

func TestEffects(t *testing.T) {
	labels := []int{0, 0, 1}
	before := images{[][]float64{{0.6, 0.3, 0.1}, {0.4, 0.55, 0.05}, {0.3, 0.7, 0}}, labels}
	after := images{[][]float64{{0.9, 0.1, 0.1}, {0.5, 0.45, 0.05}, {0.35, 0.6, 0}}, labels}
	found := effects(before, after)
	for class, want := range []results.Effect{{Accuracy: 2.0 / 3, Rise: 0.2, Fall: -0.05}, {Accuracy: 2.0 / 3, Rise: -0.1, Fall: 0.15}} {
		near(t, "accuracy", &found[class].Accuracy, want.Accuracy)
		near(t, "rise", &found[class].Rise, want.Rise)
		near(t, "fall", &found[class].Fall, want.Fall)
	}
	near(t, "accuracy after reasoning", &found[1].ReasonedAccuracy, 1)
	if found[2] != nil {
		t.Errorf("a class without images has the estimates %+v", found[2])
	}
}
