package plan

import (
	"fmt"
	"slices"
)

// Builder assembles a plan step by step. It checks nothing until Finish.
type Builder struct{ plan Plan }

// NewBuilder starts a plan, and returns the value that is its image.
func NewBuilder(image Shape) (*Builder, Value) {
	b := &Builder{}
	return b, b.Input(image)
}

// Input declares a further input.
func (b *Builder) Input(shape Shape) Value {
	value := b.value(shape)
	b.plan.Inputs = append(b.plan.Inputs, value)
	return value
}

// Shape is the shape of a value.
func (b *Builder) Shape(value Value) Shape { return b.plan.Shapes[value] }

// Add appends a step without a residual, and returns its output. It sets the
// step's Out and Residual.
func (b *Builder) Add(step Step, out Shape) Value { return b.AddResidual(step, out, None) }

// AddResidual is Add for a step with a residual, which may be None.
func (b *Builder) AddResidual(step Step, out Shape, residual Value) Value {
	step.Out, step.Residual = b.value(out), residual
	b.plan.Steps = append(b.plan.Steps, step)
	return step.Out
}

// Finish returns the validated plan, less the steps that the output does not
// need. Without ports, one port named "output" spans the output.
func (b *Builder) Finish(output Value, ports ...Port) (*Plan, error) {
	p := b.plan
	p.Output, p.Ports = output, ports
	if len(ports) == 0 && p.has(output) {
		p.Ports = []Port{{Name: "output", Width: p.OutputSize()}}
	}
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return p.Pruned(), nil
}

func (b *Builder) value(shape Shape) Value {
	b.plan.Shapes = append(b.plan.Shapes, shape)
	return Value(len(b.plan.Shapes) - 1)
}

// Reads lists the values that a step reads: In, then any residual.
func (s *Step) Reads() []Value {
	if s.Residual == None {
		return s.In
	}
	return append(slices.Clip(s.In), s.Residual)
}

// Square is a size×size window with equal strides and pads.
func Square(size, stride, pad int) Window {
	return Window{H: size, W: size, StrideH: stride, StrideW: stride, PadTop: pad, PadLeft: pad}
}

// Over is the shape that the window gives on an input with so much padding at
// the bottom and right.
func (w Window) Over(in Shape, padBottom, padRight, channels int) Shape {
	return Shape{
		H: (in.H+w.PadTop+padBottom-w.H)/w.StrideH + 1,
		W: (in.W+w.PadLeft+padRight-w.W)/w.StrideW + 1,
		C: channels,
	}
}

// Unchanged is an Affine step that copies its input, to carry a residual or an
// activation.
func Unchanged(name string, in Value, channels int) Step {
	return Step{
		Op: Affine, Name: name, In: []Value{in},
		Weights: slices.Repeat([]float32{1}, channels), Bias: make([]float32, channels),
	}
}

// Normalization is the Affine step, without its operand, that maps each channel
// to (x − mean)/std. Each list has one number, or one per channel.
func Normalization(channels int, mean, std []float64) (Step, error) {
	for _, list := range [][]float64{mean, std} {
		if len(list) != 1 && len(list) != channels {
			return Step{}, fmt.Errorf("normalisation gives %d numbers for an image of %d channels", len(list), channels)
		}
	}
	step := Unchanged("normalize", None, channels)
	for c := range channels {
		m, s := mean[c%len(mean)], std[c%len(std)]
		if !(s > 0) {
			return Step{}, fmt.Errorf("normalisation has the standard deviation %g, which must be positive", s)
		}
		step.Weights[c], step.Bias[c] = float32(1/s), float32(-m/s)
	}
	return step, nil
}

// Normalized returns a copy of the plan that starts with a Normalization of the
// image. The copy shares the plan's weights.
func (p *Plan) Normalized(mean, std []float64) (*Plan, error) {
	shape := p.InputShape()
	step, err := Normalization(shape.C, mean, std)
	if err != nil {
		return nil, err
	}
	b, image := NewBuilder(shape)
	step.In = []Value{image}
	renamed := make([]Value, len(p.Shapes))
	for _, input := range p.Inputs[1:] {
		renamed[input] = b.Input(p.Shapes[input])
	}
	renamed[p.Inputs[0]] = b.Add(step, shape)
	for _, step := range p.Steps {
		b.copyStep(p.Shapes[step.Out], step, renamed)
	}
	return b.Finish(renamed[p.Output], p.Ports...)
}

// Then returns the plan that feeds p's output to each of the next plans, and puts
// their outputs side by side. All have one input. The result shares their weights.
func (p *Plan) Then(next ...*Plan) (*Plan, error) {
	b, image := NewBuilder(p.InputShape())
	between := b.copyPlan(p, image)
	joined, width := Step{Op: Concat, Name: "outputs"}, 0
	for _, q := range next {
		if err := sameShape(b.Shape(between), q.InputShape()); err != nil {
			return nil, err
		}
		joined.In, width = append(joined.In, b.copyPlan(q, between)), width+q.OutputSize()
	}
	if len(next) == 1 {
		return b.Finish(joined.In[0], next[0].Ports...)
	}
	return b.Finish(b.Add(joined, Shape{H: 1, W: 1, C: width}))
}

// copyPlan appends a plan of one input, and returns its output.
func (b *Builder) copyPlan(p *Plan, input Value) Value {
	renamed := make([]Value, len(p.Shapes))
	renamed[p.Inputs[0]] = input
	for _, step := range p.Steps {
		b.copyStep(p.Shapes[step.Out], step, renamed)
	}
	return renamed[p.Output]
}

// copyStep appends a step of another plan, whose values are renamed here.
func (b *Builder) copyStep(out Shape, step Step, renamed []Value) {
	step.In = slices.Clone(step.In)
	for i, in := range step.In {
		step.In[i] = renamed[in]
	}
	residual := None
	if step.Residual != None {
		residual = renamed[step.Residual]
	}
	renamed[step.Out] = b.AddResidual(step, out, residual)
}

// Pruned is a copy less what the output does not need, with its values in order:
// the inputs, then each step's output.
func (p *Plan) Pruned() *Plan {
	needed := make([]bool, len(p.Shapes))
	needed[p.Output] = true
	for _, step := range slices.Backward(p.Steps) {
		for _, read := range step.Reads() {
			needed[read] = needed[read] || needed[step.Out]
		}
	}
	var b Builder
	renamed := make([]Value, len(p.Shapes))
	for _, input := range p.Inputs {
		renamed[input] = b.Input(p.Shapes[input])
	}
	for _, step := range p.Steps {
		if needed[step.Out] {
			b.copyStep(p.Shapes[step.Out], step, renamed)
		}
	}
	b.plan.Output, b.plan.Ports = renamed[p.Output], p.Ports
	return &b.plan
}
