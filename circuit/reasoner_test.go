package circuit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestMarginalsEqualEnumeration(t *testing.T) {
	for _, leaves := range []int{3, 6, 10} {
		forRandomKnowledge(t, 150, leaves, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
			r, e := must(Compile(k, reasoning)), enumerate(k, reasoning)
			for range 4 {
				row := randomLeaves(rng, leaves)
				expectClose(t, fmt.Sprint(row), must(r.Marginals(row)), e.marginals(row), 1e-11, 1e-290)
			}
		})
	}
}

func TestOneRuleMatchesThePaper(t *testing.T) {
	k := oneCircuit([]string{"stop", "yield"}, []string{"octagon"}, 1.5, "stop => octagon")
	got := must(must(Compile(k, Mixture)).Marginals([]float64{0.9, 0.3, 0}))
	expectClose(t, "stop", got[:1], []float64{0.9 / (0.1*math.Exp(1.5) + 0.9)}, 1e-14, 0)
	expectClose(t, "a class without rules", got[1:], []float64{0.3}, 0, 0)
	expectClose(t, "none", must(must(Compile(k, None)).Marginals([]float64{0.9, 0.3, 0})), []float64{0.9, 0.3}, 0, 0)
}

// runFloat32 interprets a program as the kernels do, and checks its contract.
func runFloat32(t *testing.T, p *Program, leaves []float64) (outputs []float64) {
	registers := slices.Repeat([]float32{float32(math.NaN())}, p.Registers)
	for leaf, x := range leaves {
		registers[leaf], registers[p.Leaves+leaf] = float32(x), float32(1-x)
	}
	for _, in := range p.Instructions {
		result, top := float32(in.Bias), float32(math.Inf(-1))
		for _, term := range in.Terms {
			top = max(top, registers[term.Register]+float32(term.Coefficient))
			if term.Register == in.Out || int(in.Out) < 2*p.Leaves {
				t.Fatalf("%+v overwrites an operand or a leaf", in)
			}
		}
		switch first := float64(registers[in.Terms[0].Register]); in.Op {
		case Linear:
			for _, term := range in.Terms {
				result += float32(term.Coefficient) * registers[term.Register]
			}
		case LogSumExp:
			for _, term := range in.Terms {
				result += float32(math.Exp(float64(registers[term.Register] + float32(term.Coefficient) - top)))
			}
			result = top + float32(math.Log(float64(result)))
		case Log:
			result = float32(math.Log(max(first, 1e-37)))
		case Exp:
			result = float32(math.Exp(first))
		}
		if registers[in.Out] = result; !(math.Abs(float64(result)) <= math.MaxFloat32) {
			t.Fatalf("%+v gives %v", in, result)
		}
	}
	for _, output := range p.Outputs {
		outputs = append(outputs, float64(registers[output]))
	}
	return outputs
}

func TestProgramHoldsUpInFloat32(t *testing.T) {
	forRandomKnowledge(t, 200, 8, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		r := must(Compile(k, reasoning))
		for range 5 {
			row := randomLeaves(rng, 8)
			got := runFloat32(t, r.Program(), row)
			// Heavy rules can outweigh the floor that stands in for 0.
			if r.model.totalWeight() <= 50 || !slices.Contains(row, 0) && !slices.Contains(row, 1) {
				expectClose(t, fmt.Sprint(row), got, must(r.Marginals(row)), 1e-4, 1e-6)
			}
		}
	})
	for name, c := range largeCases() {
		r := must(Compile(c.knowledge, c.reasoning))
		row, _ := narrowBoxes(1, len(r.model.names))
		expectClose(t, name, runFloat32(t, r.Program(), row), must(r.Marginals(row)), 1e-4, 1e-6)
	}
}

func TestRowsDoNotDependOnTheirBatch(t *testing.T) {
	const rows, width = 131, 6
	forRandomKnowledge(t, 10, width, func(t *testing.T, rng *rand.Rand, _ family, k Knowledge, reasoning Reasoning) {
		r := must(Compile(k, reasoning))
		b := must(r.Bounder(Exact))
		lower, upper := randomBox(rng, rows*width)
		slopes := randomLeaves(rng, rows*len(k.Classes))
		all := func(first, last int) [4][]float64 {
			low, high, _ := b.Bounds(lower[first*width:last*width], upper[first*width:last*width])
			return [4][]float64{low, high, must(r.Marginals(lower[first*width : last*width])),
				must(r.Gradient(lower[first*width:last*width], slopes[first*len(k.Classes):last*len(k.Classes)]))}
		}
		var alone [rows][4][]float64
		var group sync.WaitGroup
		for row := range rows {
			group.Go(func() { alone[row] = all(row, row+1) })
		}
		group.Wait()
		for kind, together := range all(0, rows) {
			var joined []float64
			for row := range rows {
				joined = append(joined, alone[row][kind]...)
			}
			expectClose(t, fmt.Sprint("result ", kind), joined, together, 0, 0)
			if len(together) == 0 || len(all(0, 0)[kind]) != 0 {
				t.Errorf("result %d has the wrong length", kind)
			}
		}
	})
}

func TestEveryRuleWeightAndShareMatters(t *testing.T) {
	build := func() Knowledge {
		k := Knowledge{Classes: numbered("k", 3), Concepts: numbered("c", 3), ClosedWorld: true}
		for _, line := range []string{"k0, k1 => c0", "k1, k2 => c1", "k0 => c2"} {
			k.Circuits = append(k.Circuits, Circuit{line, 1, 1, must(ParseRules(line, 1))})
		}
		return k
	}
	row := []float64{0.5, 0.3, 0.2, 0.4, 0.6, 0.7}
	for _, reasoning := range []Reasoning{Mixture, Joint} {
		k := build()
		var settings []*float64
		for c := range k.Circuits {
			settings = append(settings, map[Reasoning]*float64{Mixture: &k.Circuits[c].Share, Joint: &k.Circuits[c].Weight}[reasoning])
			for i := range k.Circuits[c].Rules {
				settings = append(settings, &k.Circuits[c].Rules[i].Weight)
			}
		}
		for i, setting := range settings {
			before := must(must(Compile(k, reasoning)).Marginals(row))
			*setting = 1.5
			after := must(must(Compile(k, reasoning)).Marginals(row))
			if !(math.Abs(before[0]-after[0])+math.Abs(before[1]-after[1])+math.Abs(before[2]-after[2]) > 1e-3) {
				t.Errorf("%s: setting %d changes %v to %v", reasoning, i, before, after)
			}
		}
	}
}

func TestReasonerSharesNoMemory(t *testing.T) {
	k := oneCircuit([]string{"a", "b"}, []string{"c"}, 2, "a => c")
	r, row := must(Compile(k, Mixture)), []float64{0.5, 0.5, 0.1}
	want, program := must(r.Marginals(row)), r.Program()
	k.Circuits[0].Rules[0].If[0].Name, k.Classes[0] = "b", "z"
	r.Program().Instructions[0].Terms[0].Coefficient = 7
	low, _ := mustBounds(t, must(r.Bounder(Exact)), row, row)
	expectClose(t, "bounds", low, want, 1e-11, 0)
	if !reflect.DeepEqual(program, r.Program()) {
		t.Error("the program changed")
	}
}

func TestCompilationIsRepeatableAndCompact(t *testing.T) {
	limits := map[string][2]int{ // operands, registers
		"matrix/joint": {3000, 450}, "star/mixture": {20_000, 3100}, "star/joint": {10_000, 3100}, "groups/mixture": {150_000, 4000},
	}
	for name, c := range largeCases() {
		program := must(Compile(c.knowledge, c.reasoning)).Program()
		if !reflect.DeepEqual(program, must(Compile(c.knowledge, c.reasoning)).Program()) {
			t.Errorf("%s compiles to two programs", name)
		}
		if program.size() > limits[name][0] || program.Registers > limits[name][1] {
			t.Errorf("%s has %d operands and %d registers", name, program.size(), program.Registers)
		}
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestCompileRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*Knowledge){
		"no classes":                  func(k *Knowledge) { k.Classes = nil },
		`"a" names two`:               func(k *Knowledge) { k.Concepts = []string{"c", "a"} },
		`"c" is neither`:              func(k *Knowledge) { k.Concepts = nil },
		"the weight is NaN":           func(k *Knowledge) { k.Circuits[0].Rules[0].Weight = math.NaN() },
		"the weight is 51":            func(k *Knowledge) { k.Circuits[0].Weight = 51 },
		"the share is -1":             func(k *Knowledge) { k.Circuits[0].Share = -1 },
		"needs a premise":             func(k *Knowledge) { k.Circuits[0].Rules[0].If = nil },
		`names "a" twice`:             func(k *Knowledge) { k.Circuits[0].Rules[0].Then[0].Name = "a" },
		"closed world brings":         func(k *Knowledge) { *k = ownConcepts(1001) },
		"tie 17 classes and concepts": func(k *Knowledge) { *k = clique(17) },
		"c0, c1, c2":                  func(k *Knowledge) { *k = clique(60) },
		"tables of more than ":        func(k *Knowledge) { *k = band(400, 14) },
	} {
		k := oneCircuit([]string{"a", "b"}, []string{"c"}, 2, "a => c")
		spoil(&k)
		_, err := Compile(k, Joint)
		expectError(t, err, want)
	}
	_, err := Compile(matrixKnowledge(), Mixture)
	expectError(t, err, `circuit "only": the rules are too entangled`)
	_, err = Compile(matrixKnowledge(), "Joint")
	expectError(t, err, "unknown reasoning")
}

func ownConcepts(classes int) Knowledge {
	var lines []string
	for i := range classes {
		lines = append(lines, fmt.Sprintf("k%d => c%d", i, i))
	}
	k := oneCircuit(numbered("k", classes), numbered("c", classes), 1, lines...)
	k.ClosedWorld = true
	return k
}

// band links each concept with the next few.
func band(concepts, reach int) Knowledge {
	lines := []string{"k0 => c0"}
	for i := range concepts {
		for j := i + 1; j < min(concepts, i+1+reach); j++ {
			lines = append(lines, fmt.Sprintf("c%d => c%d", i, j))
		}
	}
	return oneCircuit(numbered("k", 2), numbered("c", concepts), 1, lines...)
}

func clique(concepts int) Knowledge { return band(concepts, concepts) }

func TestBadLeavesAreRefused(t *testing.T) {
	r := must(Compile(oneCircuit([]string{"a"}, []string{"c"}, 2, "a => c"), Mixture))
	b := must(r.Bounder(Exact))
	for want, leaves := range map[string][]float64{
		`row 1: "c" is NaN`: {0, 0, 0, math.NaN()}, `"a" is 1.5`: {1.5, 0}, `"c" is -0.1`: {0, -0.1}, "whole rows": {0, 0, 0},
	} {
		_, err := r.Marginals(leaves)
		expectError(t, err, want)
		_, _, err = b.Bounds(make([]float64, len(leaves)), leaves)
		expectError(t, err, want)
		_, err = r.Gradient(leaves, make([]float64, len(leaves)/2))
		expectError(t, err, want)
		_, err = r.Explain(leaves, 0)
		expectError(t, err, want)
	}
	_, _, err := b.Bounds([]float64{0, 0.6}, []float64{1, 0.5})
	expectError(t, err, "above its upper end")
	_, _, err = b.Bounds([]float64{0, 0}, nil)
	expectError(t, err, "2 lower ends and 0 upper")
	_, err = r.Gradient([]float64{0, 0}, nil)
	expectError(t, err, "0 slopes")
	_, err = r.Explain([]float64{0, 0}, 1)
	expectError(t, err, "class 1")
}
