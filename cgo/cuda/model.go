//go:build gpu

package cuda

import (
	"slices"

	"colep/internal/network/plan"
)

// model is a plan on its way to operations.
type model struct {
	plan    *plan.Plan
	tensors []*tensor    // by plan.Value
	readers [][]int      // the steps that read each value
	fused   map[int]bool // the steps that the kernel of an earlier one computes
	done    []bool       // the steps that the noise or a resident kernel covers
}

// newModel chooses the layout of each value. Pixels are padded to 16 bytes,
// which is what the kernels move at once.
func (b *builder) newModel(p *plan.Plan) *model {
	m := &model{plan: p, readers: make([][]int, len(p.Shapes)), fused: map[int]bool{}, done: make([]bool, len(p.Steps))}
	for i := range p.Steps {
		for _, value := range p.Steps[i].Reads() {
			m.readers[value] = append(m.readers[value], i)
		}
	}
	for _, shape := range p.Shapes {
		t := &tensor{Shape: shape, pitch: roundUp(shape.C, 4), half: b.half}
		if b.half {
			t.pitch = roundUp(shape.C, 8)
		}
		m.tensors = append(m.tensors, t)
	}
	if b.half {
		m.narrowLayouts()
	}
	return m
}

func (m *model) narrowLayouts() {
	for _, input := range m.plan.Inputs {
		m.pairPixels(input)
	}
	for i := range m.plan.Steps {
		step := &m.plan.Steps[i]
		if step.Out == m.plan.Output && len(m.readers[step.Out]) == 0 {
			m.tensors[step.Out].half = false // logits are not rounded
		} else if step.Residual == plan.None {
			m.pairPixels(step.Out)
		}
	}
}

// pairPixels pads a value of up to four channels, such as the image, to four
// instead of eight, if all its readers can take two pixels at a time.
func (m *model) pairPixels(value plan.Value) {
	t := m.tensors[value]
	if t.C > 4 || t.W%2 != 0 {
		return
	}
	for _, i := range m.readers[value] {
		step := &m.plan.Steps[i]
		if step.Residual != plan.None || step.Op == plan.Conv && step.Window.StrideW%2 != 0 && m.plan.Shapes[step.Out].W%2 != 0 {
			return
		}
	}
	t.pitch = 4
}

// at is the tensor of a value that may be plan.None.
func (m *model) at(value plan.Value) *tensor {
	if value == plan.None {
		return nil
	}
	return m.tensors[value]
}

// onlyReader is the pending step that alone needs a value, or -1.
func (m *model) onlyReader(value plan.Value) int {
	if readers := m.readers[value]; len(readers) == 1 && value != m.plan.Output && !m.done[readers[0]] {
		return readers[0]
	}
	return -1
}

// lower adds operations for the steps that are not done.
func (b *builder) lower(m *model) {
	for i := range m.plan.Steps {
		if m.done[i] || m.fused[i] || b.err != nil {
			continue
		}
		switch step := &m.plan.Steps[i]; {
		case step.Op == plan.Concat:
			b.concat(m, step)
		case step.Op == plan.GroupedConv:
			b.convolveGrouped(m, step)
		case step.Op == plan.MatMul:
			b.product(m, step)
		case pixelKernels[step.Op] != "":
			b.overPixels(m, step)
		case groupKernels[step.Op] != "":
			b.overGroups(m, step)
		case m.averagesChannels(step):
			b.channelMeans(m, step)
		case step.Op != plan.Conv && step.Op != plan.Dense:
			in, second, out := m.operands(step)
			b.mapTensors(step, in, second, out)
		case b.half:
			b.convolveHalf(m, step)
		default:
			b.convolveFloat(m, step)
		}
	}
}

// concat copies its inputs, unless they can be written in place to begin with.
func (b *builder) concat(m *model, step *plan.Step) {
	out := m.tensors[step.Out]
	var inputs []*tensor
	inPlace := out.H*out.W == 1
	for _, value := range step.In {
		t := m.tensors[value]
		// What the noise writes keeps its own memory.
		writer := slices.IndexFunc(m.plan.Steps, func(s plan.Step) bool { return s.Out == value })
		inPlace = inPlace && writer >= 0 && m.plan.Steps[writer].Op != plan.Concat &&
			(!m.done[writer] || !isNormalisation(&m.plan.Steps[writer])) &&
			t.C%8 == 0 && t.half == out.half && t.within == nil && !slices.Contains(inputs, t)
		inputs = append(inputs, t)
	}
	offset := 0
	for _, t := range inputs {
		if inPlace {
			t.within, t.start = out, offset
		} else {
			b.place(t, out, offset)
		}
		offset += t.Size() / (out.H * out.W)
	}
	if inPlace {
		b.add(operation{name: "nothing", reads: inputs, writes: []*tensor{out}, launch: func(batch) error { return nil }})
	}
}
