package tune

import (
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"colep/circuit"
)

const (
	// maxOperands limits the program, of which gorgonia holds several vectors an operand.
	maxOperands = 50_000
	// probeRows is the most scores differentiated in one step, and probeBudget
	// the most operands over all of them.
	probeRows   = 1024
	probeBudget = 1 << 22
	// leafFloor keeps logarithms and their slopes finite.
	leafFloor = 1e-30
)

type inputKind int

const (
	leafInput inputKind = iota
	complementInput
	settingInput
	selectorInput // a class's slope in the rows that probe it, and 0 elsewhere
)

type inputKey struct {
	kind  inputKind
	index int
}

// scoreGraph is Σ slope·score over a batch of probes, as a gorgonia graph that
// interprets the compiled programs. Every input has a number for each probe.
type scoreGraph struct {
	settings  *settings
	rows      int
	graph     *gorgonia.ExprGraph
	inputs    map[inputKey]*gorgonia.Node
	variables []inputKey
	gradients []gorgonia.Value // by variable
}

func newScoreGraph(s *settings, reasoning circuit.Reasoning) (*scoreGraph, error) {
	programs, err := s.programs(reasoning)
	if err != nil {
		return nil, err
	}
	operands := 1
	for _, program := range programs {
		for _, instruction := range program.Instructions {
			operands += len(instruction.Terms)
		}
	}
	if operands > maxOperands {
		return nil, fmt.Errorf("these rules compile to %d operands under %s reasoning, and tuning takes at most %d; "+
			"joint reasoning and tied weights need fewer", operands, reasoning, maxOperands)
	}
	g := &scoreGraph{settings: s, rows: min(probeRows, probeBudget/operands), graph: gorgonia.NewGraph(), inputs: map[inputKey]*gorgonia.Node{}}
	objective := g.objective(programs)

	var variables gorgonia.Nodes
	for _, key := range slices.SortedFunc(maps.Keys(g.inputs), compareKeys) {
		if key.kind != selectorInput {
			g.variables, variables = append(g.variables, key), append(variables, g.inputs[key])
		}
	}
	gradients, err := gorgonia.Grad(objective, variables...)
	if err != nil {
		return nil, fmt.Errorf("differentiating the circuit: %w", err)
	}
	g.gradients = make([]gorgonia.Value, len(gradients))
	for i, gradient := range gradients {
		gorgonia.Read(gradient, &g.gradients[i])
	}
	return g, nil
}

func compareKeys(a, b inputKey) int {
	return slices.Compare([]int{int(a.kind), a.index}, []int{int(b.kind), b.index})
}

// programs compiles one program for each circuit of a mixture, so that the
// shares stay open, and one in all otherwise.
func (s *settings) programs(reasoning circuit.Reasoning) ([]*circuit.Program, error) {
	if reasoning != circuit.Mixture || len(s.knowledge.Circuits) == 0 {
		program, err := circuit.Tunable(s.knowledge, reasoning, s.weights, func(c, rule int) int { return s.weightOf[c][1+rule] })
		return []*circuit.Program{program}, err
	}
	var programs []*circuit.Program
	for c := range s.knowledge.Circuits {
		alone := s.knowledge
		alone.Circuits = alone.Circuits[c : c+1]
		program, err := circuit.Tunable(alone, reasoning, s.weights, func(_, rule int) int { return s.weightOf[c][1+rule] })
		if err != nil {
			return nil, err
		}
		programs = append(programs, program)
	}
	return programs, nil
}

func (g *scoreGraph) input(kind inputKind, index int) *gorgonia.Node {
	key := inputKey{kind, index}
	if g.inputs[key] == nil {
		g.inputs[key] = gorgonia.NewVector(g.graph, tensor.Float64, gorgonia.WithShape(g.rows), gorgonia.WithName(fmt.Sprint(key)))
	}
	return g.inputs[key]
}

// The graph's operations join vectors of one length, so none can fail.
var must = gorgonia.Must

func (g *scoreGraph) objective(programs []*circuit.Program) *gorgonia.Node {
	if len(programs) == 1 {
		return must(gorgonia.Sum(g.selected(programs[0])))
	}
	var weighted, shares gorgonia.Nodes
	for c, program := range programs {
		shares = append(shares, g.input(settingInput, g.settings.shareOf[c]))
		weighted = append(weighted, must(gorgonia.HadamardProd(shares[c], g.selected(program))))
	}
	return must(gorgonia.Sum(must(gorgonia.HadamardDiv(must(gorgonia.ReduceAdd(weighted)), must(gorgonia.ReduceAdd(shares))))))
}

// selected interprets a program, and gives each row's slope times its class's score.
func (g *scoreGraph) selected(program *circuit.Program) *gorgonia.Node {
	registers := make([]*gorgonia.Node, program.Registers)
	read := func(register int32) *gorgonia.Node {
		switch r := int(register); {
		case registers[r] != nil:
			return registers[r]
		case r < program.Leaves:
			return g.input(leafInput, r)
		case r < 2*program.Leaves:
			return g.input(complementInput, r-program.Leaves)
		default:
			return g.input(settingInput, r-2*program.Leaves)
		}
	}
	for _, instruction := range program.Instructions {
		registers[instruction.Out] = interpret(instruction, read)
	}
	var scores gorgonia.Nodes
	for class, output := range program.Outputs {
		scores = append(scores, must(gorgonia.HadamardProd(g.input(selectorInput, class), read(output))))
	}
	return must(gorgonia.ReduceAdd(scores))
}

func interpret(instruction circuit.Instruction, read func(int32) *gorgonia.Node) *gorgonia.Node {
	var result *gorgonia.Node
	for _, term := range instruction.Terms {
		x := read(term.Register)
		switch {
		case instruction.Op == circuit.Log:
			result = must(gorgonia.Log(plus(x, leafFloor*leafFloor)))
		case instruction.Op == circuit.Exp:
			result = must(gorgonia.Exp(x))
		case instruction.Op == circuit.LogSumExp && result == nil:
			result = plus(x, term.Coefficient)
		case instruction.Op == circuit.LogSumExp: // ln(eᵃ + eᵇ) = a + softplus(b − a)
			result = must(gorgonia.Add(result, must(gorgonia.Softplus(must(gorgonia.Sub(plus(x, term.Coefficient), result))))))
		case result == nil:
			result = plus(times(x, term.Coefficient), instruction.Bias)
		default:
			result = must(gorgonia.Add(result, times(x, term.Coefficient)))
		}
	}
	return result
}

func plus(x *gorgonia.Node, constant float64) *gorgonia.Node {
	if constant == 0 {
		return x
	}
	return must(gorgonia.Add(x, gorgonia.NewConstant(constant)))
}

func times(x *gorgonia.Node, constant float64) *gorgonia.Node {
	if constant == 1 {
		return x
	}
	return must(gorgonia.HadamardProd(x, gorgonia.NewConstant(constant)))
}

// differentiate returns the slope of Σ slope·score in each setting.
func (g *scoreGraph) differentiate(p *point, probes []probe) ([]float64, error) {
	for key, node := range g.inputs {
		if err := gorgonia.Let(node, tensor.New(tensor.WithBacking(g.column(key, p, probes)))); err != nil {
			return nil, err
		}
	}
	// The gradients are nodes of the graph, so a forward run yields them. A tape
	// machine takes quadratic time to set up, and this kind runs correctly only once.
	machine := gorgonia.NewLispMachine(g.graph, gorgonia.ExecuteFwdOnly())
	defer machine.Close()
	if err := machine.RunAll(); err != nil {
		return nil, fmt.Errorf("differentiating the circuit: %w", err)
	}

	temperatureOf := make([]int, p.leaves())
	for h, head := range p.heads {
		for _, leaf := range head.Leaves {
			if leaf >= 0 {
				temperatureOf[leaf] = g.settings.temperatures[h]
			}
		}
	}
	slopes := make([]float64, len(p.values))
	for i, key := range g.variables {
		gradient := g.gradients[i].Data().([]float64)
		if key.kind == settingInput {
			slopes[key.index] += floats.Sum(gradient)
			continue
		}
		sign := 1.0
		if key.kind == complementInput {
			sign = -1
		}
		for row, probe := range probes {
			slopes[temperatureOf[key.index]] += sign * gradient[row] * probe.tangents[key.index]
		}
	}
	return slopes, nil
}

// column is an input's numbers. Rows without a probe select nothing.
func (g *scoreGraph) column(key inputKey, p *point, probes []probe) []float64 {
	column := make([]float64, g.rows)
	switch key.kind {
	case settingInput:
		floats.AddConst(p.values[key.index], column)
	case selectorInput:
		for row, probe := range probes {
			if probe.class == key.index {
				column[row] = probe.slope
			}
		}
	default:
		floats.AddConst(0.5, column)
		for row, probe := range probes {
			value := probe.leaves[key.index]
			if key.kind == complementInput {
				value = 1 - value
			}
			column[row] = max(value, leafFloor)
		}
	}
	return column
}
