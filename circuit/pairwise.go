package circuit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// pairwiseStep bounds Joint reasoning. With W_k the weight of class k, class y
// has probability 1/(1 + Σ_k W_k/W_y). Each ratio is a product over groups of
// concepts, so its maximum is found group by group. The result is exact when one
// corner maximises all the ratios, that is, when no leaf is undecided.
type pairwiseStep struct {
	groups []groupRatio
	wanted []bool // by class; a cornerSearch bounds the others
}

// groupRatio bounds the ratios between a group's profiles.
type groupRatio struct {
	conceptGroup
	program    *Program  // gives each profile's ln Z
	corners    int       // 0 if there are too many to try
	gain, loss []float64 // the most that a profile's own rules can change ln Z
}

func (b *Bounder) planJoint() error {
	m := b.model
	groups, err := m.conceptGroups(nil)
	if err != nil {
		return err
	}
	g := newGraph(len(m.names), 0)
	outputs, err := m.joint(g, groups)
	if err != nil {
		return err
	}
	g.cells = 0 // evidence only finds again what joint has built
	step := pairwiseStep{wanted: make([]bool, m.classes)}
	leaves := upTo(m.classes)
	var slopes [][]direction // by group and profile
	for _, group := range groups {
		evidence, err := m.evidence(g, group)
		if err != nil {
			return err
		}
		step.groups = append(step.groups, newGroupRatio(group, g.emit(evidence, group.leaves).reuseRegisters()))
		leaves = append(leaves, group.leaves...)
		slopes = append(slopes, group.directions())
	}
	program := g.emit(outputs, leaves).reuseRegisters()
	for class := range m.classes {
		directions := slices.Repeat([]direction{falling}, m.classes)
		directions[class] = rising
		for i, group := range groups {
			for range group.leaves {
				directions = append(directions, slopes[i][group.profileOf[class]])
			}
		}
		b.ends[class] = newEnds(leaves, directions)
		if open := countUndecided(directions); open == 0 || !affordable(open, program, 1) {
			step.wanted[class] = true
			continue
		}
		own := *program
		own.Outputs = program.Outputs[class : class+1]
		b.steps = append(b.steps, cornerSearch{reading{[]int{class}, leaves, directions}, &own, m.classes, 1})
	}
	if slices.Contains(step.wanted, true) {
		b.steps = append(b.steps, step)
	}
	return nil
}

func (s pairwiseStep) concerns(class int) bool { return s.wanted[class] }

// directions tells how the classes of each profile move with the group's leaves.
// A lone concept helps the classes that favour it most, and harms those that
// favour it least.
func (group conceptGroup) directions() []direction {
	directions := slices.Repeat([]direction{undecided}, len(group.profiles))
	if len(group.leaves) != 1 {
		return directions
	}
	favour := make([]float64, len(group.profiles))
	for profile, clauses := range group.profiles {
		for _, c := range clauses {
			for _, s := range c.broken {
				favour[profile] += c.weight * float64(1-2*s.state)
			}
		}
	}
	least, most := slices.Min(favour), slices.Max(favour)
	for profile := range directions {
		switch favour[profile] {
		case most:
			directions[profile] = rising
		case least:
			directions[profile] = falling
		}
	}
	return directions
}

func newGroupRatio(group conceptGroup, program *Program) groupRatio {
	profiles := len(group.profiles)
	r := groupRatio{conceptGroup: group, program: program, gain: make([]float64, profiles), loss: make([]float64, profiles)}
	if len(group.leaves) <= 1 || math.Ldexp(float64(program.size()+profiles*len(group.profileOf)), len(group.leaves)) <= cornerBudget {
		r.corners = 1 << len(group.leaves)
	}
	for profile, clauses := range group.profiles {
		for _, c := range clauses {
			r.gain[profile] += max(-c.weight, 0)
			r.loss[profile] += max(c.weight, 0)
		}
	}
	return r
}

// extremes returns ln Z as [corner][profile][row] for all rows of leaves. Without
// corners, it returns the lower and the upper ends in place of two corners.
func (r groupRatio) extremes(leaves box) []float64 {
	rows, profiles := leaves.rows(), len(r.profiles)
	values := make([]float64, max(r.corners, 2)*profiles*rows)
	keep := func(m *machine, corner, first int) {
		for profile := range profiles {
			copy(values[(corner*profiles+profile)*rows+first:], m.output(profile))
		}
	}
	all := allUndecided(nil, r.leaves)
	if r.corners == 0 {
		m := newIntervalMachine(r.program, rows)
		for first := range m.low.blocks(rows) {
			m.visit(all, leaves, first, false)
			keep(m.low, 0, first)
			keep(m.high, 1, first)
		}
		return values
	}
	m := newMachine(r.program, 0, rows)
	for first := range m.blocks(rows) {
		for corner := range r.corners {
			all.visit(m, leaves, first, corner, false)
			keep(m, corner, first)
		}
	}
	return values
}

// largest writes an upper bound on ln(Z_rival/Z_own) for each row.
func (r groupRatio) largest(out, extremes []float64, rival, own int) {
	at := func(corner, profile int) []float64 {
		return extremes[(corner*len(r.profiles)+profile)*len(out):][:len(out)]
	}
	if r.corners == 0 {
		floats.SubTo(out, at(1, rival), at(0, own))
		for row := range out {
			out[row] = min(out[row], r.gain[rival]+r.loss[own])
		}
		return
	}
	floats.SubTo(out, at(0, rival), at(0, own))
	for corner := 1; corner < r.corners; corner++ {
		above, under := at(corner, rival), at(corner, own)
		for row := range out {
			out[row] = max(out[row], above[row]-under[row])
		}
	}
}

func (s pairwiseStep) apply(leaves, out box) {
	const block = 64
	for first := 0; first < leaves.rows(); first += block {
		last := min(first+block, leaves.rows())
		s.applyBlock(leaves.slice(first, last), out.slice(first, last))
	}
}

func (b box) slice(first, last int) box {
	return box{b.lower[first*b.width : last*b.width], b.upper[first*b.width : last*b.width], b.width}
}

func (s pairwiseStep) applyBlock(leaves, out box) {
	rows, classes := leaves.rows(), len(s.wanted)
	extremes := make([][]float64, len(s.groups))
	for i, group := range s.groups {
		extremes[i] = group.extremes(leaves)
	}
	// All of these are [class][row]. The last two are the largest and the
	// smallest Σ W_rival/W_class.
	grid := func() []float64 { return make([]float64, classes*rows) }
	logUpper, ratios, byProfile, most, least := grid(), grid(), grid(), grid(), grid()
	for i := range logUpper {
		logUpper[i] = math.Log(leaves.column(true, i%rows, i/rows)[0])
	}
	logLower := make([]float64, rows)
	for class := range classes {
		copy(ratios, logUpper)
		for i, group := range s.groups {
			group.addRatios(ratios, byProfile, extremes[i], class)
		}
		for row := range logLower {
			logLower[row] = math.Log(leaves.column(false, row, class)[0])
		}
		for rival := range classes {
			if rival == class {
				continue
			}
			ratio := ratios[rival*rows:][:rows]
			exponentiate(ratio, floats.SubTo(ratio, ratio, logLower))
			for row, x := range ratio {
				if math.IsNaN(x) && math.IsInf(logLower[row], -1) { // 0/0 can be anything
					x = math.Inf(1)
				}
				most[class*rows+row] += x
				least[rival*rows+row] += 1 / x
			}
		}
	}
	for i := range most {
		if s.wanted[i/rows] {
			out.add(i%rows, i/rows, 1, 1/(1+most[i]), 1/(1+least[i]))
		}
	}
}

// addRatios adds the largest ln(Z_rival/Z_class) to ratios, as [rival][row].
func (r groupRatio) addRatios(ratios, byProfile, extremes []float64, class int) {
	rows, own := len(ratios)/len(r.profileOf), r.profileOf[class]
	for profile := range r.profiles {
		if profile != own {
			r.largest(byProfile[profile*rows:][:rows], extremes, profile, own)
		}
	}
	for rival, profile := range r.profileOf {
		if profile != own {
			floats.Add(ratios[rival*rows:][:rows], byProfile[profile*rows:][:rows])
		}
	}
}
