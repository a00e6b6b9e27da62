package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"colep/internal/input/extent"
)

// MaxTensor is the most elements in one sample's tensor, or along one side of
// a window.
const MaxTensor = extent.MaxSize

var opNames = map[Op]string{
	Conv: "Conv", Dense: "Dense", Affine: "Affine", MaxPool: "MaxPool", AveragePool: "AveragePool",
	Slice: "Slice", Gather: "Gather", Concat: "Concat",
	ActivationGradient: "ActivationGradient", MaxPoolGradient: "MaxPoolGradient", AveragePoolGradient: "AveragePoolGradient",
	GroupedConv: "GroupedConv", LayerNorm: "LayerNorm", GroupNorm: "GroupNorm", Multiply: "Multiply", MatMul: "MatMul",
	Softmax: "Softmax", Resample: "Resample", LayerNormGradient: "LayerNormGradient", GroupNormGradient: "GroupNormGradient",
}

func (op Op) String() string { return cmp.Or(opNames[op], fmt.Sprintf("Op(%d)", int(op))) }

// Validate checks all that a device relies on: every value is written once,
// before it is read; a step writes the output; lengths and shapes agree;
// numbers are finite; only Slice has negative pads; and every window of a pool
// covers an input. (A convolution's window may lie wholly in the padding.)
func (p *Plan) Validate() error {
	for _, shape := range p.Shapes {
		if !shape.Valid() {
			return fmt.Errorf("a tensor of %v is empty or has more than %d elements", shape, MaxTensor)
		}
	}
	if len(p.Inputs) == 0 {
		return errors.New("the plan has no input")
	}
	written := make([]bool, len(p.Shapes))
	write := func(value Value) bool {
		if !p.has(value) || written[value] {
			return false
		}
		written[value] = true
		return true
	}
	for _, input := range p.Inputs {
		if !write(input) {
			return fmt.Errorf("input %d is unknown or repeated", input)
		}
	}
	for i := range p.Steps {
		step := &p.Steps[i]
		var err error
		switch {
		case slices.ContainsFunc(step.Reads(), func(v Value) bool { return !p.has(v) || !written[v] }):
			err = errors.New("it reads a value that is not yet written")
		case !write(step.Out):
			err = errors.New("its output is unknown or already written")
		default:
			err = p.checkStep(step)
		}
		if err != nil {
			return fmt.Errorf("step %d (%v %q): %w", i, step.Op, step.Name, err)
		}
	}
	if !p.has(p.Output) || !written[p.Output] || slices.Contains(p.Inputs, p.Output) {
		return errors.New("no step writes the output")
	}
	for _, port := range p.Ports {
		if port.Offset < 0 || port.Width < 1 || port.Offset+port.Width > p.OutputSize() {
			return fmt.Errorf("port %q lies outside the output", port.Name)
		}
	}
	return nil
}

func (p *Plan) has(value Value) bool { return value >= 0 && int(value) < len(p.Shapes) }

func (p *Plan) checkStep(s *Step) error {
	operands := 1
	switch s.Op {
	case Multiply, MatMul, ActivationGradient, MaxPoolGradient, LayerNormGradient, GroupNormGradient:
		operands = 2
	case Concat:
		operands = max(1, len(s.In))
	}
	if len(s.In) != operands {
		return fmt.Errorf("it has %d operands and needs %d", len(s.In), operands)
	}
	if !s.Op.Weighted() && (s.Residual != None || s.Activation.Kind != Identity) {
		return errors.New("it cannot have a residual or an activation")
	}
	in, out, w := p.Shapes[s.In[0]], p.Shapes[s.Out], s.Window
	if s.Residual != None && p.Shapes[s.Residual] != out {
		return fmt.Errorf("its residual is %v and its output %v", p.Shapes[s.Residual], out)
	}
	switch s.Op {
	case Conv:
		if err := w.check(); err != nil {
			return err
		}
		return s.checkWeights(out.C, Shape{H: w.H, W: w.W, C: in.C}.Size())
	case GroupedConv:
		if err := errors.Join(w.check(), s.checkGroups(in, out)); err != nil {
			return err
		}
		return s.checkWeights(out.C, Shape{H: w.H, W: w.W, C: in.C / s.Groups}.Size())
	case LayerNorm, GroupNorm, LayerNormGradient, GroupNormGradient:
		return p.checkNorm(s)
	case Multiply:
		return errors.Join(sameShape(in, out), checkRepeats(p.Shapes[s.In[1]], out))
	case MatMul:
		return s.Product.check(in, p.Shapes[s.In[1]], out)
	case Softmax:
		return sameShape(in, out)
	case Resample:
		return errors.Join(sameShape(Shape{H: out.H, W: out.W, C: in.C}, out), checkTaps(s.Rows, in.H, out.H), checkTaps(s.Columns, in.W, out.W))
	case Dense:
		return s.checkWeights(out.Size(), in.Size())
	case Affine:
		return errors.Join(sameShape(in, out), s.checkWeights(out.C, 1))
	case MaxPool, AveragePool:
		return w.checkPool(in, out)
	case Slice:
		if min(w.StrideH, w.StrideW) < 1 {
			return errors.New("its strides must be positive")
		}
		return nil
	case Gather:
		if len(s.Index) != out.Size() || int(slices.Max(s.Index)) >= in.Size() {
			return errors.New("its index does not fit its input and output")
		}
		return nil
	case Concat:
		return p.checkConcat(s)
	case ActivationGradient:
		return errors.Join(sameShape(in, out), sameShape(p.Shapes[s.In[1]], out), s.Of.check())
	case MaxPoolGradient:
		return errors.Join(sameShape(p.Shapes[s.In[1]], out), w.checkPool(out, in))
	case AveragePoolGradient:
		return w.checkPool(out, in)
	}
	return errors.New("its operation is unknown")
}

func sameShape(a, b Shape) error {
	if a != b {
		return fmt.Errorf("the shapes %v and %v must be equal", a, b)
	}
	return nil
}

func (s *Step) checkWeights(rows, columns int) error {
	if len(s.Bias) != rows || len(s.Weights)/rows != columns || len(s.Weights)%rows != 0 {
		return fmt.Errorf("it has %d weights and %d biases, and needs %d×%d and %d",
			len(s.Weights), len(s.Bias), rows, columns, rows)
	}
	for _, list := range [][]float32{s.Weights, s.Bias} {
		for _, x := range list {
			if x-x != 0 {
				return errors.New("a weight is NaN or infinite")
			}
		}
	}
	return s.Activation.check()
}

func (p *Plan) checkConcat(s *Step) error {
	out := p.Shapes[s.Out]
	total := 0
	for _, in := range s.In {
		if p.Shapes[in].Size()%(out.H*out.W) != 0 {
			return fmt.Errorf("an input of %v cannot be shared among the rows of %v", p.Shapes[in], out)
		}
		total += p.Shapes[in].Size()
	}
	if total != out.Size() {
		return fmt.Errorf("its inputs have %d elements and its output %d", total, out.Size())
	}
	return nil
}

func (w Window) check() error {
	if !(Shape{H: w.H, W: w.W, C: 1}).Valid() || min(w.StrideH, w.StrideW) < 1 || min(w.PadTop, w.PadLeft) < 0 ||
		max(w.StrideH, w.StrideW, w.PadTop, w.PadLeft) > MaxTensor {
		return fmt.Errorf("its window %+v is out of range", w)
	}
	return nil
}

func (w Window) checkPool(in, out Shape) error {
	if err := w.check(); err != nil {
		return err
	}
	if in.C != out.C {
		return fmt.Errorf("it pools %d channels into %d", in.C, out.C)
	}
	if w.PadTop >= w.H || w.PadLeft >= w.W ||
		(out.H-1)*w.StrideH-w.PadTop >= in.H || (out.W-1)*w.StrideW-w.PadLeft >= in.W {
		return errors.New("one of its windows covers only padding")
	}
	return nil
}

func (p *Plan) checkNorm(s *Step) error {
	in, out := p.Shapes[s.In[0]], p.Shapes[s.Out]
	if !(s.Epsilon >= 0 && s.Epsilon <= math.MaxFloat32) {
		return fmt.Errorf("its epsilon is %g", s.Epsilon)
	}
	if s.Op == GroupNorm || s.Op == GroupNormGradient {
		if err := s.checkGroups(in, out); err != nil {
			return err
		}
	}
	if s.Op.Weighted() {
		return errors.Join(sameShape(in, out), s.checkWeights(out.C, 1))
	}
	return errors.Join(sameShape(in, out), sameShape(p.Shapes[s.In[1]], out))
}

func (s *Step) checkGroups(in, out Shape) error {
	if s.Groups < 1 || in.C%s.Groups != 0 || out.C%s.Groups != 0 {
		return fmt.Errorf("%d groups do not divide %d and %d channels", s.Groups, in.C, out.C)
	}
	return nil
}

func checkRepeats(part, whole Shape) error {
	if part.H != 1 && part.H != whole.H || part.W != 1 && part.W != whole.W || part.C != 1 && part.C != whole.C {
		return fmt.Errorf("%v cannot be repeated to fill %v", part, whole)
	}
	return nil
}

func checkTaps(lists [][]Tap, in, out int) error {
	bad := func(tap Tap) bool { return tap.From < 0 || int(tap.From) >= in || tap.Weight-tap.Weight != 0 }
	if len(lists) != out || slices.ContainsFunc(lists, func(taps []Tap) bool { return slices.ContainsFunc(taps, bad) }) {
		return errors.New("its taps do not fit its input and output")
	}
	return nil
}
