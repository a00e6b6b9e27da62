package method

import (
	"errors"
	"slices"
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
func NewCircuits(exp *experiment.Experiment) *Circuits {
	return &Circuits{
		Knowledge: *exp.Rules(),
		reasoners: map[string]*circuit.Reasoner{},
		intervals: map[[2]string]*circuit.Bounder{},
	}
}

// Circuit is the compiled knowledge.
func (c *Circuits) Circuit(reasoning string) (*circuit.Reasoner, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.reasoners[reasoning] == nil {
		if reasoning != None && len(c.Knowledge.Circuits) == 0 {
			return nil, errors.New("it reasons with rules, and the experiment has no knowledge")
		}
		reasoner, err := circuit.Compile(c.Knowledge, circuit.Reasoning(reasoning))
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

// ConceptsOfClasses maps the leaf of each concept that some class implies, by a
// rule class => concept, to whether each class does.
func (c *Circuits) ConceptsOfClasses() map[int][]bool {
	classes := c.Knowledge.Classes
	implied := map[int][]bool{}
	for _, group := range c.Knowledge.Circuits {
		for _, rule := range group.Rules {
			if len(rule.If) != 1 || len(rule.Then) != 1 || rule.If[0].Negated || rule.Then[0].Negated {
				continue
			}
			class, concept := slices.Index(classes, rule.If[0].Name), slices.Index(c.Knowledge.Concepts, rule.Then[0].Name)
			if class < 0 || concept < 0 {
				continue
			}
			leaf := len(classes) + concept
			if implied[leaf] == nil {
				implied[leaf] = make([]bool, len(classes))
			}
			implied[leaf][class] = true
		}
	}
	return implied
}
