package circuit

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// matrixKnowledge has the shape and density of AwA2's matrix: 50 classes and 85
// attributes, which the closed world turns into 4,250 rules.
func matrixKnowledge() Knowledge {
	rng := rand.New(rand.NewPCG(1, 1))
	var lines []string
	for cell := range 50 * 85 {
		if rng.Float64() < 0.37 {
			lines = append(lines, fmt.Sprintf("k%d => c%d", cell/85, cell%85))
		}
	}
	k := oneCircuit(numbered("k", 50), numbered("c", 85), 1.5, lines...)
	k.ClosedWorld = true
	return k
}

func starKnowledge() Knowledge {
	var lines []string
	for _, class := range numbered("k", 1000) {
		lines = append(lines, class+" => hub")
	}
	return oneCircuit(numbered("k", 1000), []string{"hub"}, 1.5, lines...)
}

// groupsKnowledge has four circuits, in each of which every one of 50 classes
// implies two to four of ten concepts.
func groupsKnowledge() Knowledge {
	rng := rand.New(rand.NewPCG(2, 2))
	k := Knowledge{Classes: numbered("k", 50), Concepts: numbered("c", 40)}
	for circuit := range 4 {
		c := Circuit{Name: fmt.Sprint(circuit)}
		for _, class := range k.Classes {
			for _, concept := range rng.Perm(10)[:2+rng.IntN(3)] {
				c.Rules = append(c.Rules, must(ParseRules(class+" => "+k.Concepts[10*circuit+concept], 1.5))...)
			}
		}
		k.Circuits = append(k.Circuits, c)
	}
	return k
}

type largeCase struct {
	knowledge Knowledge
	reasoning Reasoning
}

func largeCases() map[string]largeCase {
	return map[string]largeCase{
		"matrix/joint":   {matrixKnowledge(), Joint},
		"star/mixture":   {starKnowledge(), Mixture},
		"star/joint":     {starKnowledge(), Joint},
		"groups/mixture": {groupsKnowledge(), Mixture},
	}
}

func narrowBoxes(rows, leaves int) (lower, upper []float64) {
	rng := rand.New(rand.NewPCG(3, 3))
	lower, upper = make([]float64, rows*leaves), make([]float64, rows*leaves)
	for i := range lower {
		centre := 3 * rng.NormFloat64()
		lower[i], upper[i] = sigmoid(centre-0.5), sigmoid(centre+0.5)
	}
	return lower, upper
}

func BenchmarkCompile(b *testing.B) {
	for name, c := range largeCases() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Compile(c.knowledge, c.reasoning))
			}
		})
	}
}

func benchmarkMarginals(b *testing.B, k Knowledge, reasoning Reasoning, rows int) {
	r := must(Compile(k, reasoning))
	leaves, _ := narrowBoxes(rows, len(r.model.names))
	for b.Loop() {
		must(r.Marginals(leaves))
	}
}

func benchmarkBounds(b *testing.B, k Knowledge, reasoning Reasoning, bounding Bounding, rows int) {
	bounder := must(must(Compile(k, reasoning)).Bounder(bounding))
	lower, upper := narrowBoxes(rows, len(bounder.model.names))
	for b.Loop() {
		mustBounds(b, bounder, lower, upper)
	}
}

func BenchmarkMatrixMarginals100000Rows(b *testing.B) {
	benchmarkMarginals(b, matrixKnowledge(), Joint, 100_000)
}

func BenchmarkMatrixBounds10000Rows(b *testing.B) {
	benchmarkBounds(b, matrixKnowledge(), Joint, Exact, 10_000)
}

func BenchmarkMatrixExplain(b *testing.B) {
	r := must(Compile(matrixKnowledge(), Joint))
	row, _ := narrowBoxes(1, 135)
	for b.Loop() {
		must(r.Explain(row, 0))
	}
}

func BenchmarkGroupsMarginals10000Rows(b *testing.B) {
	benchmarkMarginals(b, groupsKnowledge(), Mixture, 10_000)
}

func BenchmarkGroupsBounds10000Rows(b *testing.B) {
	benchmarkBounds(b, groupsKnowledge(), Mixture, Exact, 10_000)
}

func BenchmarkGroupsTheorem1Bounds1000Rows(b *testing.B) {
	benchmarkBounds(b, groupsKnowledge(), Mixture, Theorem1, 1000)
}
