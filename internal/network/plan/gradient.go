package plan

import (
	"errors"
	"fmt"
	"slices"
)

// Gradient returns the plan of p's input gradient. Its inputs are the image and
// the derivative of an objective by p's output, and its output is the
// derivative by the image. It repeats as much of p as it needs.
func Gradient(p *Plan) (*Plan, error) {
	if len(p.Inputs) != 1 {
		return nil, errors.New("only a plan of one input has a gradient")
	}
	p = p.Pruned().withActivationsApart()
	builder, image := NewBuilder(p.InputShape())
	g := &backward{Builder: builder, of: p, forward: make([]Value, len(p.Shapes))}
	g.derivative = slices.Repeat([]Value{None}, len(p.Shapes))
	g.forward[p.Inputs[0]], g.derivative[p.Output] = image, g.Input(p.Shapes[p.Output])
	for _, step := range p.Steps {
		g.copyStep(p.Shapes[step.Out], step, g.forward)
	}
	for i := range slices.Backward(p.Steps) {
		if err := g.step(&p.Steps[i]); err != nil {
			return nil, err
		}
	}
	return g.Finish(g.derivative[p.Inputs[0]])
}

// withActivationsApart gives a step of its own to each activation whose slope
// needs its input, so that the input is a value.
func (p *Plan) withActivationsApart() *Plan {
	b, image := NewBuilder(p.InputShape())
	renamed := make([]Value, len(p.Shapes))
	renamed[p.Inputs[0]] = image
	for _, step := range p.Steps {
		activation, out := step.Activation, p.Shapes[step.Out]
		if activation.Kind.Basic() {
			b.copyStep(p.Shapes[step.Out], step, renamed)
			continue
		}
		step.Activation = Activation{}
		b.copyStep(p.Shapes[step.Out], step, renamed)
		apart := Unchanged(step.Name, renamed[step.Out], out.C)
		apart.Activation = activation
		renamed[step.Out] = b.Add(apart, out)
	}
	b.plan.Output = renamed[p.Output]
	return &b.plan
}

// backward builds a gradient plan. Its lists go by the values of the plan that
// is being differentiated.
type backward struct {
	*Builder
	of         *Plan
	forward    []Value // the same tensor in the new plan
	derivative []Value // the sum so far over the value's readers, or None
}

// add sums a step's result into the derivative by a value.
func (g *backward) add(value Value, step Step) {
	if shape := g.of.Shapes[value]; step.Op.Weighted() {
		g.derivative[value] = g.AddResidual(step, shape, g.derivative[value])
	} else {
		g.addValue(value, g.Add(step, shape))
	}
}

func (g *backward) addValue(value, term Value) {
	if g.derivative[value] == None {
		g.derivative[value] = term
	} else {
		g.add(value, Unchanged("sum of gradients", term, g.Shape(term).C))
	}
}

func (g *backward) step(s *Step) error {
	in, out, name := g.of.Shapes[s.In[0]], g.of.Shapes[s.Out], "gradient of "+s.Name
	d := g.derivative[s.Out]
	switch {
	case !s.Activation.Kind.Basic(): // the step does nothing else
		g.add(s.In[0], Step{Op: ActivationGradient, Name: name, In: []Value{d, g.forward[s.In[0]]}, Of: s.Activation})
		return nil
	case s.Activation.Kind != Identity:
		d = g.Add(Step{Op: ActivationGradient, Name: name, In: []Value{d, g.forward[s.Out]}, Of: s.Activation}, out)
	}
	if s.Residual != None {
		g.addValue(s.Residual, d)
	}
	back := Step{Op: s.Op, Name: name, In: []Value{d}}
	switch s.Op {
	case Conv, GroupedConv:
		back = g.transpose(s, back, in)
	case LayerNorm, GroupNorm:
		scaled := Step{Op: Affine, Name: name, In: back.In, Weights: s.Weights, Bias: make([]float32, out.C)}
		back.In, back.Groups, back.Epsilon = []Value{g.Add(scaled, out), g.forward[s.In[0]]}, s.Groups, s.Epsilon
		if back.Op = LayerNormGradient; s.Op == GroupNorm {
			back.Op = GroupNormGradient
		}
	case Multiply:
		product := g.Add(Step{Op: Multiply, Name: name, In: []Value{d, g.forward[s.In[0]]}}, out)
		g.addValue(s.In[1], g.sumTo(name, product, g.of.Shapes[s.In[1]]))
		back.In = []Value{d, g.forward[s.In[1]]}
	case MatMul:
		g.matMul(s, back)
		return nil
	case Softmax:
		back = g.softmax(s, back)
	case Resample:
		back.Rows, back.Columns = transposedTaps(s.Rows, in.H), transposedTaps(s.Columns, in.W)
	case Dense:
		back.Weights, back.Bias = transposed(s.Weights, out.Size(), 1, in.Size()), make([]float32, in.Size())
	case Affine:
		back.Weights, back.Bias = s.Weights, make([]float32, in.C)
	case MaxPool:
		back.Op, back.Window, back.In = MaxPoolGradient, s.Window, []Value{d, g.forward[s.In[0]]}
	case AveragePool:
		back.Op, back.Window, back.CountPadding = AveragePoolGradient, s.Window, s.CountPadding
	case Slice:
		g.scatter(s.In[0], s.SliceIndex(in, out), back)
		return nil
	case Gather:
		g.scatter(s.In[0], s.Index, back)
		return nil
	case Concat:
		g.split(s, back)
		return nil
	default:
		return fmt.Errorf("a %v step has no gradient", s.Op)
	}
	g.add(s.In[0], back)
	return nil
}

// softmax completes y·(d − Σ y·d), for the output y and its derivative d.
func (g *backward) softmax(s *Step, back Step) Step {
	y, shape := g.forward[s.Out], g.of.Shapes[s.Out]
	weighted := g.Add(Step{Op: Multiply, Name: back.Name, In: []Value{y, back.In[0]}}, shape)
	total := g.sumTo(back.Name, weighted, Shape{H: shape.H, W: shape.W, C: 1})
	less := Unchanged(back.Name, g.Add(Step{Op: Multiply, Name: back.Name, In: []Value{y, total}}, shape), shape.C)
	less.Weights = slices.Repeat([]float32{-1}, shape.C)
	g.addValue(s.In[0], weighted)
	return less
}

// matMul gives A the derivative D·Bᵀ and B the derivative Aᵀ·D, each transposed
// where the operand is.
func (g *backward) matMul(s *Step, back Step) {
	type factor struct {
		value Value
		Matrices
	}
	flip := func(f factor) factor {
		f.Transposed = !f.Transposed
		return f
	}
	addProduct := func(to Value, of Matrices, left, right factor) {
		if of.Transposed {
			left, right = flip(right), flip(left)
		}
		back.In = []Value{left.value, right.value}
		back.Product = Product{A: left.Matrices, B: right.Matrices, Heads: of.Heads, Scale: s.Product.Scale}
		whole := g.of.Shapes[to]
		term := g.Add(back, Shape{H: whole.H, W: whole.W, C: of.Heads * of.Columns})
		if g.Shape(term) != whole {
			term = g.Add(Step{Op: Slice, Name: back.Name, In: []Value{term}, Window: Square(1, 1, 0), ChannelOffset: -of.Offset}, whole)
		}
		g.addValue(to, term)
	}
	a, b := factor{g.forward[s.In[0]], s.Product.A}, factor{g.forward[s.In[1]], s.Product.B}
	d := factor{back.In[0], s.Product.Out()}
	addProduct(s.In[0], a.Matrices, d, flip(b))
	addProduct(s.In[1], b.Matrices, flip(a), d)
}

// scatter is the transpose of a Gather: a sum of Gathers, as many as the most
// copies that it made of one element.
func (g *backward) scatter(value Value, index []int32, back Step) {
	back.Op = Gather
	for _, back.Index = range inverses(index, g.of.Shapes[value].Size()) {
		g.add(value, back)
	}
}

// inverses lists for each of size elements where its first copy went, then its
// second, and so on. There is at least one list.
func inverses(index []int32, size int) [][]int32 {
	lists := [][]int32{slices.Repeat([]int32{-1}, size)}
	copies := make([]int, size)
	for to, from := range index {
		if from < 0 {
			continue
		}
		if copies[from] == len(lists) {
			lists = append(lists, slices.Repeat([]int32{-1}, size))
		}
		lists[copies[from]][from] = int32(to)
		copies[from]++
	}
	return lists
}

// split is the transpose of a Concat.
func (g *backward) split(s *Step, back Step) {
	out, offset := g.of.Shapes[s.Out], 0
	for _, input := range s.In {
		in := g.of.Shapes[input]
		share := Shape{H: out.H, W: out.W, C: in.Size() / (out.H * out.W)}
		part := Step{Op: Slice, Name: back.Name, In: back.In, Window: Square(1, 1, 0), ChannelOffset: offset}
		if share != in {
			part = Step{Op: Gather, Name: back.Name, In: back.In, Index: part.SliceIndex(out, share)}
		}
		g.add(input, part)
		offset += share.C
	}
}

// SliceIndex is the Index of the Gather that does what this Slice step does.
func (s *Step) SliceIndex(in, out Shape) []int32 {
	index := make([]int32, 0, out.Size())
	for row := range out.H {
		for column := range out.W {
			y, x := row*s.Window.StrideH-s.Window.PadTop, column*s.Window.StrideW-s.Window.PadLeft
			for c := s.ChannelOffset; c < s.ChannelOffset+out.C; c++ {
				if y < 0 || y >= in.H || x < 0 || x >= in.W || c < 0 || c >= in.C {
					index = append(index, -1)
				} else {
					index = append(index, int32((y*in.W+x)*in.C+c))
				}
			}
		}
	}
	return index
}
