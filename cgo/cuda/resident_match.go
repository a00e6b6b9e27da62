//go:build gpu

package cuda

import (
	"slices"

	"colep/internal/network/plan"
)

// matchedStage is steps of a plan that one resident kernel can run. Nothing else
// reads the values between in and out.
type matchedStage struct {
	steps    []int
	in, out  plan.Value
	layers   []*layer // in the order that the kernel runs them
	blocks   int
	averaged bool
}

// find returns the kernel's first stage that starts at step from or later, or nil.
func (k residentKernel) find(m *model, from int) *matchedStage {
	match := k.residual
	if k.family == "pooled" {
		match = k.pooled
	}
	for head := from; head < len(m.plan.Steps); head++ {
		if s := match(m, head); s != nil {
			return s
		}
	}
	return nil
}

// residual matches a stem or a strided block, then basic blocks, then perhaps
// the mean of each channel.
func (k residentKernel) residual(m *model, head int) *matchedStage {
	open := k.stridedBlock
	if k.samples() == 1 {
		open = k.stem
	}
	s := open(m, head)
	if s == nil {
		return nil
	}
	for k.addBlock(m, s) {
	}
	if s.blocks == 0 {
		return nil
	}
	k.addMeans(m, s)
	return s
}

// pooled matches a stem or a convolution that doubles the channels, a second
// convolution, and a 2×2 max pool.
func (k residentKernel) pooled(m *model, head int) *matchedStage {
	open := k.doubling
	if k.samples() == 1 {
		open = k.stem
	}
	s := open(m, head)
	if s == nil {
		return nil
	}
	second := m.onlyReader(s.out)
	if !k.convolves(m, second, s.out, k.square(1)) || !endsIn(&m.plan.Steps[second], plan.None, plan.ReLU) {
		return nil
	}
	reader := m.onlyReader(m.plan.Steps[second].Out)
	if reader < 0 {
		return nil
	}
	pool := &m.plan.Steps[reader]
	out := m.tensors[pool.Out]
	if pool.Op != plan.MaxPool || pool.Window != plan.Square(2, 2, 0) || out.H != k.side/2 || out.W != out.H || !out.half {
		return nil
	}
	s.steps, s.layers, s.out = append(s.steps, second, reader), append(s.layers, m.plainLayer(second)), pool.Out
	return s
}

func (k residentKernel) square(stride int) plan.Window {
	return plan.Square(k.window, stride, k.window/2)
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

// opens reports whether a step is the kernel's convolution and a ReLU, of an fp16
// input with that pitch and a side that the stride turns into the kernel's.
func (k residentKernel) opens(m *model, i, stride, pitch int) bool {
	step := &m.plan.Steps[i]
	in := m.tensors[step.In[0]]
	return k.convolves(m, i, step.In[0], k.square(stride)) && endsIn(step, plan.None, plan.ReLU) &&
		in.half && in.H == stride*k.side && in.W == in.H && in.pitch == pitch
}

// doubles is opens for an input of half the kernel's channels.
func (k residentKernel) doubles(m *model, i, stride int) bool {
	return k.opens(m, i, stride, k.channels/2) && m.tensors[m.plan.Steps[i].In[0]].C == k.channels/2
}

func (k residentKernel) doubling(m *model, head int) *matchedStage {
	if !k.doubles(m, head, 1) {
		return nil
	}
	step := &m.plan.Steps[head]
	return &matchedStage{steps: []int{head}, in: step.In[0], out: step.Out, layers: []*layer{m.plainLayer(head)}}
}

// stem restates a convolution of up to three channels as one over a single
// column, whose 16 channels are a row of the window as load_image lays it out.
func (k residentKernel) stem(m *model, head int) *matchedStage {
	step := &m.plan.Steps[head]
	channels := m.tensors[step.In[0]].C
	if !k.opens(m, head, 1, 4) || channels > 3 {
		return nil
	}
	l := &layer{in: vector(matrixTerms), window: plan.Window{H: k.window, W: 1}, bias: step.Bias}
	l.weights = make([]float32, k.channels*l.depth())
	for i, weight := range step.Weights {
		tap, c := i/channels, i%channels
		windowRow, x := tap/k.window, tap%k.window // rows count on through the output channels
		l.weights[windowRow*matrixTerms+stemTerm(x, c)] = weight
	}
	return &matchedStage{steps: []int{head}, in: step.In[0], out: step.Out, layers: []*layer{l}}
}

// stemTerm is where load_image puts channel c of a window row's pixel x: five
// pixels' first two channels come in pairs, and then their third.
func stemTerm(x, c int) int {
	const widestRow = 5
	if c < 2 {
		return 2*x + c
	}
	return 2*widestRow + x
}

// stridedBlock matches a block that halves the side and doubles the channels.
// Its sum is fused into the later of its second convolution and its shortcut.
func (k residentKernel) stridedBlock(m *model, head int) *matchedStage {
	first := &m.plan.Steps[head]
	if !k.doubles(m, head, 2) {
		return nil
	}
	second := m.onlyReader(first.Out)
	if !k.convolves(m, second, first.Out, k.square(1)) {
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
		return &matchedStage{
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
func (k residentKernel) addBlock(m *model, s *matchedStage) bool {
	readers, window := m.readers[s.out], k.square(1)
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

// addMeans extends a stage if all that reads its output takes each channel's mean.
func (k residentKernel) addMeans(m *model, s *matchedStage) {
	reader := m.onlyReader(s.out)
	if reader < 0 {
		return
	}
	pool := &m.plan.Steps[reader]
	w, out := pool.Window, m.tensors[pool.Out]
	whole := w.H == k.side && w.W == k.side && w.PadTop == 0 && w.PadLeft == 0
	if pool.Op == plan.AveragePool && whole && out.Shape == vector(k.channels) && out.half {
		s.steps, s.out, s.averaged = append(s.steps, reader), pool.Out, true
	}
}

// plainLayer is a convolution whose tensors have no padding.
func (m *model) plainLayer(i int) *layer {
	step := &m.plan.Steps[i]
	return &layer{in: m.plan.Shapes[step.In[0]], window: step.Window, weights: step.Weights, bias: slices.Clone(step.Bias)}
}
