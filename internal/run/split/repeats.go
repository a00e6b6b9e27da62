package split

import (
	"fmt"
	"slices"

	"colep/internal/run/folder"
)

// Bits is a set of small numbers.
type Bits []uint64

// NewBits is empty, with room for the numbers below size.
func NewBits(size int) Bits { return make(Bits, (size+63)/64) }

// Add puts a number in.
func (b Bits) Add(i int) { b[i/64] |= 1 << (i % 64) }

// Has reports whether a number is in.
func (b Bits) Has(i int) bool { return b[i/64]>>(i%64)&1 == 1 }

// Repeats are several splits of one run, at a bit for each image and split.
type Repeats struct {
	tuning, heldOut []int
	tested          []Bits
}

// Repeat gives the experiment's own splits.
func Repeat(m *folder.Manifest) *Repeats {
	return newRepeats(m, m.Experiment.Split.Repeats, func(repeat int) []int { return Of(m, repeat).Test })
}

// Redraw gives random splits of the experiment's sizes, however it parts its
// images. If it does so at random, they are its own.
func Redraw(m *folder.Manifest, count int) *Repeats {
	pool := Of(m, 0).HeldOut()
	return newRepeats(m, count, func(repeat int) []int {
		_, test := take(m, pool, calibrating(m, len(pool)), true, m.Experiment.Seed, fmt.Sprint("split ", repeat))
		return test
	})
}

func newRepeats(m *folder.Manifest, count int, test func(repeat int) []int) *Repeats {
	first := Of(m, 0)
	r := &Repeats{tuning: first.Tuning, heldOut: first.HeldOut(), tested: make([]Bits, count)}
	for repeat := range r.tested {
		r.tested[repeat] = NewBits(len(m.Images.Labels))
		for _, index := range test(repeat) {
			r.tested[repeat].Add(index)
		}
	}
	return r
}

// Len is the number of splits.
func (r *Repeats) Len() int { return len(r.tested) }

// Tests reports whether a split tests an image.
func (r *Repeats) Tests(repeat, index int) bool { return r.tested[repeat].Has(index) }

// All yields each split in turn. Its lists are reused for the next.
func (r *Repeats) All(yield func(Parts) bool) {
	parts := Parts{Tuning: r.tuning}
	for _, tested := range r.tested {
		parts.Calibration, parts.Test = parts.Calibration[:0], parts.Test[:0]
		for _, index := range r.heldOut {
			if tested.Has(index) {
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
		return !slices.ContainsFunc(r.tested, func(tested Bits) bool { return !tested.Has(index) })
	})
}
