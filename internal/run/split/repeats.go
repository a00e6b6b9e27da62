package split

import (
	"slices"

	"colep/internal/run/folder"
)

// Bits is a set of small numbers.
type Bits []uint64

// NewBits is empty, with room for the numbers below size.
func NewBits(size int) Bits { return make(Bits, (size+63)/64) }

func bitsOf(m *folder.Manifest, images []int) Bits {
	bits := NewBits(len(m.Images.Labels))
	for _, index := range images {
		bits.Add(index)
	}
	return bits
}

// Add puts a number in.
func (b Bits) Add(i int) { b[i/64] |= 1 << (i % 64) }

// Has reports whether a number is in.
func (b Bits) Has(i int) bool { return b[i/64]>>(i%64)&1 == 1 }

// Repeats are several splits of one run. A random split is kept as the last ticket
// that calibrates, and asked about by drawing an image's ticket again, so that
// thousands of splits take no memory to speak of.
type Repeats struct {
	tuning, heldOut []int
	// tests says, for each split, whether it tests a held-out image.
	tests     []func(index int) bool
	isHeldOut Bits
}

// Repeat gives the experiment's own splits.
func Repeat(m *folder.Manifest) *Repeats {
	count := m.Experiment.Split.Repeats
	if Random(m) {
		return Redraw(m, count)
	}
	only := Of(m, 0)
	r := newRepeats(m, only)
	r.tests = slices.Repeat([]func(int) bool{bitsOf(m, only.Test).Has}, count)
	return r
}

// Redraw gives random splits of the experiment's sizes, however it parts its
// images. If it does so at random, they are its own.
func Redraw(m *folder.Manifest, count int) *Repeats {
	r := newRepeats(m, Of(m, 0))
	for repeat := range count {
		seed, purpose := m.Experiment.Seed, splitPurpose(repeat)
		ticketOf := func(index int) ticket { return drawTicket(seed, purpose, groupOf(m, index)) }
		taken, _ := take(m, r.heldOut, calibrating(m, len(r.heldOut)), true, seed, purpose)
		last := ticket{unit: -1}
		for _, index := range taken {
			if own := ticketOf(index); own.compare(last) > 0 {
				last = own
			}
		}
		r.tests = append(r.tests, func(index int) bool { return ticketOf(index).compare(last) > 0 })
	}
	return r
}

func newRepeats(m *folder.Manifest, first Parts) *Repeats {
	heldOut := first.HeldOut()
	return &Repeats{tuning: first.Tuning, heldOut: heldOut, isHeldOut: bitsOf(m, heldOut)}
}

// Len is the number of splits.
func (r *Repeats) Len() int { return len(r.tests) }

// Tests reports whether a split tests an image.
func (r *Repeats) Tests(repeat, index int) bool {
	return r.isHeldOut.Has(index) && r.tests[repeat](index)
}

// Testing gives, for each of some images, the splits that test it.
func (r *Repeats) Testing(images []int) []Bits {
	all := make([]Bits, len(images))
	for i, index := range images {
		all[i] = NewBits(r.Len())
		for repeat := range r.tests {
			if r.Tests(repeat, index) {
				all[i].Add(repeat)
			}
		}
	}
	return all
}

// All yields each split in turn. Its lists are reused for the next.
func (r *Repeats) All(yield func(Parts) bool) {
	parts := Parts{Tuning: r.tuning}
	for _, tests := range r.tests {
		parts.Calibration, parts.Test = parts.Calibration[:0], parts.Test[:0]
		for _, index := range r.heldOut {
			if tests(index) {
				parts.Test = append(parts.Test, index)
			} else {
				parts.Calibration = append(parts.Calibration, index)
			}
		}
		if !yield(parts) {
			return
		}
	}
}

// First is the first split.
func (r *Repeats) First() (first Parts) {
	for first = range r.All {
		break
	}
	return first
}

// EverCalibrating are the images that some split calibrates on.
func (r *Repeats) EverCalibrating() []int {
	return slices.DeleteFunc(slices.Clone(r.heldOut), func(index int) bool {
		return !slices.ContainsFunc(r.tests, func(tests func(int) bool) bool { return !tests(index) })
	})
}
