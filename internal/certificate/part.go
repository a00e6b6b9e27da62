package certificate

import (
	"slices"
	"sync"

	"colep/conformal"
)

// Images says which of a run's images are alike, by their indices.
type Images struct {
	Classes int
	Labels  []int
	// Groups, if given, are the exchangeable units in place of single images.
	Groups []int
	// Fingerprints, if given, are equal for exact copies.
	Fingerprints []uint64

	copies
}

// Part is some of the images, such as those that calibrate. Every method can use the same one.
type Part struct {
	Stratum
	labels  []int // of all images
	byClass func() []Stratum
	// ways are the part as it is and, if it has copies, with each set of them in one
	// group. They may be honest repeats or one input many times, so both must be covered.
	ways func() []*Part
}

// Stratum is the images that speak for one threshold.
type Stratum struct {
	Indices []int
	// groups lists each unit's positions among the Indices. It is nil if each image is a unit.
	groups [][]int
	// shares are what these images are of each whole group, if they may be less than all of it.
	shares []float64
	copies
}

// Part takes the images with these indices.
func (all Images) Part(indices []int) *Part {
	p := &Part{Stratum: all.stratum(indices), labels: all.Labels}
	p.byClass = sync.OnceValue(func() []Stratum { return all.byClass(p.Stratum) })
	p.ways = sync.OnceValue(func() []*Part {
		if grouped := all.groupCopies(indices); grouped.moved > all.moved {
			return []*Part{p, grouped.Part(indices)}
		}
		return []*Part{p}
	})
	return p
}

// byClass weighs each group by its share of the class. With equal weights, a group
// that has one easy image of a class would speak as loudly as one with nine hard ones.
func (all Images) byClass(whole Stratum) []Stratum {
	strata, sizes := make([]Stratum, all.Classes), map[int]int{}
	for _, index := range whole.Indices {
		own := &strata[all.Labels[index]]
		if own.Indices = append(own.Indices, index); all.Groups != nil {
			sizes[all.Groups[index]]++
		}
	}
	for class := range strata {
		s := all.stratum(strata[class].Indices)
		for _, members := range s.groups {
			s.shares = append(s.shares, float64(len(members))/float64(sizes[all.Groups[s.Indices[members[0]]]]))
		}
		strata[class] = s
	}
	return strata
}

func (all Images) stratum(indices []int) Stratum {
	return Stratum{Indices: indices, groups: Members(all.Groups, indices), copies: all.copies}
}

// Members lists, for each group, the positions of its images among some indices. It is nil without groups.
func Members(groupOf, indices []int) (groups [][]int) {
	if groupOf == nil {
		return nil
	}
	numbers := map[int]int{}
	for position, index := range indices {
		number, seen := numbers[groupOf[index]]
		if !seen {
			number, groups = len(groups), append(groups, nil)
			numbers[groupOf[index]] = number
		}
		groups[number] = append(groups[number], position)
	}
	return groups
}

// units turns the credits of the stratum's images into those of its exchangeable units.
func (s Stratum) units(credits conformal.Credits) conformal.Credits {
	if s.groups == nil {
		return credits
	}
	credits = credits.Grouped(s.groups)
	credits.Weights = s.shares
	return credits
}

// threshold is the highest candidate that the credits of the stratum's images allow.
func (s Stratum) threshold(credits conformal.Credits, candidates []float64, level conformal.Level, poisoned int) (float64, error) {
	return s.units(credits).Threshold(candidates, level, s.paid(poisoned, level))
}

// Units is the number of exchangeable things among the images.
func (s Stratum) Units() int { return s.units(conformal.Credits{Count: len(s.Indices)}).Count }

// weight is less than the Units where they hold other classes too.
func (s Stratum) weight() float64 { return s.units(conformal.Credits{Count: len(s.Indices)}).Weight() }

// Strata has all images for the only threshold, each class's own or, under the
// paper's calibration, all for every class.
func (c *Certifier) Strata(p *Part) []Stratum {
	switch c.Calibration {
	case Marginal:
		return []Stratum{p.Stratum}
	case Paper:
		return slices.Repeat([]Stratum{p.Stratum}, c.classes)
	}
	return p.byClass()
}
