package onnx

import (
	"slices"

	"colep/internal/network/plan"
)

// fuser merges steps into the steps that read them. The merged step takes the
// reader's place, where all its operands are ready; the other is left unread.
type fuser struct {
	*plan.Plan
	writer []*plan.Step // by value
	reads  []int
}

// fuse rewrites a plan whose weights nothing else holds.
func fuse(p *plan.Plan) (*plan.Plan, error) {
	f := fuser{Plan: p, writer: make([]*plan.Step, len(p.Shapes)), reads: make([]int, len(p.Shapes))}
	f.reads[p.Output]++
	for i := range p.Steps {
		f.writer[p.Steps[i].Out] = &p.Steps[i]
		for _, read := range p.Steps[i].Reads() {
			f.reads[read]++
		}
	}
	for i := range p.Steps {
		switch step := &p.Steps[i]; step.Op {
		case plan.Conv, plan.GroupedConv:
			f.absorbPadding(step)
		case plan.Affine:
			f.absorbAffine(step)
		}
	}
	p = p.Pruned().Narrowed()
	return p, p.Validate()
}

// open returns the step that writes a value, if it has weights, no activation
// yet, and one reader.
func (f fuser) open(value plan.Value) *plan.Step {
	if w := f.writer[value]; w != nil && f.reads[value] == 1 && w.Op.Weighted() && w.Activation.Kind == plan.Identity {
		return w
	}
	return nil
}

func all(values []float32, x float32) bool {
	return !slices.ContainsFunc(values, func(value float32) bool { return value != x })
}

// absorbAffine folds a batch norm, a bias, a residual or an activation into the
// layer before it.
func (f fuser) absorbAffine(s *plan.Step) {
	unscaled := all(s.Weights, 1)
	if unscaled && all(s.Bias, 0) && s.Residual == plan.None && f.activateBeforePool(s) {
		return
	}
	if f.scaleProduct(s) {
		return
	}
	fits := func(layer *plan.Step) bool {
		return layer != nil && (layer.Residual == plan.None || unscaled && s.Residual == plan.None)
	}
	if !fits(f.open(s.In[0])) && unscaled && s.Residual != plan.None {
		s.In[0], s.Residual = s.Residual, s.In[0]
	}
	layer := f.open(s.In[0])
	if !fits(layer) {
		return
	}
	columns := len(layer.Weights) / len(layer.Bias)
	for row := range layer.Bias {
		scale, shift := s.Weights[row%len(s.Weights)], s.Bias[row%len(s.Bias)]
		// The product is exact in float64, so no machine's fused multiply-add changes the sum.
		layer.Bias[row] = float32(float64(scale)*float64(layer.Bias[row]) + float64(shift))
		for i := row * columns; i < (row+1)*columns && scale != 1; i++ {
			layer.Weights[i] *= scale
		}
	}
	merged := *layer
	merged.Out, merged.Activation, merged.Residual = s.Out, s.Activation, max(s.Residual, layer.Residual)
	*s = merged
}

// scaleProduct folds a plain scaling into the MatMul before it.
func (f fuser) scaleProduct(s *plan.Step) bool {
	product := f.writer[s.In[0]]
	if product == nil || product.Op != plan.MatMul || f.reads[product.Out] != 1 ||
		!all(s.Weights, s.Weights[0]) || !all(s.Bias, 0) || s.Residual != plan.None || s.Activation.Kind != plan.Identity {
		return false
	}
	merged := *product
	merged.Out = s.Out
	merged.Product.Scale *= s.Weights[0]
	*s = merged
	return true
}

// activateBeforePool moves an activation from after a max pool into the layer
// before it. They commute, since no basic activation decreases.
func (f fuser) activateBeforePool(s *plan.Step) bool {
	pool := f.writer[s.In[0]]
	if pool == nil || !s.Activation.Kind.Basic() || pool.Op != plan.MaxPool || f.reads[pool.Out] != 1 || f.open(pool.In[0]) == nil {
		return false
	}
	f.open(pool.In[0]).Activation = s.Activation
	merged := *pool
	merged.Out = s.Out
	*s = merged
	return true
}

// absorbPadding turns a Slice that only surrounds its input with zeros into a
// convolution's own padding.
func (f fuser) absorbPadding(s *plan.Step) {
	pad := f.writer[s.In[0]]
	if pad == nil || pad.Op != plan.Slice {
		return
	}
	in, out, w := f.Shapes[pad.In[0]], f.Shapes[pad.Out], pad.Window
	if w.StrideH != 1 || w.StrideW != 1 || pad.ChannelOffset != 0 || in.C != out.C ||
		min(w.PadTop, w.PadLeft, out.H-in.H-w.PadTop, out.W-in.W-w.PadLeft) < 0 {
		return
	}
	s.In[0] = pad.In[0]
	f.reads[pad.In[0]]++
	s.Window.PadTop += w.PadTop
	s.Window.PadLeft += w.PadLeft
}
