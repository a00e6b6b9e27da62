package circuit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestExactBoundsAreTheExtremes(t *testing.T) {
	for _, leaves := range []int{3, 5, 7} {
		forRandomKnowledge(t, 100, leaves, func(t *testing.T, rng *rand.Rand, f family, k Knowledge, reasoning Reasoning) {
			lower, upper := randomBox(rng, leaves)
			lower[0] = max(lower[0], upper[0]/2)
			low, high := mustBounds(t, must(must(Compile(k, reasoning)).Bounder(Exact)), lower, upper)
			least, most := enumerate(k, reasoning).extremes(lower, upper)
			expectWithin(t, "least", least, low, high)
			expectWithin(t, "most", most, low, high)
			// Where all classes can be 0 at once, joint reasoning jumps.
			jumps := reasoning == Joint && lower[0] == 0
			if !jumps && (leaves < 7 || f == uniformStars || reasoning == Mixture && f <= chains) {
				expectClose(t, "lower", low, least, 1e-10, 1e-290)
				expectClose(t, "upper", high, most, 1e-10, 1e-290)
			}
		})
	}
}

// withoutCorners swaps each search for the step that large rule sets get.
func withoutCorners(r *Reasoner) *Bounder {
	b, m := must(r.Bounder(Exact)), r.model
	b.steps = nil
	if m.reasoning == Joint {
		step, g := pairwiseStep{wanted: slices.Repeat([]bool{true}, m.classes)}, newGraph(len(m.names), 0)
		for i, group := range must(m.conceptGroups(nil)) {
			step.groups = append(step.groups, newGroupRatio(group, g.emit(must(m.evidence(g, group)), group.leaves)))
			if len(group.leaves) > 1 && (i+m.classes)%2 == 0 {
				step.groups[i].corners = 0
			}
		}
		b.steps = append(b.steps, step)
		return b
	}
	parts, _ := m.mixedParts(nil)
	for _, part := range parts {
		steps, _, _ := m.planCorners(newGraph(len(m.names), 0), part)
		for _, step := range steps {
			if search, ok := step.(cornerSearch); ok {
				step = newIntervalStep(search, part.clauses)
			}
			b.steps = append(b.steps, step)
		}
	}
	return b
}

func TestFallbackBoundsAreSoundAndCloseOnAPoint(t *testing.T) {
	forRandomKnowledge(t, 250, 6, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		b, e := withoutCorners(must(Compile(k, reasoning))), enumerate(k, reasoning)
		lower, upper := randomBox(rng, 6)
		if rng.IntN(2) == 0 {
			for i := range upper {
				upper[i] = lower[i] + (upper[i]-lower[i])/20
			}
		}
		low, high := mustBounds(t, b, lower, upper)
		least, most := e.extremes(lower, upper)
		expectWithin(t, "least", least, low, high)
		expectWithin(t, "most", most, low, high)

		upper[0] = 0.5
		low, high = mustBounds(t, b, upper, upper)
		expectClose(t, "lower on a point", low, e.marginals(upper), 1e-10, 1e-290)
		expectClose(t, "upper on a point", high, e.marginals(upper), 1e-10, 1e-290)
	})
}

func TestBoundsHoldInsideTheBoxOfLargeRuleSets(t *testing.T) {
	const leaves = 18
	forRandomKnowledge(t, 25, leaves, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		r := must(Compile(k, reasoning))
		lower, upper := narrowBoxes(1, leaves)
		low, high := mustBounds(t, must(r.Bounder(Exact)), lower, upper)
		for range 20 {
			point := slices.Clone(lower)
			for i := range point {
				point[i] = min(upper[i], max(lower[i], lower[i]+(3*rng.Float64()-1)*(upper[i]-lower[i])))
			}
			expectWithin(t, "marginal", must(r.Marginals(point)), low, high)
		}
	})
}

// endsThatMatter counts, for each class, the ends whose widening moves each bound.
func endsThatMatter(t *testing.T, b *Bounder, lower, upper []float64) (forLow, forHigh []int) {
	low, high := mustBounds(t, b, lower, upper)
	forLow, forHigh = make([]int, len(low)), make([]int, len(low))
	for leaf := range lower {
		for side, ends := range [][]float64{lower, upper} {
			kept := ends[leaf]
			ends[leaf] = (kept + float64(side)) / 2
			movedLow, movedHigh := mustBounds(t, b, lower, upper)
			ends[leaf] = kept
			for class := range low {
				forLow[class] += bit(!(math.Abs(movedLow[class]-low[class]) <= 1e-12*low[class]))
				forHigh[class] += bit(!(math.Abs(movedHigh[class]-high[class]) <= 1e-12*high[class]))
			}
		}
	}
	return forLow, forHigh
}

// everyBounder lists each way of bounding that the rules admit.
func everyBounder(r *Reasoner) []*Bounder {
	bounders := []*Bounder{must(r.Bounder(Exact)), withoutCorners(r)}
	if b, err := r.Bounder(Theorem1); err == nil {
		bounders = append(bounders, b)
	}
	return bounders
}

func TestEndsCoverEveryEndThatMovesABound(t *testing.T) {
	forRandomKnowledge(t, 150, 6, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		for _, b := range everyBounder(must(Compile(k, reasoning))) {
			lower, upper := randomBox(rng, 6)
			forLow, forHigh := endsThatMatter(t, b, lower, upper)
			for class := range forLow {
				if max(forLow[class], forHigh[class]) > b.Ends(class) {
					t.Errorf("class %d reads %d and %d ends, and counts %d", class, forLow[class], forHigh[class], b.Ends(class))
				}
			}
		}
	})
}

func TestABoundNeedsOnlyTheEndsThatItReads(t *testing.T) {
	forRandomKnowledge(t, 150, 6, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		for _, b := range everyBounder(must(Compile(k, reasoning))) {
			lower, upper := randomBox(rng, 6)
			lower[0] = max(lower[0], upper[0]/2)
			low, high := mustBounds(t, b, lower, upper)
			class := rng.IntN(len(low))
			keeping := func(lowerEnds, upperEnds []int) (float64, float64) {
				from, to := make([]float64, 6), slices.Repeat([]float64{1}, 6)
				for _, leaf := range lowerEnds {
					from[leaf] = lower[leaf]
				}
				for _, leaf := range upperEnds {
					to[leaf] = upper[leaf]
				}
				low, high, err := b.BoundsOf([]int{class}, from, to)
				if err != nil {
					t.Fatal(err)
				}
				return low[class], high[class]
			}
			rising, falling := b.Reads(class)
			gotLow, _ := keeping(rising, falling)
			_, gotHigh := keeping(falling, rising)
			expectClose(t, "bounds", []float64{gotLow, gotHigh}, []float64{low[class], high[class]}, 1e-10, 1e-290)
		}
	})
}

func TestEndsOfKnownRuleSets(t *testing.T) {
	classes, concepts := []string{"a", "b", "c", "d"}, []string{"x", "y", "z", "unused"}
	two := oneCircuit(classes, concepts, 1, "a, b => x", "c => y")
	two.Circuits = append(two.Circuits, Circuit{"second", 1, 0, must(ParseRules("a => not x, z", 1))})
	graded := oneCircuit(classes, concepts, 1, "a, b => x")
	graded.Circuits[0].Rules[0].Weight = 2
	plain := oneCircuit(classes, concepts, 1, "a, b => x", "c => y")
	for _, c := range []struct {
		knowledge Knowledge
		reasoning Reasoning
		bounding  Bounding
		want      []int
	}{
		{plain, None, Exact, []int{1, 1, 1, 1}},
		{plain, Mixture, Exact, []int{3, 3, 2, 1}},
		{plain, Mixture, Theorem1, []int{6, 6, 4, 2}},
		{plain, Joint, Exact, []int{6, 6, 6, 6}},
		{graded, Joint, Exact, []int{5, 6, 5, 5}},
		{two, Mixture, Exact, []int{5, 3, 2, 1}}, // x helps a in one circuit and harms it in the other
		{oneCircuit(classes, concepts, 1, "a, b => x", "c and x => y"), Mixture, Exact, []int{7, 7, 9, 1}},
		{oneCircuit(classes, concepts, 1, "a, b => x", "a => y", "b => not y"), Mixture, Exact, []int{7, 7, 1, 1}},
	} {
		b := must(must(Compile(c.knowledge, c.reasoning)).Bounder(c.bounding))
		if got := []int{b.Ends(0), b.Ends(1), b.Ends(2), b.Ends(3)}; !slices.Equal(got, c.want) {
			t.Errorf("%v, %s, %s: got %v, want %v", c.knowledge.Circuits, c.reasoning, c.bounding, got, c.want)
		}
	}
}

// theorem1ByEnumeration is the paper's formula for a connected circuit of rules
// from classes to concepts.
func theorem1ByEnumeration(e enumeration, class int, lower, upper []float64) (low, high float64) {
	z := func(state int, premises, conclusions []float64) (total float64) {
		for assignment, bonus := range e.bonus[0] {
			weight := math.Exp(bonus) * float64(bit(assignment>>class&1 == state))
			for leaf, p := range slices.Concat(premises[:e.classes], conclusions[e.classes:]) {
				if leaf != class {
					weight *= []float64{1 - p, p}[assignment>>leaf&1]
				}
			}
			total += weight
		}
		return total
	}
	lo, hi := lower[class], upper[class]
	return 1 / (1 + (1-lo)*z(0, lower, upper)/(lo*z(1, upper, lower))), 1 / (1 + (1-hi)*z(0, upper, lower)/(hi*z(1, lower, upper)))
}

func TestTheorem1IsThePapersFormulaAndContainsTheExtremes(t *testing.T) {
	for trial := range 200 {
		rng := rand.New(rand.NewPCG(uint64(trial), 1))
		k := randomKnowledge(rng, stars, 4, 3, 6)
		k.Circuits = k.Circuits[:1]
		for _, line := range []string{"k0, k1, k2, k3 => c0", "k0 => c1, c2"} {
			k.Circuits[0].Rules = append(k.Circuits[0].Rules, must(ParseRules(line, 0.5))...)
		}
		lower, upper := randomBox(rng, 7)
		r := must(Compile(k, Mixture))
		low, high := mustBounds(t, must(r.Bounder(Theorem1)), lower, upper)
		expectWithin(t, "at the lower ends", must(r.Marginals(lower)), low, high)
		expectWithin(t, "at the upper ends", must(r.Marginals(upper)), low, high)
		for class := range low {
			wantLow, wantHigh := theorem1ByEnumeration(enumerate(k, Mixture), class, lower, upper)
			expectClose(t, fmt.Sprint("trial ", trial), []float64{low[class], high[class]}, []float64{wantLow, wantHigh}, 1e-10, 1e-290)
		}
	}
}

func TestTheorem1Refuses(t *testing.T) {
	classes, concepts := []string{"a", "b"}, []string{"x", "y"}
	for want, k := range map[string]Knowledge{
		`"x" is both a premise and a conclusion`: oneCircuit(classes, concepts, 1, "a => x", "x => y"),
		`"a => not x" is not a plain`:            oneCircuit(classes, concepts, 1, "a => not x"),
		`"a => x or y" is not a plain`:           oneCircuit(classes, concepts, 1, "a => x or y"),
		"a weight of at least 0":                 oneCircuit(classes, concepts, -1, "a => x"),
	} {
		_, err := must(Compile(k, Mixture)).Bounder(Theorem1)
		expectError(t, err, want)
	}
	r := must(Compile(oneCircuit(classes, concepts, 1, "a => x"), Joint))
	_, err := r.Bounder(Theorem1)
	expectError(t, err, "joint")
	_, err = r.Bounder("tight")
	expectError(t, err, "unknown bounds")
}
