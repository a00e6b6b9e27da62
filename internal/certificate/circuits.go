package certificate

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"colep/circuit"
	"colep/internal/input/experiment"
)

// Circuits compiles an experiment's knowledge on demand, once per kind of
// reasoning. It is safe for concurrent use.
type Circuits struct {
	Knowledge circuit.Knowledge
	compiled  sync.Map
}

// NewCircuits compiles nothing yet.
func NewCircuits(exp *experiment.Experiment) *Circuits { return &Circuits{Knowledge: *exp.Rules()} }

// part is the knowledge that a reasoning reads, and how it is compiled.
func (c *Circuits) part(reasoning string) (circuit.Knowledge, circuit.Reasoning) {
	knowledge := c.Knowledge
	for i, alone := range knowledge.Circuits {
		if whole, found := strings.CutSuffix(reasoning, only(i)); found {
			alone.Share = 1
			knowledge.Circuits = []circuit.Circuit{alone}
			return knowledge, circuit.Reasoning(whole)
		}
	}
	return knowledge, circuit.Reasoning(reasoning)
}

// Circuit is the knowledge compiled for a method's Reasoning.
func (c *Circuits) Circuit(reasoning string) (*circuit.Reasoner, error) {
	if reasoning != None && len(c.Knowledge.Circuits) == 0 {
		return nil, errors.New("it reasons with rules, and the experiment has no knowledge")
	}
	return once(&c.compiled, reasoning, func() (*circuit.Reasoner, error) { return circuit.Compile(c.part(reasoning)) })
}

// Intervals is the circuit that runs on leaf intervals.
func (c *Circuits) Intervals(reasoning, bounds string) (*circuit.Bounder, error) {
	reasoner, err := c.Circuit(reasoning)
	if err != nil {
		return nil, err
	}
	return once(&c.compiled, [2]string{reasoning, bounds}, func() (*circuit.Bounder, error) { return reasoner.Bounder(circuit.Bounding(bounds)) })
}

// ConceptsOfClasses maps the leaf of each concept that some class implies to
// whether each class does.
func (c *Circuits) ConceptsOfClasses() map[int][]bool { return conceptsOfClasses(c.Knowledge) }

func conceptsOfClasses(knowledge circuit.Knowledge) map[int][]bool {
	implied := map[int][]bool{}
	for class, leaves := range knowledge.Implied() {
		for _, leaf := range leaves {
			if implied[leaf] == nil {
				implied[leaf] = make([]bool, len(knowledge.Classes))
			}
			implied[leaf][class] = true
		}
	}
	return implied
}

// ChainsChangeConcepts reports whether ConceptsOfClasses owes anything to a chain of rules.
func (c *Circuits) ChainsChangeConcepts() bool {
	direct := c.Knowledge
	direct.IgnoreChains = true
	return !maps.EqualFunc(conceptsOfClasses(direct), c.ConceptsOfClasses(), slices.Equal)
}

// ChainsChangeScores reports whether a chain of rules spares the reasoning some
// closed-world rule. If not, it compiles as it would with chains ignored.
func (c *Circuits) ChainsChangeScores(reasoning string) bool {
	knowledge, kind := c.part(reasoning)
	if kind != circuit.Joint || !knowledge.ClosedWorld {
		return false
	}
	chained := conceptsOfClasses(knowledge)
	knowledge.IgnoreChains = true
	for leaf, direct := range conceptsOfClasses(knowledge) {
		if !slices.Equal(direct, chained[leaf]) {
			return true
		}
	}
	return false
}
