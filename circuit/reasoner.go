package circuit

import (
	"fmt"
	"sync"
)

// Reasoning is a way to combine rules with the leaves' probabilities.
type Reasoning string

const (
	// None leaves the classes' probabilities as they are.
	None Reasoning = "none"
	// Mixture is the COLEP paper's: every leaf is an independent yes or no, each
	// circuit corrects them by itself, and the results are averaged by share.
	Mixture Reasoning = "mixture"
	// Joint puts all rules in one circuit in which exactly one class is true.
	Joint Reasoning = "joint"
)

// Reasoner is compiled knowledge. It never changes, and is safe for concurrent use.
type Reasoner struct {
	model   *model
	program *Program
	// tape keeps every intermediate result, for gradients; weightTape also
	// takes each rule's weight as an input.
	tape, weightTape func() (*Program, error)
}

// Compile prepares the knowledge for reasoning. It keeps no reference to it.
// Rules that tie more than MaxWidth leaves together are refused, naming those.
func Compile(knowledge Knowledge, reasoning Reasoning) (*Reasoner, error) {
	m, err := newModel(&knowledge, reasoning)
	if err != nil {
		return nil, err
	}
	program, err := m.compile(nil, 0)
	if err != nil {
		return nil, err
	}
	return &Reasoner{
		model:   m,
		program: program.reuseRegisters(),
		tape:    sync.OnceValues(func() (*Program, error) { return m.compile(nil, 0) }),
		weightTape: sync.OnceValues(func() (*Program, error) {
			return m.compile(upTo(len(m.statements)), len(m.statements))
		}),
	}, nil
}

// compile builds a program in which no register is written twice.
func (m *model) compile(parameters []int, openWeights int) (*Program, error) {
	g := newGraph(len(m.names), openWeights)
	outputs, err := m.corrected(g, parameters)
	if err != nil {
		return nil, err
	}
	return g.emit(outputs, upTo(len(m.names))), nil
}

func (m *model) corrected(g *graph, parameters []int) ([]value, error) {
	if m.reasoning != Joint {
		return m.mixture(g, parameters)
	}
	groups, err := m.conceptGroups(parameters)
	if err != nil {
		return nil, err
	}
	return m.joint(g, groups)
}

// Program returns a copy of the code that Marginals runs, for other interpreters.
func (r *Reasoner) Program() *Program { return r.program.clone() }

// Marginals maps the leaves' probabilities, as [row][leaf], to the classes'
// corrected probabilities, as [row][class]. A row's result does not depend on
// the other rows. Under Joint, classes that are all 0 count as equally likely.
func (r *Reasoner) Marginals(leaves []float64) ([]float64, error) {
	rows, err := r.model.countRows(leaves)
	if err != nil {
		return nil, err
	}
	classes := r.model.classes
	corrected := make([]float64, rows*classes)
	m := newMachine(r.program, r.model.exclusive(), rows)
	for first := range m.blocks(rows) {
		m.loadAll(leaves, first)
		m.run()
		for class := range classes {
			for row, p := range m.output(class) {
				corrected[(first+row)*classes+class] = min(p, 1)
			}
		}
	}
	return corrected, nil
}

// exclusive is the number of classes if exactly one of them holds, and else 0.
func (m *model) exclusive() int { return m.classes * bit(m.reasoning == Joint) }

// countRows checks a batch of leaves.
func (m *model) countRows(leaves []float64) (int, error) {
	width := len(m.names)
	if len(leaves)%width != 0 {
		return 0, fmt.Errorf("%d numbers do not make whole rows of %d leaves", len(leaves), width)
	}
	for i, p := range leaves {
		if !(p >= 0 && p <= 1) {
			return 0, fmt.Errorf("row %d: %q is %v, which is not a probability", i/width, m.names[i%width], p)
		}
	}
	return len(leaves) / width, nil
}
