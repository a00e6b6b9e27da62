package circuit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// enumeration is the definition of reasoning, written without the compiler: it
// weighs every assignment.
type enumeration struct {
	classes int
	joint   bool
	shares  []float64
	bonus   [][]float64 // by circuit and assignment, the weight of the satisfied rules
}

func enumerate(k Knowledge, reasoning Reasoning) enumeration {
	names := slices.Concat(k.Classes, k.Concepts)
	e := enumeration{classes: len(k.Classes), joint: reasoning == Joint}
	var ruleSets [][]Rule
	for _, c := range k.Circuits {
		ruleSets, e.shares = append(ruleSets, c.Rules), append(e.shares, c.Share)
	}
	if e.joint {
		ruleSets, e.shares = [][]Rule{slices.Concat(append(ruleSets, closedWorldRules(k))...)}, []float64{1}
	}
	if floats.Sum(e.shares) == 0 {
		floats.AddConst(1, e.shares)
	}
	floats.Scale(1/floats.Sum(e.shares), e.shares)
	for _, rules := range ruleSets {
		bonus := make([]float64, 1<<len(names))
		for assignment := range bonus {
			holds := func(l Literal) bool { return (assignment>>slices.Index(names, l.Name)&1 == 1) != l.Negated }
			for _, rule := range rules {
				if slices.ContainsFunc(rule.If, func(l Literal) bool { return !holds(l) }) || slices.ContainsFunc(rule.Then, holds) {
					bonus[assignment] += rule.Weight
				}
			}
		}
		e.bonus = append(e.bonus, bonus)
	}
	return e
}

func closedWorldRules(k Knowledge) (rules []Rule) {
	for _, concept := range k.Concepts {
		var implying []string
		var weights []float64
		for _, c := range k.Circuits {
			for _, rule := range c.Rules {
				for _, class := range k.Classes {
					if slices.Equal(rule.If, []Literal{{Name: class}}) && slices.Equal(rule.Then, []Literal{{Name: concept}}) {
						implying, weights = append(implying, class), append(weights, c.Weight)
					}
				}
			}
		}
		for _, class := range k.Classes {
			if k.ClosedWorld && implying != nil && !slices.Contains(implying, class) && !chainLeads(k, class, concept, len(k.Concepts)) {
				rules = append(rules, Rule{[]Literal{{Name: class}}, []Literal{{concept, true}}, weights[0]})
			}
		}
	}
	return rules
}

// chainLeads tries every path of at most the given length.
func chainLeads(k Knowledge, from, to string, length int) bool {
	for _, c := range k.Circuits {
		for _, rule := range c.Rules {
			next := rule.Then[0].Name
			link := rule.plain() && rule.Weight > 0 && rule.If[0].Name == from && slices.Contains(k.Concepts, next)
			if link && length > 0 && (next == to || chainLeads(k, next, to, length-1)) {
				return true
			}
		}
	}
	return false
}

func (e enumeration) circuit(c int, leaves []float64) []float64 {
	if e.joint && floats.Sum(leaves[:e.classes]) == 0 {
		leaves = slices.Concat(slices.Repeat([]float64{1}, e.classes), leaves[e.classes:])
	}
	weights := []float64{0}
	for leaf, p := range leaves {
		absent, present := math.Log1p(-p), math.Log(p)
		if e.joint && leaf < e.classes {
			absent = 0
		}
		half := len(weights)
		weights = append(weights, weights...)
		floats.AddConst(absent, weights[:half])
		floats.AddConst(present, weights[half:])
	}
	floats.Add(weights, e.bonus[c])
	for assignment := range weights {
		if classes := assignment & (1<<e.classes - 1); e.joint && (classes == 0 || classes&(classes-1) != 0) {
			weights[assignment] = math.Inf(-1)
		}
	}
	total, marginals := floats.LogSumExp(weights), make([]float64, e.classes)
	for assignment, weight := range weights {
		chance := math.Exp(weight - total)
		for class := range marginals {
			marginals[class] += chance * float64(assignment>>class&1)
		}
	}
	return marginals
}

func (e enumeration) marginals(leaves []float64) []float64 {
	mixed := make([]float64, e.classes)
	for c, share := range e.shares {
		floats.AddScaled(mixed, share, e.circuit(c, leaves))
	}
	return mixed
}

// extremes mixes each circuit's least and greatest value over all corners.
func (e enumeration) extremes(lower, upper []float64) (low, high []float64) {
	low, high = make([]float64, e.classes), make([]float64, e.classes)
	for c, share := range e.shares {
		least, most := slices.Repeat([]float64{1}, e.classes), make([]float64, e.classes)
		for corner := range 1 << len(lower) {
			leaves := slices.Clone(lower)
			for leaf := range leaves {
				if corner>>leaf&1 == 1 {
					leaves[leaf] = upper[leaf]
				}
			}
			for class, p := range e.circuit(c, leaves) {
				least[class], most[class] = min(least[class], p), max(most[class], p)
			}
		}
		floats.AddScaled(low, share, least)
		floats.AddScaled(high, share, most)
	}
	return low, high
}

// family is a kind of random rule set.
type family int

const (
	uniformStars family = iota // class => concept, of one weight
	stars                      // class => concept
	chains                     // a => b
	signed                     // two literals, and weights of either sign
	general                    // up to four literals
	families
)

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func randomKnowledge(rng *rand.Rand, f family, classes, concepts, rules int) Knowledge {
	k := Knowledge{Classes: numbered("k", classes), Concepts: numbered("c", concepts), ClosedWorld: rng.IntN(2) == 0}
	names := slices.Concat(k.Classes, k.Concepts)
	scale, shared := []float64{1, 4, MaxWeight}[rng.IntN(3)], rng.IntN(2)
	weight := func() float64 {
		switch {
		case f == uniformStars:
			return scale
		case f >= signed && rng.IntN(5) == 0:
			return -scale * rng.Float64()
		}
		return scale * rng.Float64()
	}
	used := make(map[string]bool)
	for _, name := range numbered("circuit", 1+rng.IntN(3)) {
		c := Circuit{Name: name, Weight: weight(), Share: float64(shared) * rng.Float64()}
		for range 1 + rng.IntN(rules) {
			leaves := rng.Perm(len(names))[:2]
			if f == general {
				leaves = rng.Perm(len(names))[:min(len(names), 2+rng.IntN(2)*rng.IntN(3))]
			} else if f <= stars {
				leaves = []int{rng.IntN(classes), classes + rng.IntN(concepts)}
			}
			var literals []Literal
			for _, leaf := range leaves {
				literals = append(literals, Literal{names[leaf], f >= signed && rng.IntN(3) == 0})
			}
			cut := 1 + rng.IntN(len(literals)-1)
			if rule := (Rule{literals[:cut], literals[cut:], weight()}); f != uniformStars || !used[rule.String()] {
				c.Rules, used[rule.String()] = append(c.Rules, rule), true
			}
		}
		k.Circuits = append(k.Circuits, c)
	}
	return k
}

// randomLeaves mixes ordinary probabilities with the awkward ones.
func randomLeaves(rng *rand.Rand, count int) []float64 {
	leaves, awkward := make([]float64, count), rng.IntN(3)
	for i := range leaves {
		leaves[i] = rng.Float64()
		if rng.IntN(2) < awkward {
			leaves[i] = []float64{0, 1e-8, 1 - 1e-8, 1}[rng.IntN(4)]
		}
	}
	return leaves
}

func randomBox(rng *rand.Rand, count int) (lower, upper []float64) {
	lower, upper = randomLeaves(rng, count), randomLeaves(rng, count)
	sortEnds(lower, upper)
	return lower, upper
}

// forRandomKnowledge checks a property on every family under both reasonings.
func forRandomKnowledge(t *testing.T, trials, leaves int, check func(*testing.T, *rand.Rand, family, Knowledge, Reasoning)) {
	for trial := range trials {
		for _, reasoning := range []Reasoning{Mixture, Joint} {
			rng, f := rand.New(rand.NewPCG(uint64(trial), uint64(leaves))), family(trial)%families
			classes := 1 + rng.IntN(leaves-2)
			k := randomKnowledge(rng, f, classes, leaves-classes, 1+rng.IntN(3*leaves))
			check(t, rng, f, k, reasoning)
			if t.Failed() {
				t.Fatalf("trial %d, %s: %+v", trial, reasoning, k)
			}
		}
	}
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func mustBounds(t testing.TB, b *Bounder, lower, upper []float64) (low, high []float64) {
	t.Helper()
	low, high, err := b.Bounds(lower, upper)
	if err != nil {
		t.Fatal(err)
	}
	return low, high
}

func oneCircuit(classes, concepts []string, weight float64, lines ...string) Knowledge {
	c := Circuit{Name: "only", Weight: weight}
	for _, line := range lines {
		c.Rules = append(c.Rules, must(ParseRules(line, weight))...)
	}
	return Knowledge{Classes: classes, Concepts: concepts, Circuits: []Circuit{c}}
}

// expectClose allows an error of relative·want + absolute, and fails on NaN.
func expectClose(t *testing.T, what string, got, want []float64, relative, absolute float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d numbers, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= relative*math.Abs(want[i])+absolute) {
			t.Errorf("%s[%d] = %v, want %v", what, i, got[i], want[i])
			return
		}
	}
}

func expectWithin(t *testing.T, what string, values, low, high []float64) {
	t.Helper()
	for i, p := range values {
		if !(low[i] <= min(p, 1) && min(p, 1) <= high[i]) {
			t.Errorf("%s[%d] = %v is outside [%v, %v]", what, i, p, low[i], high[i])
			return
		}
	}
}
