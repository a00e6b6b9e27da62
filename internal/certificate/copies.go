package certificate

import "colep/conformal"

// copies says how the units of a stratum came from exact copies. It is zero if they did not.
type copies struct {
	moved        int  // the images that joined the group of an earlier copy
	acrossGroups bool // whether they came from declared groups
}

// groupCopies moves each copy among some images to the group of its first. Joining whole
// groups instead would let one blank frame make them all one.
func (all Images) groupCopies(indices []int) Images {
	if all.Fingerprints == nil {
		return all
	}
	grouped := Images{Classes: all.Classes, Labels: all.Labels, Groups: make([]int, len(all.Labels)), copies: copies{acrossGroups: all.Groups != nil}}
	firsts := make(map[uint64]int, len(indices))
	for _, index := range indices {
		own := index
		if all.Groups != nil {
			own = all.Groups[index]
		}
		first, seen := firsts[all.Fingerprints[index]]
		if !seen {
			first, firsts[all.Fingerprints[index]] = own, own
		}
		if grouped.Groups[index] = first; first != own {
			grouped.moved++
		}
	}
	return grouped
}

// paid is the number of units to pay for, if so many images may have been replaced.
//
// A threshold needs Σ w·(c − τ) over the units, for τ = 1 − level. A unit's term is a mean
// over its images of c − τ, or of 0 for another class. So it lies in [Least − τ, Most − τ],
// as does the 0 of a unit that is absent, and to pay for a unit is to pay that range, R.
// A replacement takes one image out and puts another in.
//
// Among declared groups it changes three terms at most: that of the image's own group, and
// for the old and the new input, that of the other group which had or gets its copies.
//
// Otherwise, taking an image out adds at most τ − Least if it was alone, and else R/2.
// Putting one in adds at most Most − τ if it is alone, and else R/2. That is 3R/2 at worst.
// For a level up to 1/2, τ − Least ≥ R/2, since Least ≤ 0 and Most ≤ 1. Then a replacement
// costs more than R only if it makes a copy, and no more were made than are seen.
func (c copies) paid(replaced int, level conformal.Level) int {
	switch {
	case c.moved == 0:
		return replaced
	case c.acrossGroups:
		return 3 * replaced
	case level.Alpha > 0.5:
		return replaced + (replaced+1)/2
	}
	return replaced + (min(replaced, c.moved)+1)/2
}
