package cpu

// #include "batch.h"
import "C"

import (
	"cmp"
	"slices"
)

// buffer is a tensor's room in a thread's arena, counted in vectors.
type buffer struct {
	size        int
	first, last int  // the steps that use it; -1 and len(steps) are before and after all
	perGroup    bool // each group needs a copy of its own
	paired      bool // holds two bfloat16 elements in each float32's place
	offset      int
	whole       *buffer // if set, this is a view of it from offset on, and needs no room
}

// vectorsFor is the room that so many elements take.
func vectorsFor(elements int, paired bool) int {
	if paired {
		return elements / 2
	}
	return elements
}

// stride keeps buffers on cache lines, and those of equal size out of each
// other's cache sets.
func (b *buffer) stride() int { return (b.size+3)/4*4 + 20 }

func (b *buffer) tensor() C.struct_tensor {
	if b == nil {
		return C.struct_tensor{}
	}
	if b.whole != nil {
		view := b.whole.tensor()
		view.offset += C.int64_t(b.offset)
		return view
	}
	tensor := C.struct_tensor{offset: C.int64_t(b.offset), paired: C.bool(b.paired)}
	if b.perGroup {
		tensor.stride = C.int64_t(b.stride())
	}
	return tensor
}

// stretch gives the steps that a group runs through alone, around the given
// one, before the next group has its turn.
func (b *builder) stretch(index int) (first, last int) {
	alone := func(i int) bool { return i >= 0 && i < len(b.steps) && !bool(b.steps[i].across_groups) }
	first, last = index, index
	for alone(first) && alone(first-1) {
		first--
	}
	for alone(last) && alone(last+1) {
		last++
	}
	return first, last
}

// place lets buffers share memory when their lives do not overlap, and returns
// the size of the arena for so many groups.
func (b *builder) place(groups int) int {
	type block struct {
		*buffer
		from, to, room int
	}
	var blocks []block
	for _, buffer := range b.buffers {
		placed := block{buffer, buffer.first, buffer.last, buffer.stride()}
		from, end := b.stretch(buffer.first)
		buffer.perGroup = buffer.perGroup || buffer.last > end
		if buffer.perGroup && groups > 1 {
			// One group's copy waits while the others run the whole stretch.
			_, to := b.stretch(buffer.last)
			placed = block{buffer, from, to, groups * buffer.stride()}
		}
		blocks = append(blocks, placed)
	}

	// The largest go first, each into the lowest gap that is free all its life.
	slices.SortStableFunc(blocks, func(a, b block) int { return cmp.Compare(b.room, a.room) })
	var byOffset []block
	total := 0
	for _, next := range blocks {
		next.offset = 0
		for _, other := range byOffset {
			if other.from <= next.to && next.from <= other.to && other.offset < next.offset+next.room {
				next.offset = max(next.offset, other.offset+other.room)
			}
		}
		total = max(total, next.offset+next.room)
		at, _ := slices.BinarySearchFunc(byOffset, next, func(a, b block) int { return cmp.Compare(a.offset, b.offset) })
		byOffset = slices.Insert(byOffset, at, next)
	}
	return total
}
