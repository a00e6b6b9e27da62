package circuit

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// graph is a computation being built, in which equal operations are made once.
// Its first nodes are the inputs: the leaves, their complements, then any
// weights left open. A Term's Register is a node's number.
type graph struct {
	leaves, inputs int
	nodes          []Instruction
	known          map[string]int32
	cells          int // table cells spent so far, against maxCells
}

// value is a node plus a constant.
type value struct {
	node int32
	bias float64
}

const noNode = -1

func constant(x float64) value { return value{noNode, x} }

func newGraph(leaves, openWeights int) *graph {
	inputs := 2*leaves + openWeights
	return &graph{leaves: leaves, inputs: inputs, nodes: make([]Instruction, inputs), known: map[string]int32{}}
}

// probability is the chance, before reasoning, that the leaf is in the state.
func (g *graph) probability(leaf, state int) value {
	return value{node: int32(leaf + (1-state)*g.leaves)}
}

// penalty is the logarithm of the factor that breaking the clause costs.
func (g *graph) penalty(c clause) value {
	if c.parameter == fixedWeight {
		return constant(-c.weight)
	}
	return g.scale(value{node: int32(2*g.leaves + c.parameter)}, -1)
}

func (g *graph) add(op Op, bias float64, terms ...Term) value {
	key := binary.LittleEndian.AppendUint64([]byte{byte(op)}, math.Float64bits(bias))
	for _, term := range terms {
		key = binary.LittleEndian.AppendUint32(key, uint32(term.Register))
		key = binary.LittleEndian.AppendUint64(key, math.Float64bits(term.Coefficient))
	}
	node, ok := g.known[string(key)]
	if !ok {
		node = int32(len(g.nodes))
		g.nodes = append(g.nodes, Instruction{Op: op, Bias: bias, Terms: terms})
		g.known[string(key)] = node
	}
	return value{node: node}
}

// linear is bias + Σ terms. It takes over the slice.
func (g *graph) linear(bias float64, terms []Term) value {
	terms = mergeTerms(terms)
	switch {
	case len(terms) == 0:
		return constant(bias)
	case len(terms) == 1 && terms[0].Coefficient == 1:
		return value{terms[0].Register, bias}
	}
	return value{g.add(Linear, 0, terms...).node, bias}
}

// mergeTerms adds up, in place, the coefficients of each register.
func mergeTerms(terms []Term) []Term {
	slices.SortStableFunc(terms, func(a, b Term) int { return cmp.Compare(a.Register, b.Register) })
	merged := terms[:0]
	for _, term := range terms {
		if last := len(merged) - 1; last >= 0 && merged[last].Register == term.Register {
			merged[last].Coefficient += term.Coefficient
		} else {
			merged = append(merged, term)
		}
	}
	return slices.DeleteFunc(merged, func(t Term) bool { return t.Register == noNode || t.Coefficient == 0 })
}

func (g *graph) sum(values ...value) value {
	bias, terms := 0.0, make([]Term, len(values))
	for i, v := range values {
		bias += v.bias
		terms[i] = Term{v.node, 1}
	}
	return g.linear(bias, terms)
}

func (g *graph) scale(v value, factor float64) value {
	return g.linear(factor*v.bias, []Term{{v.node, factor}})
}

func (g *graph) difference(a, b value) value {
	return g.linear(a.bias-b.bias, []Term{{a.node, 1}, {b.node, -1}})
}

// register returns a node that holds the value, its constant included.
func (g *graph) register(v value) int32 {
	switch {
	case v.node == noNode:
		return g.add(Linear, v.bias, Term{0, 0}).node
	case v.bias != 0:
		return g.add(Linear, v.bias, Term{v.node, 1}).node
	}
	return v.node
}

func (g *graph) log(v value) value {
	switch {
	case v.node == noNode:
		return constant(math.Log(v.bias))
	case v.bias == 0 && g.nodes[v.node].Op == Exp:
		return value{node: g.nodes[v.node].Terms[0].Register}
	}
	return g.add(Log, 0, Term{g.register(v), 1})
}

func (g *graph) exp(v value) value {
	switch {
	case v.node == noNode:
		return constant(math.Exp(v.bias))
	case v.bias == 0 && g.nodes[v.node].Op == Log:
		return value{node: g.nodes[v.node].Terms[0].Register}
	}
	return g.add(Exp, 0, Term{g.register(v), 1})
}

func (g *graph) logSumExp(values ...value) value {
	if len(values) == 1 {
		return values[0]
	}
	terms := make([]Term, len(values))
	for i, v := range values {
		terms[i] = Term{g.register(value{node: v.node}), v.bias}
	}
	return g.add(LogSumExp, 0, terms...)
}

// directSpread is the largest gap between two logarithms for which the smaller
// factor, relative to the larger, stays well above float32's floor.
const directSpread = 60

// average is ln((1−p)·e^absent + p·e^present) for the leaf's probability p.
// It is finite whenever its operands are.
func (g *graph) average(leaf int, absent, present value) value {
	if absent == present {
		return absent
	}
	q, p := g.probability(leaf, 0), g.probability(leaf, 1)
	if absent.node != present.node || math.Abs(absent.bias-present.bias) > directSpread {
		return g.logSumExp(g.sum(g.log(q), absent), g.sum(g.log(p), present))
	}
	top := max(absent.bias, present.bias)
	mean := g.linear(0, []Term{{q.node, math.Exp(absent.bias - top)}, {p.node, math.Exp(present.bias - top)}})
	return g.sum(value{absent.node, top}, g.log(mean))
}
