package tune

import (
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/models/readout"
)

const (
	// maxOperands limits the program, of which gorgonia holds several vectors an operand.
	maxOperands = 50_000
	// batchRows is the most draws differentiated in one step, and batchBudget
	// the most operands over all of them.
	batchRows   = 1024
	batchBudget = 1 << 22
	// likelihoodFloor limits the pull of a draw on which the models are sure and wrong.
	likelihoodFloor = 1e-6
	// leafFloor keeps logarithms and their slopes finite.
	leafFloor = 1e-30
)

type inputKind int

const (
	leafInput inputKind = iota
	complementInput
	settingInput
	labelInput // for a class, 1 in its own rows and −1 in the others
)

type inputKey struct {
	kind  inputKind
	index int
}

// likelihoodGraph is a batch's mean negative log-likelihood, as a gorgonia graph
// that interprets the compiled programs. Every input has a number for each row.
type likelihoodGraph struct {
	settings  *settings
	rows      int
	graph     *gorgonia.ExprGraph
	inputs    map[inputKey]*gorgonia.Node
	variables []inputKey
	gradients []gorgonia.Value // by variable
}

func newLikelihoodGraph(s *settings, reasoning circuit.Reasoning) (*likelihoodGraph, error) {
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
	g := &likelihoodGraph{settings: s, rows: min(batchRows, batchBudget/operands), graph: gorgonia.NewGraph(), inputs: map[inputKey]*gorgonia.Node{}}
	objective := g.objective(programs)

	var variables gorgonia.Nodes
	for _, key := range slices.SortedFunc(maps.Keys(g.inputs), compareKeys) {
		if key.kind != labelInput {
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

func (g *likelihoodGraph) input(kind inputKind, index int) *gorgonia.Node {
	key := inputKey{kind, index}
	if g.inputs[key] == nil {
		g.inputs[key] = gorgonia.NewVector(g.graph, tensor.Float64, gorgonia.WithShape(g.rows), gorgonia.WithName(fmt.Sprint(key)))
	}
	return g.inputs[key]
}

// The graph's operations join vectors of one length, so none can fail.
var must = gorgonia.Must

// objective takes each class as a yes or no, which suits a mixture's scores as
// well as those that sum to 1.
func (g *likelihoodGraph) objective(programs []*circuit.Program) *gorgonia.Node {
	var logs gorgonia.Nodes
	for class, score := range g.mixed(programs) {
		// This is the score in the class's own rows, and its complement in the others.
		likelihood := plus(must(gorgonia.HadamardProd(g.input(labelInput, class), plus(score, -0.5))), 0.5+likelihoodFloor)
		logs = append(logs, must(gorgonia.Log(likelihood)))
	}
	return must(gorgonia.Sum(times(must(gorgonia.ReduceAdd(logs)), -1/float64(g.rows))))
}

// mixed averages the programs' scores by their shares.
func (g *likelihoodGraph) mixed(programs []*circuit.Program) gorgonia.Nodes {
	if len(programs) == 1 {
		return g.scores(programs[0])
	}
	var shares, mixed gorgonia.Nodes
	weighted := make([]gorgonia.Nodes, len(programs[0].Outputs))
	for c, program := range programs {
		shares = append(shares, g.input(settingInput, g.settings.shareOf[c]))
		for class, score := range g.scores(program) {
			weighted[class] = append(weighted[class], must(gorgonia.HadamardProd(shares[c], score)))
		}
	}
	total := must(gorgonia.ReduceAdd(shares))
	for _, terms := range weighted {
		mixed = append(mixed, must(gorgonia.HadamardDiv(must(gorgonia.ReduceAdd(terms)), total)))
	}
	return mixed
}

// scores interprets a program, and gives each class's score.
func (g *likelihoodGraph) scores(program *circuit.Program) gorgonia.Nodes {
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
	for _, output := range program.Outputs {
		scores = append(scores, read(output))
	}
	return scores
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

// differentiate returns the objective's slope in each setting.
func (g *likelihoodGraph) differentiate(p *point, heads readout.Heads, b batch) ([]float64, error) {
	leaves := heads.Forward(b.logits)
	for key, node := range g.inputs {
		if err := gorgonia.Let(node, tensor.New(tensor.WithBacking(g.values(key, p, leaves, b.labels)))); err != nil {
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

	slopes, byLeaf := make([]float64, len(p.values)), make([]float64, len(leaves))
	for i, key := range g.variables {
		for row, slope := range g.gradients[i].Data().([]float64) {
			switch key.kind {
			case settingInput:
				slopes[key.index] += slope
			case leafInput:
				byLeaf[row*heads.Leaves+key.index] += slope
			case complementInput:
				byLeaf[row*heads.Leaves+key.index] -= slope
			}
		}
	}
	byLogit := heads.Backward(b.logits, byLeaf)
	for h, head := range heads.List {
		if head.Activation == device.Probability {
			continue // which has no temperature
		}
		// Raising the temperature T by one step moves each logit z as −z/T would.
		for row := 0; row < len(byLogit); row += heads.Columns {
			for _, column := range head.Columns {
				slopes[g.settings.temperatures[h]] -= byLogit[row+column] * float64(b.logits[row+column]) / float64(head.Temperature)
			}
		}
	}
	return slopes, nil
}

// values are an input's numbers.
func (g *likelihoodGraph) values(key inputKey, p *point, leaves []float64, labels []int) []float64 {
	values, width := make([]float64, g.rows), len(leaves)/g.rows
	for row := range values {
		switch key.kind {
		case settingInput:
			values[row] = p.values[key.index]
		case labelInput:
			if values[row] = -1; labels[row] == key.index {
				values[row] = 1
			}
		case leafInput:
			values[row] = max(leaves[row*width+key.index], leafFloor)
		case complementInput:
			values[row] = max(1-leaves[row*width+key.index], leafFloor)
		}
	}
	return values
}
