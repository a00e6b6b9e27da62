package cpu

// #include "batch.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"colep/internal/network/plan"
)

// builder lowers plans that share their inputs to one list of steps, which
// leaves their outputs side by side.
type builder struct {
	memory
	lanes    int
	bfloat16 bool  // the precision of products
	flops    int64 // of the plan that is being added
	steps    []step
	buffers  []*buffer
	inputs   []*buffer
	output   *buffer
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

func (b *builder) newTensor(elements int, paired bool) *buffer {
	tensor := b.newBuffer(vectorsFor(elements, paired))
	tensor.paired = paired
	return tensor
}

func (b *builder) emit(s step) {
	for _, used := range []*buffer{s.from, s.with, s.to} {
		if used != nil {
			used = cmp.Or(used.whole, used)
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
	b.flops = p.FLOPs()
	lastReads, paired := p.LastReads(), b.pairedValues(p)
	for stages := stagesOf(p, lastReads); len(stages) > 0; {
		chain, stripes := firstChain(p, stages, lastReads, b.lanes)
		stages = stages[len(chain):]
		final := chain[len(chain)-1]
		if final.mean != plan.None {
			size := p.Shapes[final.mean].Size()
			values[final.mean] = b.newBuffer(size)
			b.addCopy(nil, values[final.mean], spans{}.with(zeros, 0, size))
		}
		// Working in place keeps one tensor fewer in cache.
		out, v := final.main.Out, overwritable(&final.main)
		if stripes == nil && v != plan.None && lastReads[v] == final.last && !slices.Contains(p.Inputs, v) && paired[v] == paired[out] {
			values[out] = values[v]
		} else {
			values[out] = b.newTensor(p.Shapes[out].Size(), paired[out])
		}
		if stripes == nil {
			b.addStage(p, final, values)
		}
		for _, needed := range stripes {
			b.addStripe(p, chain, needed, values, paired)
		}
	}
	b.addCopy(values[p.Output], b.output, spans{}.with(0, column, p.OutputSize()))
}

// overwritable is an operand that the step's kernel can write its output over, or None.
func overwritable(s *plan.Step) plan.Value {
	switch {
	case s.Residual != plan.None && s.Residual != s.In[0]:
		return s.Residual
	case slices.Contains([]plan.Op{plan.Affine, plan.LayerNorm, plan.GroupNorm, plan.Multiply, plan.Softmax, plan.ActivationGradient}, s.Op):
		return s.In[0]
	}
	return plan.None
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
	plan.Multiply:            C.OP_MULTIPLY,
	plan.Softmax:             C.OP_SOFTMAX,
	plan.LayerNormGradient:   C.OP_NORMALIZE_GRADIENT,
	plan.GroupNormGradient:   C.OP_NORMALIZE_GRADIENT,
	plan.ActivationGradient:  C.OP_ACTIVATION_GRADIENT,
	plan.MaxPoolGradient:     C.OP_MAX_POOL_GRADIENT,
	plan.AveragePoolGradient: C.OP_AVERAGE_POOL_GRADIENT,
}

func (b *builder) addStep(p *plan.Plan, source *plan.Step, values []*buffer) {
	in, out := p.Shapes[source.In[0]], p.Shapes[source.Out]
	s := step{from: values[source.In[0]], to: values[source.Out]}
	s.setGeometry(in, out, source.Window)
	s.epsilon = C.float(source.Epsilon)
	if source.Op == plan.GroupNorm || source.Op == plan.GroupNormGradient {
		s.groups = C.int32_t(source.Groups)
	}
	if source.Residual != plan.None {
		s.has_residual, s.with = true, values[source.Residual]
	} else if len(source.In) > 1 {
		s.with, s.second_shape = values[source.In[1]], lowerShape(p.Shapes[source.In[1]])
	}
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
	case plan.Conv, plan.Dense, plan.Affine, plan.LayerNorm, plan.GroupNorm:
		b.addWeighted(s, *source, in, out)
	case plan.GroupedConv:
		b.addGrouped(s, *source, in, out)
	case plan.MatMul:
		b.lowerMatMul(&s, source.Product, in, p.Shapes[source.In[1]], out)
		b.emit(s)
	case plan.Resample:
		s.op, s.rows, s.columns = C.OP_RESAMPLE, b.lowerTaps(source.Rows, in.W*in.C), b.lowerTaps(source.Columns, in.C)
		b.emit(s)
	default:
		s.op, s.count_padding, s.activation = translate(simpleOps, source.Op), C.bool(source.CountPadding), lowerActivation(source.Of)
		b.emit(s)
	}
}

// describe fills in what all weighted steps have.
func (b *builder) describe(s *step, source plan.Step, in, out plan.Shape) {
	s.setGeometry(in, out, source.Window)
	if source.Activation.Kind != plan.ReLU {
		s.floor, s.activation = C.float(math.Inf(-1)), lowerActivation(source.Activation)
	}
	if source.Activation.Kind == plan.GELU && s.to != nil && s.to.paired {
		s.activation.kind = C.COARSE_GELU
	}
	s.bias = floats(store(&b.memory, source.Bias))
}

// addWeighted takes of the grouped convolutions only the depthwise ones.
func (b *builder) addWeighted(s step, source plan.Step, in, out plan.Shape) {
	b.describe(&s, source, in, out)
	layer := b.inPrecision(convolution{in: in, out: out, window: source.Window, weights: source.Weights})
	switch {
	case source.Op == plan.Affine:
		s.op, s.weights = C.OP_AFFINE, floats(store(&b.memory, source.Weights))
	case source.Op == plan.LayerNorm || source.Op == plan.GroupNorm:
		s.op, s.weights = C.OP_NORMALIZE, floats(store(&b.memory, source.Weights))
		if s.to.paired {
			s.room = b.newBuffer(out.C)
		}
	case source.Op == plan.Dense:
		b.lowerDense(&s, source.Weights)
	case source.Op == plan.GroupedConv:
		b.lowerDepthwise(&s, layer)
	case layer.suitsWinograd() && (layer.pairsTiles() || !s.hasPairs()): // a stripe may suit it where the whole does not
		b.lowerWinograd(&s, layer)
	default:
		layer = b.takePairs(&s, layer)
		b.lowerDirect(&s, layer, layer.pixelPairs())
	}
	b.emit(s)
}

func (s *step) hasPairs() bool { return s.from.paired || s.to.paired || s.with != nil && s.with.paired }

func lowerShape(shape plan.Shape) C.struct_shape {
	return C.struct_shape{C.int32_t(shape.H), C.int32_t(shape.W), C.int32_t(shape.C)}
}

func (s *step) setGeometry(in, out plan.Shape, w plan.Window) {
	s.in_shape, s.out_shape = lowerShape(in), lowerShape(out)
	s.window = C.struct_window{
		C.int32_t(w.H), C.int32_t(w.W), C.int32_t(w.StrideH), C.int32_t(w.StrideW), C.int32_t(w.PadTop), C.int32_t(w.PadLeft),
	}
}

var activationKinds = map[plan.ActivationKind]C.enum_activation_kind{
	plan.Identity: C.IDENTITY, plan.ReLU: C.RELU, plan.LeakyReLU: C.LEAKY_RELU,
	plan.Clip: C.CLIP, plan.Sigmoid: C.SIGMOID, plan.Tanh: C.TANH,
	plan.SiLU: C.SILU, plan.GELU: C.GELU, plan.TanhGELU: C.TANH_GELU, plan.HardSwish: C.HARD_SWISH,
	plan.ELU: C.ELU, plan.Sqrt: C.SQUARE_ROOT, plan.Reciprocal: C.RECIPROCAL, plan.Softplus: C.SOFTPLUS,
}

func lowerActivation(a plan.Activation) C.struct_activation {
	return C.struct_activation{translate(activationKinds, a.Kind), C.float(a.Slope), C.float(a.Min), C.float(a.Max)}
}
