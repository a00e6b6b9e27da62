package certificate

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"colep/circuit"
	"colep/internal/input/experiment"
)

// Circuits compiles an experiment's knowledge on demand, once per kind of
// reasoning. It is safe for concurrent use.
type Circuits struct {
	Knowledge circuit.Knowledge

	mutex     sync.Mutex
	reasoners map[string]*circuit.Reasoner
	intervals map[[2]string]*circuit.Bounder
}

// NewCircuits compiles nothing yet.
func NewCircuits(exp *experiment.Experiment) *Circuits { return CircuitsOf(*exp.Rules()) }

// CircuitsOf is NewCircuits for any knowledge.
func CircuitsOf(knowledge circuit.Knowledge) *Circuits {
	return &Circuits{Knowledge: knowledge, reasoners: map[string]*circuit.Reasoner{}, intervals: map[[2]string]*circuit.Bounder{}}
}

// jointOnly names joint reasoning as if the knowledge had only its circuit i,
// counted from 0. The leaves stay the same.
func jointOnly(i int) string { return Joint + "-only-" + strconv.Itoa(i) }

// part is the knowledge that a reasoning reads, and how it is compiled.
func (c *Circuits) part(reasoning string) (circuit.Knowledge, circuit.Reasoning) {
	knowledge := c.Knowledge
	for i := range knowledge.Circuits {
		if reasoning == jointOnly(i) {
			knowledge.Circuits = knowledge.Circuits[i : i+1]
			return knowledge, circuit.Joint
		}
	}
	return knowledge, circuit.Reasoning(reasoning)
}

// Circuit is the knowledge compiled for None, Mixture, Joint or a jointOnly.
func (c *Circuits) Circuit(reasoning string) (*circuit.Reasoner, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.reasoners[reasoning] == nil {
		if reasoning != None && len(c.Knowledge.Circuits) == 0 {
			return nil, errors.New("it reasons with rules, and the experiment has no knowledge")
		}
		reasoner, err := circuit.Compile(c.part(reasoning))
		if err != nil {
			return nil, err
		}
		c.reasoners[reasoning] = reasoner
	}
	return c.reasoners[reasoning], nil
}

// Intervals is the circuit that runs on leaf intervals.
func (c *Circuits) Intervals(reasoning, bounds string) (*circuit.Bounder, error) {
	reasoner, err := c.Circuit(reasoning)
	if err != nil {
		return nil, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	key := [2]string{reasoning, bounds}
	if c.intervals[key] == nil {
		bounder, err := reasoner.Bounder(circuit.Bounding(bounds))
		if err != nil {
			return nil, err
		}
		c.intervals[key] = bounder
	}
	return c.intervals[key], nil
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
