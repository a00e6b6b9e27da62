package split

import (
	"slices"
	"sync"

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
	manifest        *folder.Manifest
	tuning, heldOut []int
	isHeldOut       Bits
	fixedTest       Bits // nil if the splits are random
	calibrating     int  // images, or groups under split.groups
	lots            []lot
}

// lot is one random split. Its last ticket is found when it is first drawn.
type lot struct {
	purpose string
	drawn   sync.Once
	last    ticket
}

// Repeat gives the experiment's own splits.
func Repeat(m *folder.Manifest) *Repeats {
	r := Redraw(m, m.Experiment.Split.Repeats)
	if !Random(m) {
		r.fixedTest = bitsOf(m, Of(m, 0).Test)
	}
	return r
}

// Redraw gives random splits of the experiment's sizes, however it parts its
// images. If it does so at random, they are its own.
func Redraw(m *folder.Manifest, count int) *Repeats {
	r := &Repeats{manifest: m, lots: make([]lot, count)}
	r.tuning, r.heldOut = setAside(m)
	r.heldOut = append(r.heldOut, ownCalibration(m)...)
	taken, _ := take(m, r.heldOut, calibrating(m, len(r.heldOut)), false, 0, "")
	r.isHeldOut, r.calibrating = bitsOf(m, r.heldOut), len(Groups(m, taken))
	for repeat := range r.lots {
		r.lots[repeat].purpose = splitPurpose(repeat)
	}
	return r
}

func (r *Repeats) ticketOf(repeat, index int) ticket {
	return drawTicket(r.manifest.Experiment.Seed, r.lots[repeat].purpose, groupOf(r.manifest, index))
}

// draw gives the held-out images' tickets, in a list that it may reuse.
func (r *Repeats) draw(repeat int, tickets []ticket) []ticket {
	tickets = tickets[:0]
	for _, index := range r.heldOut {
		tickets = append(tickets, r.ticketOf(repeat, index))
	}
	return tickets
}

// last is the last ticket that calibrates, among the split's tickets if they are at hand.
func (r *Repeats) last(repeat int, tickets []ticket) ticket {
	lot := &r.lots[repeat]
	lot.drawn.Do(func() {
		if tickets == nil {
			tickets = r.draw(repeat, nil)
		}
		lot.last = nthDistinct(tickets, r.calibrating, r.manifest.Images.Groups == nil)
	})
	return lot.last
}

// nthDistinct counts from 1. Where no ticket repeats, it sorts only those that start as the n-th does.
func nthDistinct(tickets []ticket, n int, allDistinct bool) ticket {
	if n == 0 {
		return ticket{unit: -1}
	}
	var starting [256]int
	for _, t := range tickets {
		starting[t.key>>56]++
	}
	start, near := uint64(0), []ticket(nil)
	for ; allDistinct && n > starting[start]; start++ {
		n -= starting[start]
	}
	for _, t := range tickets {
		if !allDistinct || t.key>>56 == start {
			near = append(near, t)
		}
	}
	slices.SortFunc(near, ticket.compare)
	return slices.Compact(near)[n-1]
}

// Len is the number of splits.
func (r *Repeats) Len() int { return len(r.lots) }

// Tests reports whether a split tests an image.
func (r *Repeats) Tests(repeat, index int) bool {
	if r.fixedTest != nil {
		return r.fixedTest.Has(index)
	}
	return r.isHeldOut.Has(index) && r.ticketOf(repeat, index).compare(r.last(repeat, nil)) > 0
}

// Testing gives, for each of some images, the splits that test it.
func (r *Repeats) Testing(images []int) []Bits {
	all := make([]Bits, len(images))
	for i, index := range images {
		all[i] = NewBits(r.Len())
		for repeat := range r.lots {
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
	var tickets []ticket
	for repeat := range r.lots {
		tests := func(position int) bool { return r.fixedTest.Has(r.heldOut[position]) }
		if r.fixedTest == nil {
			tickets = r.draw(repeat, tickets)
			last := r.last(repeat, tickets)
			tests = func(position int) bool { return tickets[position].compare(last) > 0 }
		}
		parts.Calibration, parts.Test = parts.Calibration[:0], parts.Test[:0]
		for position, index := range r.heldOut {
			if tests(position) {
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
		for repeat := range r.lots {
			if !r.Tests(repeat, index) {
				return false
			}
		}
		return true
	})
}
