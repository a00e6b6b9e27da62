package cpu

// #include "batch.h"
import "C"

import (
	"fmt"
	"math"
	"slices"

	"colep/internal/network/plan"
)

// builder lowers plans that share their inputs to one list of steps, which
// leaves their outputs side by side.
type builder struct {
	memory
	lanes   int
	steps   []step
	buffers []*buffer
	inputs  []*buffer
	output  *buffer
}

// kernelStep names the C type, which cgo does not let a struct embed directly.
type kernelStep = C.struct_step

// step is a C step whose tensors have no place yet.
type step struct {
	kernelStep
	from, with, to, room *buffer // in, second, out and scratch
}

// afterSteps is the life's end of a buffer that is read when all steps have run.
const afterSteps = math.MaxInt32

func newBuilder(lanes, outputSize int, inputs ...plan.Shape) *builder {
	b := &builder{lanes: lanes}
	for _, shape := range inputs {
		b.inputs = append(b.inputs, b.addBuffer(buffer{size: shape.Size(), first: -1, last: -1, perGroup: true}))
	}
	b.output = b.addBuffer(buffer{size: outputSize, first: -1, last: afterSteps, perGroup: true})
	return b
}

func (b *builder) addBuffer(added buffer) *buffer {
	b.buffers = append(b.buffers, &added)
	return &added
}

// newBuffer makes a buffer for the step that is emitted next.
func (b *builder) newBuffer(size int) *buffer {
	return b.addBuffer(buffer{size: size, first: len(b.steps), last: len(b.steps)})
}

func (b *builder) emit(s step) {
	for _, used := range []*buffer{s.from, s.with, s.to} {
		if used != nil {
			used.last = max(used.last, len(b.steps))
			used.perGroup = used.perGroup || bool(s.across_groups)
		}
	}
	b.steps = append(b.steps, s)
}

// addPlan appends a valid plan whose output starts at the given column.
func (b *builder) addPlan(p *plan.Plan, column int) {
	values := make([]*buffer, len(p.Shapes))
	for i, input := range p.Inputs {
		values[input] = b.inputs[i]
	}
	lastReads := p.LastReads()
	for i := range p.Steps {
		source := &p.Steps[i]
		// Adding to a residual in place keeps one tensor fewer in cache.
		if r := source.Residual; r != plan.None && lastReads[r] == i && r != source.In[0] && !slices.Contains(p.Inputs, r) {
			values[source.Out] = values[r]
		} else {
			values[source.Out] = b.newBuffer(p.Shapes[source.Out].Size())
		}
		b.addStep(p, source, values)
	}
	b.addCopy(values[p.Output], b.output, spans{}.with(0, column, p.OutputSize()))
}

// translate gives the kernels' name for a kind. Plans and jobs are validated
// first, so a kind that is missing is a mistake in the table.
func translate[Kind comparable, Name any](table map[Kind]Name, kind Kind) Name {
	name, known := table[kind]
	if !known {
		panic(fmt.Sprintf("the CPU has no kernel for the %T %v", kind, kind))
	}
	return name
}

var simpleOps = map[plan.Op]C.enum_op{
	plan.MaxPool:             C.OP_MAX_POOL,
	plan.AveragePool:         C.OP_AVERAGE_POOL,
	plan.ActivationGradient:  C.OP_ACTIVATION_GRADIENT,
	plan.MaxPoolGradient:     C.OP_MAX_POOL_GRADIENT,
	plan.AveragePoolGradient: C.OP_AVERAGE_POOL_GRADIENT,
}

func (b *builder) addStep(p *plan.Plan, source *plan.Step, values []*buffer) {
	in, out := p.Shapes[source.In[0]], p.Shapes[source.Out]
	s := step{from: values[source.In[0]], to: values[source.Out]}
	s.setGeometry(in, out, source.Window)
	switch source.Op {
	case plan.Slice:
		b.addCopy(s.from, s.to, sliceSpans(source, in, out))
	case plan.Gather:
		b.addCopy(s.from, s.to, gatherSpans(source.Index))
	case plan.Concat:
		start := 0
		for _, value := range source.In {
			share := p.Shapes[value].Size() / (out.H * out.W)
			b.addCopy(values[value], s.to, concatSpans(out, start, share))
			start += share
		}
	case plan.Conv, plan.Dense, plan.Affine:
		if source.Residual != plan.None {
			s.has_residual, s.with = true, values[source.Residual]
		}
		b.addWeighted(s, p, source)
	default:
		if len(source.In) > 1 {
			s.with = values[source.In[1]]
		}
		s.op, s.count_padding, s.activation = translate(simpleOps, source.Op), C.bool(source.CountPadding), lowerActivation(source.Of)
		b.emit(s)
	}
}

// addWeighted fuses a ReLU into the step, and gives any other activation a
// step of its own.
func (b *builder) addWeighted(s step, p *plan.Plan, source *plan.Step) {
	kind := source.Activation.Kind
	if kind != plan.ReLU {
		s.floor = C.float(math.Inf(-1))
	}
	s.bias = floats(store(&b.memory, source.Bias))
	layer := convolution{p.Shapes[source.In[0]], p.Shapes[source.Out], source.Window, source.Weights}
	switch {
	case source.Op == plan.Affine:
		s.op, s.weights = C.OP_AFFINE, floats(store(&b.memory, source.Weights))
	case source.Op == plan.Dense:
		b.lowerDense(&s, source.Weights, p.FLOPs())
	case layer.suitsWinograd():
		b.lowerWinograd(&s, layer)
	default:
		b.lowerDirect(&s, layer, layer.pairs())
	}
	b.emit(s)

	if kind != plan.Identity && kind != plan.ReLU {
		activate := step{to: s.to}
		activate.op, activate.out_shape, activate.activation = C.OP_ACTIVATE, s.out_shape, lowerActivation(source.Activation)
		b.emit(activate)
	}
}

func (s *step) setGeometry(in, out plan.Shape, w plan.Window) {
	s.in_shape = C.struct_shape{C.int32_t(in.H), C.int32_t(in.W), C.int32_t(in.C)}
	s.out_shape = C.struct_shape{C.int32_t(out.H), C.int32_t(out.W), C.int32_t(out.C)}
	s.window = C.struct_window{
		C.int32_t(w.H), C.int32_t(w.W), C.int32_t(w.StrideH), C.int32_t(w.StrideW), C.int32_t(w.PadTop), C.int32_t(w.PadLeft),
	}
}

var activationKinds = map[plan.ActivationKind]C.enum_activation_kind{
	plan.Identity: C.IDENTITY, plan.ReLU: C.RELU, plan.LeakyReLU: C.LEAKY_RELU,
	plan.Clip: C.CLIP, plan.Sigmoid: C.SIGMOID, plan.Tanh: C.TANH,
}

func lowerActivation(a plan.Activation) C.struct_activation {
	return C.struct_activation{translate(activationKinds, a.Kind), C.float(a.Slope), C.float(a.Min), C.float(a.Max)}
}
