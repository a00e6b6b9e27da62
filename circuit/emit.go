package circuit

import (
	"maps"
	"slices"
)

// emit writes the program that computes the outputs, giving each instruction a
// register of its own. The program's leaves are the given ones, in that order;
// open weights follow the complements.
func (g *graph) emit(outputs []value, leaves []int) *Program {
	register := make(map[int32]int32)
	for i, leaf := range leaves {
		register[int32(leaf)], register[int32(g.leaves+leaf)] = int32(i), int32(len(leaves)+i)
	}
	for input := 2 * g.leaves; input < g.inputs; input++ {
		register[int32(input)] = int32(len(register))
	}
	program := &Program{Leaves: len(leaves), Registers: len(register)}

	roots := make([]int32, len(outputs))
	for i, output := range outputs {
		roots[i] = g.register(output)
	}
	readers := g.countReaders(roots)
	for _, node := range slices.Sorted(maps.Keys(readers)) {
		if g.inlined(node, readers) {
			continue
		}
		instruction := g.expand(node, readers)
		for i, term := range instruction.Terms {
			instruction.Terms[i].Register = register[term.Register]
		}
		instruction.Out = int32(program.Registers)
		register[node] = instruction.Out
		program.Registers++
		program.Instructions = append(program.Instructions, instruction)
	}
	for _, root := range roots {
		program.Outputs = append(program.Outputs, register[root])
	}
	return program
}

// countReaders finds the operations that the roots depend on. A count of 1
// means that a node has one reader, and that this reader is Linear.
func (g *graph) countReaders(roots []int32) map[int32]int {
	readers := make(map[int32]int)
	var pending []int32
	read := func(node int32, count int) {
		if int(node) < g.inputs {
			return
		}
		if readers[node] == 0 {
			pending = append(pending, node)
		}
		readers[node] += count
	}
	for _, root := range roots {
		read(root, 2)
	}
	for len(pending) > 0 {
		node := g.nodes[pending[len(pending)-1]]
		pending = pending[:len(pending)-1]
		for _, term := range node.Terms {
			if node.Op == Linear {
				read(term.Register, 1)
			} else {
				read(term.Register, 2)
			}
		}
	}
	return readers
}

// inlined reports whether a node is a sum that only one other sum reads.
func (g *graph) inlined(node int32, readers map[int32]int) bool {
	return readers[node] == 1 && g.nodes[node].Op == Linear
}

// expand copies a node, writing out the sums inlined in it.
func (g *graph) expand(node int32, readers map[int32]int) Instruction {
	expanded := Instruction{Op: g.nodes[node].Op}
	var visit func(node int32, factor float64)
	visit = func(node int32, factor float64) {
		expanded.Bias += factor * g.nodes[node].Bias
		for _, term := range g.nodes[node].Terms {
			if g.inlined(term.Register, readers) {
				visit(term.Register, factor*term.Coefficient)
			} else {
				expanded.Terms = append(expanded.Terms, Term{term.Register, factor * term.Coefficient})
			}
		}
	}
	visit(node, 1)
	return expanded
}

// reuseRegisters renumbers a program fresh from emit, in place, so that a
// register serves again after its last reader.
func (p *Program) reuseRegisters() *Program {
	inputs := p.Registers - len(p.Instructions)
	lastRead := make([]int, p.Registers)
	for at, instruction := range p.Instructions {
		for _, term := range instruction.Terms {
			lastRead[term.Register] = at
		}
	}
	for _, output := range p.Outputs {
		lastRead[output] = len(p.Instructions)
	}
	renamed := make([]int32, p.Registers)
	for input := range inputs {
		renamed[input], lastRead[input] = int32(input), len(p.Instructions)
	}

	p.Registers = inputs
	var free []int32
	for at := range p.Instructions {
		instruction := &p.Instructions[at]
		if len(free) == 0 {
			free = append(free, int32(p.Registers))
			p.Registers++
		}
		renamed[instruction.Out], free = free[len(free)-1], free[:len(free)-1]
		instruction.Out = renamed[instruction.Out]
		for i, term := range instruction.Terms {
			instruction.Terms[i].Register = renamed[term.Register]
			if lastRead[term.Register] == at {
				free = append(free, renamed[term.Register])
				lastRead[term.Register] = -1
			}
		}
	}
	for i, output := range p.Outputs {
		p.Outputs[i] = renamed[output]
	}
	return p
}

func (p *Program) clone() *Program {
	clone := &Program{p.Leaves, p.Registers, slices.Clone(p.Instructions), slices.Clone(p.Outputs)}
	for i, instruction := range clone.Instructions {
		clone.Instructions[i].Terms = slices.Clone(instruction.Terms)
	}
	return clone
}

// size counts the operands that one row loads and reads.
func (p *Program) size() int {
	size := 2 * p.Leaves
	for _, instruction := range p.Instructions {
		size += len(instruction.Terms)
	}
	return size
}
