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
}

// Part is some of the images, such as those that calibrate. Every method can use the same one.
type Part struct {
	Stratum
	labels  []int // of all images
	byClass func() []Stratum
}

// Stratum is the images that speak for one threshold.
type Stratum struct {
	Indices []int
	// groups lists each unit's positions among the Indices. It is nil if each image is a unit.
	groups [][]int
}

// Part takes the images with these indices.
func (all Images) Part(indices []int) *Part {
	return &Part{Stratum: all.stratum(indices), labels: all.Labels, byClass: sync.OnceValue(func() []Stratum {
		strata := make([]Stratum, all.Classes)
		for _, index := range indices {
			own := &strata[all.Labels[index]]
			own.Indices = append(own.Indices, index)
		}
		for class := range strata {
			strata[class] = all.stratum(strata[class].Indices)
		}
		return strata
	})}
}

func (all Images) stratum(indices []int) Stratum {
	s := Stratum{Indices: indices}
	if all.Groups == nil {
		return s
	}
	numbers := map[int]int{}
	for position, index := range indices {
		number, seen := numbers[all.Groups[index]]
		if !seen {
			number, s.groups = len(s.groups), append(s.groups, nil)
			numbers[all.Groups[index]] = number
		}
		s.groups[number] = append(s.groups[number], position)
	}
	return s
}

// units turns the credits of the stratum's images into those of its exchangeable units.
func (s Stratum) units(credits conformal.Credits) conformal.Credits {
	if s.groups == nil {
		return credits
	}
	return credits.Grouped(s.groups)
}

// Units is the number of exchangeable things among the images.
func (s Stratum) Units() int { return s.units(conformal.Credits{Count: len(s.Indices)}).Count }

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
