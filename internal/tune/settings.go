package tune

import (
	"cmp"
	"math"
	"slices"

	"colep/circuit"
	"colep/internal/certificate"
	"colep/internal/device"
)

const (
	// maxUntiedRules is the most rules whose weights are fitted one by one.
	maxUntiedRules = 200
	// The stiffnesses are 1/variance of a Gaussian prior on a logarithm. A rule
	// sees few images, so it is held close to its circuit, whose own scale is free.
	sharedStiffness = 1
	ruleStiffness   = 4
	// offWeight is too small to change a set.
	offWeight = 1e-4
)

// setting is start·exp(Σ offsets). A weight thus keeps its sign, and with it
// the bounds that its rules admit.
type setting struct {
	start, limit float64
	offsets      []int
}

// settings maps the optimiser's offsets to knowledge and heads. The weights
// come first, numbered as the circuit's program takes them.
type settings struct {
	knowledge circuit.Knowledge
	heads     []device.Head
	tied      bool

	all          []setting
	weights      int
	weightOf     [][]int // by circuit: its own Weight, then its rules
	shareOf      []int   // by circuit
	temperatures []int   // by head
	stiffness    []float64
	scaleOf      []int // by circuit, the offset that all its weights share
	// families are offsets that scale alike: the temperatures of the heads that
	// give classes, those of the others, and all weights.
	families [][]int
}

// point is one value of the settings.
type point struct {
	knowledge circuit.Knowledge
	heads     []device.Head
	values    []float64
}

func newSettings(problem Problem) *settings {
	s := &settings{knowledge: problem.Knowledge, heads: problem.Heads}
	m, rules, shared := problem.Method, 0, false
	for _, c := range s.knowledge.Circuits {
		rules += len(c.Rules)
		shared = shared || c.Share > 0
	}
	// Unequal weights would cost joint reasoning its exact, cheap bounds.
	s.tied = problem.TieWeights || rules > maxUntiedRules || m.WantsEqualWeights()

	for _, c := range s.knowledge.Circuits {
		s.addWeights(c)
	}
	s.weights = len(s.all)
	for _, c := range s.knowledge.Circuits {
		start := c.Share
		if !shared && m.Reasoning == certificate.Mixture {
			start = 1 / float64(len(s.knowledge.Circuits))
		}
		s.shareOf = append(s.shareOf, s.add(start, math.MaxFloat64, s.newOffset(sharedStiffness)))
	}
	var classHeads, conceptHeads []int
	for _, head := range s.heads {
		offset := s.newOffset(sharedStiffness)
		s.temperatures = append(s.temperatures, s.add(float64(head.Temperature), math.MaxFloat32, offset))
		if slices.ContainsFunc(head.Leaves, func(leaf int) bool { return leaf >= 0 && leaf < len(s.knowledge.Classes) }) {
			classHeads = append(classHeads, offset)
		} else {
			conceptHeads = append(conceptHeads, offset)
		}
	}
	s.families = [][]int{classHeads}
	if len(s.scaleOf) > 0 {
		s.families = append(s.families, conceptHeads, s.scaleOf)
	}
	return s
}

func (s *settings) addWeights(c circuit.Circuit) {
	common := s.newOffset(0)
	s.scaleOf = append(s.scaleOf, common)
	byStart := make(map[float64]int)
	weight := func(start float64) int {
		if !s.tied {
			return s.add(start, circuit.MaxWeight, common, s.newOffset(ruleStiffness))
		}
		if _, ok := byStart[start]; !ok {
			byStart[start] = s.add(start, circuit.MaxWeight, common)
		}
		return byStart[start]
	}
	numbers := []int{weight(c.Weight)}
	for _, rule := range c.Rules {
		numbers = append(numbers, weight(rule.Weight))
	}
	s.weightOf = append(s.weightOf, numbers)
}

func (s *settings) newOffset(stiffness float64) int {
	s.stiffness = append(s.stiffness, stiffness)
	return len(s.stiffness) - 1
}

func (s *settings) add(start, limit float64, offsets ...int) int {
	s.all = append(s.all, setting{start, limit, offsets})
	return len(s.all) - 1
}

// weakened gives the offsets at which no weight's magnitude is above most, and
// all else is as written.
func (s *settings) weakened(most float64) []float64 {
	offsets := make([]float64, len(s.stiffness))
	for c, weights := range s.weightOf {
		for _, weight := range weights {
			offsets[s.scaleOf[c]] = min(offsets[s.scaleOf[c]], math.Log(most/math.Abs(s.all[weight].start)))
		}
	}
	return offsets
}

func (s *settings) at(offsets []float64) *point {
	p := &point{knowledge: s.knowledge, heads: slices.Clone(s.heads)}
	for _, one := range s.all {
		sum := 0.0
		for _, offset := range one.offsets {
			sum += offsets[offset]
		}
		p.values = append(p.values, min(max(one.start*math.Exp(sum), -one.limit), one.limit))
	}
	p.knowledge.Circuits = slices.Clone(s.knowledge.Circuits)
	total := 0.0
	for _, share := range s.shareOf {
		total += p.values[share]
	}
	for i := range p.knowledge.Circuits {
		c := &p.knowledge.Circuits[i]
		c.Weight, c.Share, c.Rules = p.values[s.weightOf[i][0]], p.values[s.shareOf[i]]/cmp.Or(total, 1), slices.Clone(c.Rules)
		for rule := range c.Rules {
			c.Rules[rule].Weight = p.values[s.weightOf[i][1+rule]]
		}
	}
	for head, temperature := range s.temperatures {
		p.heads[head].Temperature = float32(p.values[temperature])
	}
	return p
}

// chain turns slopes in the settings into slopes in the offsets.
func (s *settings) chain(slopes, values []float64) []float64 {
	gradient := make([]float64, len(s.stiffness))
	for i, one := range s.all {
		for _, offset := range one.offsets {
			gradient[offset] += slopes[i] * values[i]
		}
	}
	return gradient
}
