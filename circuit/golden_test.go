package circuit

import (
	"encoding/json"
	"os"
	"testing"
)

type goldenResult struct {
	AtLower    []float64 `json:"at_lower"`
	ExactLower []float64 `json:"exact_lower"`
	ExactUpper []float64 `json:"exact_upper"`
}

// goldenCase holds values found by brute force, by a separate implementation.
type goldenCase struct {
	Kind            string
	Classes, Leaves []string
	Knowledge       struct {
		Circuits []struct {
			Name   string
			Weight float64
			Rules  []struct {
				Rule   string
				Weight float64
			}
		}
	}
	Lower, Upper   []float64
	Mixture, Joint goldenResult
	Theorem1       *struct{ Lower, Upper []float64 }
}

func (g goldenCase) knowledge() Knowledge {
	// That implementation follows no chains. Those are checked against enumeration.
	k := Knowledge{Classes: g.Classes, Concepts: g.Leaves[len(g.Classes):], ClosedWorld: true, IgnoreChains: true}
	for _, source := range g.Knowledge.Circuits {
		c := Circuit{Name: source.Name, Weight: source.Weight}
		for _, rule := range source.Rules {
			c.Rules = append(c.Rules, must(ParseRules(rule.Rule, rule.Weight))...)
		}
		k.Circuits = append(k.Circuits, c)
	}
	return k
}

func TestGoldenCircuits(t *testing.T) {
	var cases []goldenCase
	if err := json.Unmarshal(must(os.ReadFile("testdata/circuits.json")), &cases); err != nil || len(cases) != 12 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Kind, func(t *testing.T) {
			for reasoning, want := range map[Reasoning]goldenResult{Mixture: c.Mixture, Joint: c.Joint} {
				r := must(Compile(c.knowledge(), reasoning))
				expectClose(t, string(reasoning), must(r.Marginals(c.Lower)), want.AtLower, 0, 1e-12)
				low, high := mustBounds(t, must(r.Bounder(Exact)), c.Lower, c.Upper)
				expectWithin(t, string(reasoning)+" least", want.ExactLower, low, high)
				expectWithin(t, string(reasoning)+" most", want.ExactUpper, low, high)
				expectClose(t, string(reasoning)+" lower", low, want.ExactLower, 0, 1e-11)
				expectClose(t, string(reasoning)+" upper", high, want.ExactUpper, 0, 1e-11)
			}
			b, err := must(Compile(c.knowledge(), Mixture)).Bounder(Theorem1)
			if (err == nil) != (c.Theorem1 != nil) {
				t.Fatalf("theorem1: %v", err)
			}
			if err == nil {
				low, high := mustBounds(t, b, c.Lower, c.Upper)
				expectClose(t, "theorem1 lower", low, c.Theorem1.Lower, 0, 1e-11)
				expectClose(t, "theorem1 upper", high, c.Theorem1.Upper, 0, 1e-11)
			}
		})
	}
}
