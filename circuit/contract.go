package circuit

import (
	"fmt"
	"slices"
)

// table holds a value for each assignment to some leaves.
type table struct {
	scope []int // ascending; bit i of a cell's index is the state of scope[i]
	cells []value
}

// projection gives, for each cell of a table over scope, the cell that agrees
// with it in a table over part of that scope.
func projection(scope, part []int) []int {
	cells := make([]int, 1, 1<<len(scope))
	for _, leaf := range scope {
		step := 0
		if at, ok := slices.BinarySearch(part, leaf); ok {
			step = 1 << at
		}
		for _, cell := range cells {
			cells = append(cells, cell+step)
		}
	}
	return cells
}

// project combines the cells that agree on part of the scope.
func (t table) project(part []int, combine func(...value) value) table {
	groups := make([][]value, 1<<len(part))
	for cell, target := range projection(t.scope, part) {
		groups[target] = append(groups[target], t.cells[cell])
	}
	result := table{part, make([]value, len(groups))}
	for cell, group := range groups {
		result.cells[cell] = combine(group...)
	}
	return result
}

// factor is a table of log weights, and a node of the contraction's tree: a
// clause, the product of its parts, or inner with some leaves summed out.
type factor struct {
	table
	parts    []*factor
	inner    *factor
	summed   []int // if there are several, inner includes their own probabilities
	hasClass bool  // whether a class is summed out here or below
}

// contract sums out all of a component's leaves. The one cell of the result is
// the logarithm of the weight of all assignments.
func (m *model) contract(g *graph, part component, merge bool) (*factor, error) {
	order, err := m.chooseOrder(part, merge)
	if err != nil {
		return nil, err
	}
	g.cells += order.cells
	for _, c := range part.clauses {
		g.cells += 1 << len(c.broken) >> 2 // constants, far cheaper than computed cells
	}
	if g.cells > maxCells {
		return nil, fmt.Errorf("the rules need tables of more than %d cells in all; that limit was passed at: %s", maxCells, m.list(part.leaves))
	}

	stepOf := make(map[int]int)
	for step, leaves := range order.steps {
		for _, leaf := range leaves {
			stepOf[leaf] = step
		}
	}
	buckets := make([][]*factor, len(order.steps)+1)
	file := func(f *factor) {
		first := len(order.steps)
		for _, leaf := range f.scope {
			first = min(first, stepOf[leaf])
		}
		buckets[first] = append(buckets[first], f)
	}
	for _, c := range part.clauses {
		file(g.clauseFactor(c))
	}
	for step, leaves := range order.steps {
		f := g.sumOut(buckets[step], leaves)
		f.hasClass = f.inner.hasClass || slices.Min(leaves) < m.classes
		file(f)
	}
	return g.product(buckets[len(order.steps)]), nil
}

func (g *graph) clauseFactor(c clause) *factor {
	scope := c.scope()
	cells := slices.Repeat([]value{constant(0)}, 1<<len(scope))
	broken := 0
	for _, s := range c.broken {
		broken |= s.state << slices.Index(scope, s.leaf)
	}
	cells[broken] = g.penalty(c)
	return &factor{table: table{scope, cells}}
}

// product multiplies factors. Those that lack the same leaf are first multiplied
// in a table of at most half the size, which saves most of the work, here and
// on the way back down, when many small factors meet in a wide table.
func (g *graph) product(factors []*factor) *factor {
	if len(factors) == 1 {
		return factors[0]
	}
	result := &factor{}
	for _, f := range factors {
		result.scope = append(result.scope, f.scope...)
		result.hasClass = result.hasClass || f.hasClass
	}
	slices.Sort(result.scope)
	result.scope = slices.Compact(result.scope)
	for {
		with, without := splitByRarestLeaf(factors, result.scope)
		if len(without) < 2 {
			break
		}
		result.parts, factors = append(result.parts, g.product(without)), with
	}
	result.parts = append(result.parts, factors...)

	operands := make([][]value, 1<<len(result.scope))
	for _, part := range result.parts {
		for cell, source := range projection(result.scope, part.scope) {
			if operand := part.cells[source]; operand != constant(0) {
				operands[cell] = append(operands[cell], operand)
			}
		}
	}
	for _, values := range operands {
		result.cells = append(result.cells, g.sum(values...))
	}
	return result
}

func splitByRarestLeaf(factors []*factor, scope []int) (with, without []*factor) {
	if len(scope) == 0 {
		return factors, nil
	}
	counts := make([]int, len(scope))
	for _, f := range factors {
		for _, leaf := range f.scope {
			counts[slices.Index(scope, leaf)]++
		}
	}
	rarest := scope[slices.Index(counts, slices.Min(counts))]
	for _, f := range factors {
		if slices.Contains(f.scope, rarest) {
			with = append(with, f)
		} else {
			without = append(without, f)
		}
	}
	return with, without
}

// sumOut multiplies the factors and averages over the leaves. A leaf's own
// probability enters only here, so every cell of the result is finite even
// for probabilities of 0, and can safely be divided by.
func (g *graph) sumOut(factors []*factor, leaves []int) *factor {
	combine := func(pair ...value) value { return g.average(leaves[0], pair[0], pair[1]) }
	if len(leaves) > 1 {
		combine = g.logSumExp
		for _, leaf := range leaves {
			own := []value{g.log(g.probability(leaf, 0)), g.log(g.probability(leaf, 1))}
			factors = append(factors, &factor{table: table{[]int{leaf}, own}})
		}
	}
	inner := g.product(factors)
	rest := slices.DeleteFunc(slices.Clone(inner.scope), func(leaf int) bool { return slices.Contains(leaves, leaf) })
	return &factor{table: inner.project(rest, combine), inner: inner, summed: leaves}
}

// stateIn is the state of a leaf in a cell.
func (t table) stateIn(cell, leaf int) int { return cell >> slices.Index(t.scope, leaf) & 1 }
