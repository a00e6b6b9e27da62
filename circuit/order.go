package circuit

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// MaxWidth is the most leaves that reasoning may have to consider together.
	// Time and memory double with each.
	MaxWidth = 16
	// maxCells is the most table cells in one compilation.
	maxCells = 1 << 20
	// mergeFrom is the width from which it pays to sum out several leaves at once.
	mergeFrom = 4
)

// order says how to contract a component: each step sums out some leaves.
type order struct {
	steps [][]int
	cells int
	knot  []int // leaves too many to consider together, if the order met such
}

// chooseOrder tries least-neighbours-first, by itself and with the classes or
// the concepts going first, which suits rules that link the two.
func (m *model) chooseOrder(part component, merge bool) (order, error) {
	var best order
	for i, late := range []func(leaf int) bool{
		func(int) bool { return false },
		func(leaf int) bool { return leaf >= m.classes },
		func(leaf int) bool { return leaf < m.classes },
	} {
		next := greedyOrder(part, late, merge)
		if i == 0 || next.knot == nil && (best.knot != nil || next.cells < best.cells) {
			best = next
		}
		if best.knot == nil && best.cells <= 4*len(part.leaves) {
			break // a tree
		}
	}
	if best.knot != nil {
		return best, fmt.Errorf("the rules are too entangled: they tie %d classes and concepts together, and the limit is %d: %s",
			len(best.knot), MaxWidth, m.list(best.knot))
	}
	return best, nil
}

func greedyOrder(part component, late func(leaf int) bool, merge bool) order {
	neighbours := make(map[int]map[int]bool, len(part.leaves))
	for _, leaf := range part.leaves {
		neighbours[leaf] = make(map[int]bool)
	}
	connect := func(leaves []int) {
		for _, a := range leaves {
			for _, b := range leaves {
				if a != b {
					neighbours[a][b] = true
				}
			}
		}
	}
	for _, c := range part.clauses {
		if len(c.broken) > MaxWidth {
			return order{knot: c.scope()}
		}
		connect(c.scope())
	}
	rank := func(leaf int) candidate { return candidate{bit(late(leaf)), len(neighbours[leaf]), leaf} }
	queue := &candidates{}
	for _, leaf := range part.leaves {
		heap.Push(queue, rank(leaf))
	}

	var result order
	for queue.Len() > 0 {
		next := heap.Pop(queue).(candidate)
		if neighbours[next.leaf] == nil || next != rank(next.leaf) {
			continue // superseded
		}
		around := slices.Sorted(maps.Keys(neighbours[next.leaf]))
		if len(around) >= MaxWidth {
			return order{knot: append(around, next.leaf)}
		}
		connect(around)
		step := []int{next.leaf}
		for _, leaf := range around {
			// A leaf with no neighbour outside this table needs no table of its own.
			if merge && len(around)+1 >= mergeFrom && len(neighbours[leaf]) == len(around) {
				step = append(step, leaf)
			}
		}
		for _, gone := range step {
			delete(neighbours, gone)
			for _, leaf := range around {
				delete(neighbours[leaf], gone)
			}
		}
		for _, leaf := range around {
			heap.Push(queue, rank(leaf))
		}
		result.steps = append(result.steps, step)
		result.cells += 2 << len(around)
	}
	return result
}

func (c clause) scope() []int {
	scope := make([]int, len(c.broken))
	for i, s := range c.broken {
		scope[i] = s.leaf
	}
	slices.Sort(scope)
	return scope
}

// list names some leaves for an error message.
func (m *model) list(leaves []int) string {
	const shown = 40
	var names []string
	for _, leaf := range slices.Sorted(slices.Values(leaves))[:min(len(leaves), shown)] {
		names = append(names, quoteName(m.names[leaf]))
	}
	if len(leaves) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(leaves)-shown)
	}
	return strings.Join(names, ", ")
}

type candidate struct{ late, neighbours, leaf int }

// candidates is a heap. Among equals concepts go first, which leaves the
// classes nearer the root, where their marginals are cheaper.
type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c candidates) Less(i, j int) bool {
	return cmp.Or(c[i].late-c[j].late, c[i].neighbours-c[j].neighbours, c[j].leaf-c[i].leaf) < 0
}
func (c *candidates) Push(x any) { *c = append(*c, x.(candidate)) }
func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
