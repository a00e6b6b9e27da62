package circuit

import (
	"fmt"
	"slices"
)

// Bounding is a way to carry intervals through the rules.
type Bounding string

const (
	// Exact finds each circuit's true extremes where the rules allow it, and a
	// wider interval elsewhere.
	Exact Bounding = "exact"
	// Theorem1 is the COLEP paper's looser bound, for a Mixture of rules a => b
	// in which no leaf is both a premise and a conclusion of one circuit.
	Theorem1 Bounding = "theorem1"
)

// direction is the set of ends of a leaf's interval that a lower bound reads.
// The upper bound reads the opposite ones.
type direction uint8

const (
	rising    direction = 1 << iota // the class rises with the leaf
	falling                         // the class falls as the leaf rises
	undecided = rising | falling
)

// box is a batch of intervals, as [row][leaf] or [row][class].
type box struct {
	lower, upper []float64
	width        int
}

func (b box) rows() int { return len(b.lower) / b.width }

// column returns one end of a column from a row on, to be read with stride width.
func (b box) column(upper bool, row, column int) []float64 {
	if upper {
		return b.upper[row*b.width+column:]
	}
	return b.lower[row*b.width+column:]
}

func (b box) add(row, column int, share, lower, upper float64) {
	b.lower[row*b.width+column] += share * lower
	b.upper[row*b.width+column] += share * upper
}

// boundStep adds its part of some classes' bounds to out.
type boundStep interface {
	apply(leaves, out box)
	concerns(class int) bool
}

// Bounder bounds corrected probabilities over intervals of the leaves. It never
// changes, and is safe for concurrent use.
type Bounder struct {
	model     *model
	untouched []float64 // the share of each class's own interval in its bounds
	steps     []boundStep
	ends      []ends
	slack     float64 // relative, against rounding
}

// Bounder prepares bounds of the given kind, or says why the rules do not admit them.
func (r *Reasoner) Bounder(bounding Bounding) (*Bounder, error) {
	m := r.model
	if bounding != Exact && bounding != Theorem1 {
		return nil, fmt.Errorf("unknown bounds %q; they are %q or %q", bounding, Exact, Theorem1)
	}
	if bounding == Theorem1 {
		if err := m.admitTheorem1(); err != nil {
			return nil, fmt.Errorf("%s bounds do not apply: %w; use %s bounds", Theorem1, err, Exact)
		}
	}
	b := &Bounder{model: m, untouched: make([]float64, m.classes), ends: make([]ends, m.classes)}
	if m.reasoning != None {
		// Rounding errors are absolute in logarithms, which the weights bound.
		b.slack = 1e-12 + 1e-15*(m.totalWeight()+float64(len(m.names)))
	}
	var err error
	if m.reasoning == Joint {
		err = b.planJoint()
	} else {
		err = b.planMixture(bounding)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Ends is the number of interval ends that the class's lower bound reads; its
// upper bound reads as many. The rules alone fix it. If each of those ends is
// wrong with probability at most b, the bound is wrong with at most Ends·b: no
// other leaf affects it.
func (b *Bounder) Ends(class int) int { return len(b.ends[class].rising) + len(b.ends[class].falling) }

// Reads lists those ends. The class's lower bound reads the lower ends of rising
// and the upper ends of falling; its upper bound reads the opposite ones.
func (b *Bounder) Reads(class int) (rising, falling []int) {
	return slices.Clone(b.ends[class].rising), slices.Clone(b.ends[class].falling)
}

// Bounds takes the lower and upper ends of the leaves, as [row][leaf], and
// returns ends, as [row][class], between which Marginals lies for all leaves
// within those intervals. They are rounded outwards by about one part in 10¹².
func (b *Bounder) Bounds(lower, upper []float64) (low, high []float64, err error) {
	return b.BoundsOf(upTo(b.model.classes), lower, upper)
}

// BoundsOf is Bounds for some classes, which may cost less. The others get [0, 1].
func (b *Bounder) BoundsOf(classes []int, lower, upper []float64) (low, high []float64, err error) {
	m := b.model
	wanted := make([]bool, m.classes)
	for _, class := range classes {
		wanted[class] = true
	}
	if err := m.checkBox(lower, upper); err != nil {
		return nil, nil, err
	}
	leaves := box{lower, upper, len(m.names)}
	size := leaves.rows() * m.classes
	out := box{make([]float64, size), make([]float64, size), m.classes}
	for row := range leaves.rows() {
		for class, share := range b.untouched {
			out.add(row, class, share, lower[row*leaves.width+class], upper[row*leaves.width+class])
		}
	}
	for _, step := range b.steps {
		if slices.ContainsFunc(classes, step.concerns) {
			step.apply(leaves, out)
		}
	}
	underflow := b.slack * 1e-288
	for i := range size {
		if !wanted[i%m.classes] {
			out.lower[i], out.upper[i] = 0, 1
			continue
		}
		out.lower[i] = min(max(out.lower[i]*(1-b.slack)-underflow, 0), 1)
		out.upper[i] = min(out.upper[i]*(1+b.slack)+underflow, 1)
		if !(out.lower[i] <= out.upper[i]) {
			return nil, nil, fmt.Errorf("row %d: the bounds of %q came out as [%v, %v]", i/m.classes, m.names[i%m.classes], out.lower[i], out.upper[i])
		}
	}
	return out.lower, out.upper, nil
}

func (m *model) checkBox(lower, upper []float64) error {
	if len(lower) != len(upper) {
		return fmt.Errorf("there are %d lower ends and %d upper ends", len(lower), len(upper))
	}
	for _, ends := range [][]float64{lower, upper} {
		if _, err := m.countRows(ends); err != nil {
			return err
		}
	}
	for i, width := 0, len(m.names); i < len(lower); i++ {
		if lower[i] > upper[i] {
			return fmt.Errorf("row %d: the lower end of %q, %v, is above its upper end, %v", i/width, m.names[i%width], lower[i], upper[i])
		}
	}
	return nil
}

// reading is the ends that some classes' bounds read in one component.
type reading struct {
	classes    []int
	leaves     []int
	directions []direction
}

func (r reading) concerns(class int) bool { return slices.Contains(r.classes, class) }

// planMixture bounds each circuit by itself, since the extremes of a sum of
// circuits need not lie at corners.
func (b *Bounder) planMixture(bounding Bounding) error {
	m := b.model
	g := newGraph(len(m.names), 0)
	parts, untouched := m.mixedParts(nil)
	b.untouched = untouched
	plan, own := m.planCorners, rising
	if bounding == Theorem1 && m.reasoning == Mixture {
		plan, own = m.planTheorem1, undecided
	}
	byClass := make([][]reading, m.classes)
	for _, part := range parts {
		steps, readings, err := plan(g, part)
		if err != nil {
			return err
		}
		b.steps = append(b.steps, steps...)
		for _, r := range readings {
			for _, class := range r.classes {
				byClass[class] = append(byClass[class], r)
			}
		}
	}
	read, leaves := make([]direction, len(m.names)), upTo(len(m.names))
	for class, readings := range byClass {
		clear(read)
		read[class] = own
		for _, r := range readings {
			for i, leaf := range r.leaves {
				read[leaf] |= r.directions[i]
			}
		}
		b.ends[class] = newEnds(leaves, read)
	}
	return nil
}

// ends lists the leaves whose lower end, and whose upper end, a lower bound reads.
type ends struct{ rising, falling []int }

func newEnds(leaves []int, directions []direction) ends {
	var e ends
	for i, d := range directions {
		if d&rising != 0 {
			e.rising = append(e.rising, leaves[i])
		}
		if d&falling != 0 {
			e.falling = append(e.falling, leaves[i])
		}
	}
	return e
}
