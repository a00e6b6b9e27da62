package circuit

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Once the true class is fixed, the rules speak of concepts alone, and connected
// groups of concepts are independent. So class k's weight is p_k·∏ Z(group, k).

// maxJointPairs limits the pairs of a class with a group, or with a rule that binds it.
const maxJointPairs = 8 * MaxRules

// conceptGroup is a connected set of concepts. Classes for which the same rules
// remain share a profile, whose weight is computed once.
type conceptGroup struct {
	leaves    []int
	shared    []clause   // the rules that mention no class
	profiles  [][]clause // what remains of the others
	profileOf []int      // by class
}

// conceptGroups lists the groups that tell some classes apart.
func (m *model) conceptGroups(parameters []int) ([]conceptGroup, error) {
	var groups []conceptGroup
	pairs := 0
	for _, part := range components(slices.Concat(m.clauses(parameters)...), m.classes) {
		group := conceptGroup{leaves: part.leaves}
		remaining := make([][]clause, m.classes)
		for _, c := range part.clauses {
			rest, bound := m.splitClasses(c)
			if len(rest.broken) == len(c.broken) {
				group.shared = append(group.shared, c)
				continue
			}
			for _, class := range bound {
				remaining[class] = append(remaining[class], rest)
			}
			if pairs += len(bound); pairs > maxJointPairs {
				break
			}
		}
		if pairs += m.classes; pairs > maxJointPairs {
			return nil, fmt.Errorf("joint reasoning would pair classes with rules and concepts more than %d times", maxJointPairs)
		}
		group.profiles, group.profileOf = distinctProfiles(remaining)
		if len(group.profiles) > 1 {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

// splitClasses returns the clause without its classes, and the true classes
// under which it can still be broken.
func (m *model) splitClasses(c clause) (rest clause, bound []int) {
	rest = clause{weight: c.weight, parameter: c.parameter}
	var byState [2][]int
	for _, s := range c.broken {
		if s.leaf < m.classes {
			byState[s.state] = append(byState[s.state], s.leaf)
		} else {
			rest.broken = append(rest.broken, s)
		}
	}
	switch {
	case len(byState[1]) == 1:
		return rest, byState[1]
	case len(byState[1]) == 0 && len(byState[0]) > 0:
		return rest, slices.DeleteFunc(upTo(m.classes), func(class int) bool { return slices.Contains(byState[0], class) })
	}
	return rest, nil
}

func distinctProfiles(byClass [][]clause) (profiles [][]clause, profileOf []int) {
	known := make(map[string]int)
	var key []byte
	for _, clauses := range byClass {
		key = key[:0]
		for _, c := range clauses {
			key = binary.LittleEndian.AppendUint64(key, math.Float64bits(c.weight))
			key = binary.AppendVarint(binary.AppendVarint(key, int64(c.parameter)), int64(len(c.broken)))
			for _, s := range c.broken {
				key = binary.AppendVarint(key, int64(2*s.leaf+s.state))
			}
		}
		profile, ok := known[string(key)]
		if !ok {
			profile, known[string(key)] = len(profiles), len(profiles)
			profiles = append(profiles, clauses)
		}
		profileOf = append(profileOf, profile)
	}
	return profiles, profileOf
}

// evidence builds ln Z for each profile of a group.
func (m *model) evidence(g *graph, group conceptGroup) ([]value, error) {
	evidence := make([]value, len(group.profiles))
	for profile, clauses := range group.profiles {
		var summands []value
		for _, part := range components(slices.Concat(group.shared, clauses), 0) {
			root, err := m.contract(g, part, true)
			if err != nil {
				return nil, fmt.Errorf("joint reasoning: %w", err)
			}
			summands = append(summands, root.cells[0])
		}
		evidence[profile] = g.sum(summands...)
	}
	return evidence, nil
}

// joint builds the softmax of the classes' log weights.
func (m *model) joint(g *graph, groups []conceptGroup) ([]value, error) {
	summands := make([][]value, m.classes)
	for _, group := range groups {
		evidence, err := m.evidence(g, group)
		if err != nil {
			return nil, err
		}
		// Only differences between classes matter. Measuring from the commonest
		// profile drops its terms, and keeps the sums small for float32.
		members := make([]int, len(evidence))
		for _, profile := range group.profileOf {
			members[profile]++
		}
		commonest := slices.Index(members, slices.Max(members))
		relative := make([]value, len(evidence))
		for profile := range relative {
			relative[profile] = g.difference(evidence[profile], evidence[commonest])
		}
		for class, profile := range group.profileOf {
			if profile != commonest {
				summands[class] = append(summands[class], relative[profile])
			}
		}
	}
	outputs := make([]value, m.classes)
	for class := range outputs {
		outputs[class] = g.sum(append(summands[class], g.log(g.probability(class, 1)))...)
	}
	total := g.logSumExp(outputs...)
	for class, weight := range outputs {
		outputs[class] = g.exp(g.difference(weight, total))
	}
	return outputs, nil
}
