package circuit

import "fmt"

// Tunable compiles the knowledge with its weights as inputs, for fitting them.
//
// input numbers the weights, from 0 up to inputs−1; weights may share a number.
// It is asked for each rule in force, by the places of its circuit and of the
// rule in that circuit. A rule of −1 stands for the circuit's own Weight, which
// its closed-world rules take.
//
// On entry register 2·Leaves+i holds weight i. No register is written twice.
func Tunable(knowledge Knowledge, reasoning Reasoning, inputs int, input func(circuit, rule int) int) (*Program, error) {
	m, err := newModel(&knowledge, reasoning)
	if err != nil {
		return nil, err
	}
	parameters := make([]int, len(m.statements))
	for i, s := range m.statements {
		parameters[i] = input(s.circuit, s.index)
		if parameters[i] < 0 || parameters[i] >= inputs {
			return nil, fmt.Errorf("rule %q was given input %d of %d", s.Rule, parameters[i], inputs)
		}
	}
	return m.compile(parameters, max(inputs, 0))
}
