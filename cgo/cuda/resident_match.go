//go:build gpu

package cuda

import (
	"slices"

	"colep/internal/plan"
)

// residualStage is steps of a plan that one resident kernel can run: a first
// convolution or a strided block, then any number of basic blocks, then perhaps
// the mean of each channel. Nothing else reads the values between in and out.
type residualStage struct {
	steps   []int
	in, out plan.Value
	layers  []*layer // in the order that the kernel runs them
	blocks  int
	pooled  bool
}

// find returns the kernel's first stage that starts at step from or later, or nil.
func (k residentKernel) find(m *model, from int) *residualStage {
	for head := from; head < len(m.plan.Steps); head++ {
		s := k.stridedBlock(m, head)
		if k.samples() == 1 {
			s = k.stem(m, head)
		}
		if s == nil {
			continue
		}
		for k.addBlock(m, s) {
		}
		if s.blocks > 0 {
			k.addPool(m, s)
			return s
		}
	}
	return nil
}

// convolves reports whether a step, which may be -1, is a pending convolution
// of the input over the window, to an fp16 tensor of the kernel's shape.
func (k residentKernel) convolves(m *model, i int, in plan.Value, w plan.Window) bool {
	if i < 0 || m.done[i] {
		return false
	}
	step := &m.plan.Steps[i]
	out := m.tensors[step.Out]
	return step.Op == plan.Conv && step.In[0] == in && step.Window == w && out.Shape == k.shape() && out.half
}

// endsIn reports whether a step has that residual and activation.
func endsIn(step *plan.Step, residual plan.Value, activation plan.ActivationKind) bool {
	return step.Residual == residual && step.Activation.Kind == activation
}

// opens reports whether a step is a 3×3 convolution and a ReLU of an fp16 input
// with that pitch and a side that the stride turns into the kernel's.
func (k residentKernel) opens(m *model, i, stride, pitch int) bool {
	step := &m.plan.Steps[i]
	in := m.tensors[step.In[0]]
	return k.convolves(m, i, step.In[0], plan.Square(3, stride, 1)) && endsIn(step, plan.None, plan.ReLU) &&
		in.half && in.H == stride*k.side && in.W == in.H && in.pitch == pitch
}

// stem restates the image's 3×3 convolution as a 3×1 one over three pixels of
// four channels, as the kernel lays them out.
func (k residentKernel) stem(m *model, head int) *residualStage {
	if !k.opens(m, head, 1, 4) {
		return nil
	}
	step := &m.plan.Steps[head]
	channels := m.tensors[step.In[0]].C
	l := &layer{in: vector(16), window: plan.Window{H: 3, W: 1}, weights: make([]float32, k.channels*3*16), bias: step.Bias}
	for i, weight := range step.Weights {
		l.weights[i/channels/3*16+i/channels%3*4+i%channels] = weight
	}
	return &residualStage{steps: []int{head}, in: step.In[0], out: step.Out, layers: []*layer{l}}
}

// stridedBlock matches a block that halves the side and doubles the channels.
// Its sum is fused into the later of its second convolution and its shortcut.
func (k residentKernel) stridedBlock(m *model, head int) *residualStage {
	first := &m.plan.Steps[head]
	if !k.opens(m, head, 2, k.channels/2) || m.tensors[first.In[0]].C != k.channels/2 {
		return nil
	}
	second := m.onlyReader(first.Out)
	if !k.convolves(m, second, first.Out, plan.Square(3, 1, 1)) {
		return nil
	}
	for _, shortcut := range m.readers[first.In[0]] {
		earlier, later := &m.plan.Steps[min(second, shortcut)], &m.plan.Steps[max(second, shortcut)]
		if !endsIn(earlier, plan.None, plan.Identity) || !endsIn(later, earlier.Out, plan.ReLU) || m.onlyReader(earlier.Out) < 0 {
			continue
		}
		projection := k.projection(m, shortcut, first.In[0])
		if projection == nil {
			continue
		}
		// The second convolution goes on from the shortcut's sums.
		rest := m.plainLayer(second)
		for c, bias := range rest.bias {
			projection.bias[c] += bias
		}
		rest.bias = nil
		return &residualStage{
			steps: []int{head, second, shortcut}, in: first.In[0], out: later.Out,
			layers: []*layer{m.plainLayer(head), projection, rest}, blocks: 1,
		}
	}
	return nil
}

// projection is a shortcut as a strided 1×1 convolution, or nil. Padding with
// channels is one whose weights are 0 and 1, which loses nothing.
func (k residentKernel) projection(m *model, shortcut int, in plan.Value) *layer {
	step, window := &m.plan.Steps[shortcut], plan.Square(1, 2, 0)
	if k.convolves(m, shortcut, in, window) {
		return m.plainLayer(shortcut)
	}
	if step.Op != plan.Slice || step.Window != window || m.done[shortcut] {
		return nil
	}
	l := &layer{in: m.plan.Shapes[in], window: window, bias: make([]float32, k.channels)}
	l.weights = make([]float32, k.channels*l.in.C)
	for out := range k.channels {
		if c := out + step.ChannelOffset; c >= 0 && c < l.in.C {
			l.weights[out*l.in.C+c] = 1
		}
	}
	return l
}

// addBlock extends a stage if a basic block is all that reads its output.
func (k residentKernel) addBlock(m *model, s *residualStage) bool {
	readers, window := m.readers[s.out], plan.Square(3, 1, 1)
	if len(readers) != 2 || s.out == m.plan.Output {
		return false
	}
	first, second := &m.plan.Steps[readers[0]], &m.plan.Steps[readers[1]]
	if !k.convolves(m, readers[0], s.out, window) || !endsIn(first, plan.None, plan.ReLU) || m.onlyReader(first.Out) != readers[1] ||
		!k.convolves(m, readers[1], first.Out, window) || !endsIn(second, s.out, plan.ReLU) {
		return false
	}
	s.steps = append(s.steps, readers...)
	s.layers = append(s.layers, m.plainLayer(readers[0]), m.plainLayer(readers[1]))
	s.out = second.Out
	s.blocks++
	return true
}

// addPool extends a stage if all that reads its output takes each channel's mean.
func (k residentKernel) addPool(m *model, s *residualStage) {
	reader := m.onlyReader(s.out)
	if reader < 0 {
		return
	}
	pool := &m.plan.Steps[reader]
	w, out := pool.Window, m.tensors[pool.Out]
	whole := w.H == k.side && w.W == k.side && w.PadTop == 0 && w.PadLeft == 0
	if pool.Op == plan.AveragePool && whole && out.Shape == vector(k.channels) && out.half {
		s.steps, s.out, s.pooled = append(s.steps, reader), pool.Out, true
	}
}

// plainLayer is a convolution whose tensors have no padding.
func (m *model) plainLayer(i int) *layer {
	step := &m.plan.Steps[i]
	return &layer{in: m.plan.Shapes[step.In[0]], window: step.Window, weights: step.Weights, bias: slices.Clone(step.Bias)}
}
