package circuit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	const leaves, step = 7, 1e-6
	forRandomKnowledge(t, 100, leaves, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		r, e := must(Compile(k, reasoning)), enumerate(k, reasoning)
		row, slopes := make([]float64, leaves), make([]float64, len(k.Classes))
		for i := range row {
			row[i], slopes[i%len(slopes)] = 0.05+0.9*rng.Float64(), rng.NormFloat64()
		}
		want := make([]float64, leaves)
		for leaf := range want {
			above, under := slices.Clone(row), slices.Clone(row)
			above[leaf], under[leaf] = row[leaf]+step, row[leaf]-step
			want[leaf] = (floats.Dot(slopes, e.marginals(above)) - floats.Dot(slopes, e.marginals(under))) / (2 * step)
		}
		expectClose(t, "gradient", must(r.Gradient(row, slopes)), want, 1e-6, 1e-6)

		row = randomLeaves(rng, leaves)
		if norm := floats.Norm(must(r.Gradient(row, slopes)), 1); !(norm <= math.MaxFloat64) {
			t.Errorf("the gradient at %v has norm %v", row, norm)
		}
	})
}

func TestGradientAtCertainLeaves(t *testing.T) {
	// stop' = p·a/(1 − p + p·a), with a = c + (1 − c)·e^−w.
	r, a := must(Compile(oneCircuit([]string{"stop"}, []string{"octagon"}, 2, "stop => octagon"), Mixture)), math.Exp(-2)
	got := must(r.Gradient([]float64{0, 0, 1, 0, 0.5, 1}, []float64{1, 1, 1}))
	expectClose(t, "gradient", got, []float64{a, 0, 1 / a, 0, 1, (1 - a) / 4}, 1e-12, 1e-12)
}

func TestEffectsAddUpToTheChange(t *testing.T) {
	check := func(t *testing.T, k Knowledge, reasoning Reasoning, row []float64, class int) {
		r := must(Compile(k, reasoning))
		k.Circuits = nil
		change := must(r.Marginals(row))[class] - must(must(Compile(k, reasoning)).Marginals(row))[class]
		total, last := 0.0, math.Inf(1)
		for _, effect := range must(r.Explain(row, class)) {
			if math.Abs(effect.Change) > last {
				t.Errorf("%v is out of order", effect)
			}
			total, last = total+effect.Change, math.Abs(effect.Change)
		}
		expectClose(t, fmt.Sprint(row), []float64{total}, []float64{change}, 0, 1e-6)
	}
	forRandomKnowledge(t, 50, 6, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		check(t, k, reasoning, randomLeaves(rng, 6), rng.IntN(len(k.Classes)))
	})
	row, _ := narrowBoxes(1, 135)
	check(t, matrixKnowledge(), Joint, row, floats.MaxIdx(row[:50]))
}

func TestExplainCreditsTheRightRules(t *testing.T) {
	k := oneCircuit([]string{"a", "b"}, []string{"x", "y", "z"}, 2, "a => x", "a => y", "b => z")
	row := []float64{0.5, 0.5, 0.1, 0.1, 0.3}
	r := must(Compile(k, Mixture))
	effects, half := must(r.Explain(row, 0)), (must(r.Marginals(row))[0]-0.5)/2
	if len(effects) != 2 || effects[0].Rule.If[0].Name != "a" || effects[1].Rule.If[0].Name != "a" {
		t.Fatalf("got %v", effects)
	}
	expectClose(t, "twin rules", []float64{effects[0].Change, effects[1].Change}, []float64{half, half}, 0, 1e-7)

	k.ClosedWorld = true
	top := must(must(Compile(k, Joint)).Explain([]float64{0.5, 0.5, 1, 0.5, 0.5}, 0))[0]
	if top.Rule.String() != "b => not x" || !top.ClosedWorld || top.Circuit != "only" || !(top.Change > 0) {
		t.Errorf("got %v", top)
	}
}

func TestTunableProgramAgreesAtOtherWeights(t *testing.T) {
	forRandomKnowledge(t, 100, 6, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		weights := []float64{rng.NormFloat64(), 4 * rng.Float64(), 50 * rng.Float64()}
		input := func(circuit, rule int) int { return (circuit + rule + 1) % len(weights) }
		m := newMachine(must(Tunable(k, reasoning, len(weights), input)), len(k.Classes)*bit(reasoning == Joint), 1)
		for c := range k.Circuits {
			k.Circuits[c].Weight = weights[input(c, -1)]
			for i := range k.Circuits[c].Rules {
				k.Circuits[c].Rules[i].Weight = weights[input(c, i)]
			}
		}
		row := randomLeaves(rng, 6)
		var got []float64
		for first := range m.blocks(1) {
			m.loadAll(row, first)
			copy(m.registers[12:], weights)
			m.run()
			for class := range k.Classes {
				got = append(got, m.output(class)[0])
			}
		}
		expectClose(t, "marginals", got, enumerate(k, reasoning).marginals(row), 1e-11, 1e-290)
	})
}
