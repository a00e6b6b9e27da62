package circuit

import "slices"

// A marginal's slope in a leaf has the sign of the covariance of the two. If
// leaves can be negated so that every rule pulls its two leaves together, the
// weights are log-supermodular and that sign is positive (the FKG inequality).
// Across a leaf whose removal disconnects the rules, signs multiply, and rules
// off the way only change the leaves' own odds. So the sign is known when each
// biconnected block between the two leaves admits such a negation.

// link is the pull of rules between two leaves, by their places in a component.
type link struct {
	a, b int
	sign int // +1 together, −1 apart, 0 for a longer rule, which can do either
}

func links(part component) []link {
	place := func(s setting) int {
		at, _ := slices.BinarySearch(part.leaves, s.leaf)
		return at
	}
	var all []link
	var pairs [][2]int
	pull := make(map[[2]int]float64)
	for _, c := range part.clauses {
		if len(c.broken) > 2 {
			for i, s := range c.broken {
				all = append(all, link{place(s), place(c.broken[(i+1)%len(c.broken)]), 0})
			}
			continue
		}
		a, b := place(c.broken[0]), place(c.broken[1])
		pair := [2]int{min(a, b), max(a, b)}
		if _, seen := pull[pair]; !seen {
			pairs = append(pairs, pair)
		}
		if c.broken[0].state != c.broken[1].state {
			pull[pair] += c.weight
		} else {
			pull[pair] -= c.weight
		}
	}
	for _, pair := range pairs {
		all = append(all, link{pair[0], pair[1], 1 - 2*bit(pull[pair] < 0)})
	}
	return all
}

// alignment places a leaf: two leaves of one zone move together if their signs
// agree and apart if not. Of leaves in different zones nothing is known.
type alignment struct{ zone, sign int }

func alignments(part component) []alignment {
	all := links(part)
	tree := newSpanningTree(len(part.leaves), all)

	// A tree edge is named by its lower end. Blocks are the sets of tree edges
	// that the cycles closed by the other links join.
	blocks := disjointSets{}
	var frustrated []int
	for _, l := range all {
		first := -1
		for a, b := l.a, l.b; a != b; a = tree.parent[a] {
			if tree.depth[a] < tree.depth[b] {
				a, b = b, a
			}
			if first < 0 {
				first = a
			}
			blocks.join(a, first)
		}
		if l.sign != tree.sign[l.a]*tree.sign[l.b] {
			frustrated = append(frustrated, first)
		}
	}
	mixed := make(map[int]bool)
	for _, edge := range frustrated {
		mixed[blocks.find(edge)] = true
	}

	aligned := make([]alignment, len(part.leaves))
	for _, leaf := range tree.order {
		aligned[leaf] = alignment{leaf, tree.sign[leaf]}
		if leaf != 0 && !mixed[blocks.find(leaf)] {
			aligned[leaf].zone = aligned[tree.parent[leaf]].zone
		}
	}
	return aligned
}

// spanningTree is rooted at leaf 0. A leaf's sign is the product along its path.
type spanningTree struct{ order, parent, depth, sign []int }

func newSpanningTree(leaves int, all []link) spanningTree {
	around := make([][]link, leaves)
	for _, l := range all {
		around[l.a], around[l.b] = append(around[l.a], l), append(around[l.b], link{l.b, l.a, l.sign})
	}
	t := spanningTree{[]int{0}, make([]int, leaves), make([]int, leaves), make([]int, leaves)}
	t.sign[0] = 1
	for next := 0; next < len(t.order); next++ {
		for _, l := range around[t.order[next]] {
			if t.sign[l.b] == 0 {
				t.parent[l.b], t.depth[l.b], t.sign[l.b] = l.a, t.depth[l.a]+1, t.sign[l.a]*(1-2*bit(l.sign < 0))
				t.order = append(t.order, l.b)
			}
		}
	}
	return t
}

// readings groups a component's classes by how they move with its leaves.
func readings(part mixedPart) []reading {
	aligned := alignments(part.component)
	var all []reading
	place := make(map[alignment]int)
	for i, class := range part.classes {
		own := aligned[i]
		if _, ok := place[own]; !ok {
			place[own] = len(all)
			directions := make([]direction, len(aligned))
			for j, other := range aligned {
				switch {
				case other.zone != own.zone:
					directions[j] = undecided
				case other.sign == own.sign:
					directions[j] = rising
				default:
					directions[j] = falling
				}
			}
			all = append(all, reading{leaves: part.leaves, directions: directions})
		}
		all[place[own]].classes = append(all[place[own]].classes, class)
	}
	return all
}
