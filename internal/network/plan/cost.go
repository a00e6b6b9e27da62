package plan

import (
	"cmp"
	"slices"
)

// Buffers places every value of a plan in one arena.
type Buffers struct {
	Offsets []int // by Value
	Total   int
}

// LastReads gives for each value the last step that reads it: len(Steps) for
// the output, and -1 for a value that nothing reads.
func (p *Plan) LastReads() []int {
	last := slices.Repeat([]int{-1}, len(p.Shapes))
	for i := range p.Steps {
		for _, read := range p.Steps[i].Reads() {
			last[read] = i
		}
	}
	last[p.Output] = len(p.Steps)
	return last
}

// AssignBuffers lets values share memory when their lives do not overlap. A
// step's output never overlaps what it reads, but may overwrite an input of
// the plan that is no longer needed.
//
// size gives a value's room in any unit, or 0 to keep it out of the arena.
// Every offset is a sum of sizes, so aligned sizes give aligned offsets.
func (p *Plan) AssignBuffers(size func(Value) int) Buffers {
	type block struct {
		value                     Value
		first, last, size, offset int
	}
	last := p.LastReads()
	var blocks []block
	for _, input := range p.Inputs {
		blocks = append(blocks, block{value: input, first: -1, last: last[input], size: size(input)})
	}
	for i := range p.Steps {
		out := p.Steps[i].Out
		blocks = append(blocks, block{value: out, first: i, last: max(i, last[out]), size: size(out)})
	}
	// The largest go first, each into the lowest gap that is free all its life.
	slices.SortStableFunc(blocks, func(a, b block) int { return cmp.Compare(b.size, a.size) })
	buffers := Buffers{Offsets: make([]int, len(p.Shapes))}
	var placed []block // by offset
	for _, b := range blocks {
		for _, other := range placed {
			if other.first <= b.last && b.first <= other.last && other.offset < b.offset+b.size {
				b.offset = max(b.offset, other.offset+other.size)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, b, func(a, b block) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, at, b)
		buffers.Offsets[b.value] = b.offset
		buffers.Total = max(buffers.Total, b.offset+b.size)
	}
	return buffers
}

// StepFLOPs counts two operations for each multiply-add of a direct convolution,
// a dense layer or a MatMul, padding included. Other steps count nothing.
func (p *Plan) StepFLOPs(step *Step) int64 {
	switch out := p.Shapes[step.Out]; step.Op {
	case Conv, GroupedConv:
		return 2 * int64(out.H*out.W) * int64(len(step.Weights))
	case MatMul:
		_, depth := step.Product.A.Dims()
		return 2 * int64(out.Size()) * int64(depth)
	case Dense:
		return 2 * int64(len(step.Weights))
	}
	return 0
}

// FLOPs is the sum of StepFLOPs: the cost of one sample.
func (p *Plan) FLOPs() int64 {
	var total int64
	for i := range p.Steps {
		total += p.StepFLOPs(&p.Steps[i])
	}
	return total
}
