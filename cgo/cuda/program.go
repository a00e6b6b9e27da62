//go:build gpu

package cuda

import (
	"errors"
	"slices"

	"gorgonia.org/cu"

	"colep/internal/network/plan"
)

// operation is some launches, and the tensors that they touch. Nil tensors
// stand for absent operands.
type operation struct {
	name          string
	reads, writes []*tensor
	launch        func(on batch) error
}

// builder collects operations in any order. It keeps its first error, and then
// does nothing more, so that lowering need not check every upload.
type builder struct {
	gpu        *gpu
	half       bool
	constants  constants
	operations []*operation
	err        error
}

func (b *builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *builder) add(o operation) {
	absent := func(t *tensor) bool { return t == nil }
	o.reads = slices.DeleteFunc(slices.Clone(o.reads), absent)
	o.writes = slices.DeleteFunc(slices.Clone(o.writes), absent)
	b.operations = append(b.operations, &o)
}

func (b *builder) kernel(name string) (k *kernel) {
	if b.err == nil {
		k, b.err = b.gpu.kernel(name)
	}
	return k
}

// upload puts values on the card for as long as the builder's programs live.
func upload[T any](b *builder, values []T) (start address) {
	if b.err == nil {
		start, b.err = b.constants.add(b.gpu, bytesOf(values))
	}
	return start
}

// finish waits for the uploads, which the streams would not.
func (b *builder) finish() error {
	if b.err == nil {
		b.err = cu.Synchronize()
	}
	if b.err != nil {
		return errors.Join(b.err, b.constants.free())
	}
	return nil
}

// program is operations in order, with their tensors' places in a stream's arena.
type program struct {
	operations  []*operation
	offsets     map[*tensor]int // in bytes for each sample of the batch's capacity
	sampleBytes int
	largest     int // the most elements in one sample of any tensor
}

// program orders the operations that lead from the inputs, which the host
// writes, to the output. Going depth first ends one model before the next
// begins, so that they share memory.
func (b *builder) program(output *tensor, inputs ...*tensor) *program {
	writers := map[*tensor][]*operation{}
	for _, o := range b.operations {
		for _, t := range o.writes {
			writers[t] = append(writers[t], o)
		}
	}
	for _, t := range inputs {
		delete(writers, t)
	}
	p := &program{}
	visited := map[*operation]bool{}
	var produce func(t *tensor)
	produce = func(t *tensor) {
		for _, o := range writers[t] {
			if visited[o] {
				continue
			}
			visited[o] = true
			for _, read := range o.reads {
				produce(read)
			}
			p.operations = append(p.operations, o)
		}
	}
	produce(output)
	p.place(output, inputs)
	return p
}

// place lets tensors share memory when their lives do not overlap. It states
// those lives as a plan: one step for each tensor that an operation is the
// first to write, then one that reads all that the operation touches.
func (p *program) place(output *tensor, inputs []*tensor) {
	var lives plan.Plan
	var sizes []int
	values := map[*tensor]plan.Value{}
	newValue := func(size int) plan.Value {
		sizes, lives.Shapes = append(sizes, size), append(lives.Shapes, plan.Shape{})
		return plan.Value(len(sizes) - 1)
	}
	declare := func(t *tensor) plan.Value {
		values[t] = newValue(roundUp(t.elements()*t.elementBytes(), alignment))
		p.largest = max(p.largest, t.elements())
		return values[t]
	}
	for _, t := range inputs {
		lives.Inputs = append(lives.Inputs, declare(t))
	}
	for _, o := range p.operations {
		var touched []plan.Value
		for _, t := range slices.Concat(o.reads, o.writes) {
			if _, known := values[t.root()]; !known {
				lives.Steps = append(lives.Steps, plan.Step{Out: declare(t.root()), Residual: plan.None})
			}
			touched = append(touched, values[t.root()])
		}
		lives.Steps = append(lives.Steps, plan.Step{In: touched, Out: newValue(0), Residual: plan.None})
	}
	lives.Output = values[output]
	buffers := lives.AssignBuffers(func(v plan.Value) int { return sizes[v] })
	p.sampleBytes, p.offsets = buffers.Total, map[*tensor]int{}
	for t, value := range values {
		p.offsets[t] = buffers.Offsets[value]
	}
}
