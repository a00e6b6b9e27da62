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
	p = p.Pruned()
	builder, image := NewBuilder(p.InputShape())
	g := &backward{Builder: builder, of: p, forward: make([]Value, len(p.Shapes))}
	g.derivative = slices.Repeat([]Value{None}, len(p.Shapes))
	g.forward[p.Inputs[0]], g.derivative[p.Output] = image, g.Input(p.Shapes[p.Output])
	for _, step := range p.Steps {
		g.copyStep(p, step, g.forward)
	}
	for i := range slices.Backward(p.Steps) {
		if err := g.step(&p.Steps[i]); err != nil {
			return nil, err
		}
	}
	return g.Finish(g.derivative[p.Inputs[0]])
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
	if s.Activation.Kind != Identity {
		d = g.Add(Step{Op: ActivationGradient, Name: name, In: []Value{d, g.forward[s.Out]}, Of: s.Activation}, out)
	}
	if s.Residual != None {
		g.addValue(s.Residual, d)
	}
	back := Step{Op: s.Op, Name: name, In: []Value{d}}
	switch s.Op {
	case Conv:
		back = g.convolution(s, back)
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

// convolution completes the transpose of a convolution: one of stride 1 with
// the window reversed, over the derivative spread out by the strides.
func (g *backward) convolution(s *Step, back Step) Step {
	in, out, w := g.of.Shapes[s.In[0]], g.of.Shapes[s.Out], s.Window
	back.Window = Window{H: w.H, W: w.W, StrideH: 1, StrideW: 1, PadTop: w.H - 1 - w.PadTop, PadLeft: w.W - 1 - w.PadLeft}
	back.Weights, back.Bias = transposed(s.Weights, out.C, w.H*w.W, in.C), make([]float32, in.C)
	// A convolution has no negative padding, so such rows and columns are cut off.
	cutTop, cutLeft := max(0, -back.Window.PadTop), max(0, -back.Window.PadLeft)
	if w.StrideH == 1 && w.StrideW == 1 && cutTop == 0 && cutLeft == 0 {
		return back
	}
	back.Window.PadTop += cutTop
	back.Window.PadLeft += cutLeft
	spread := Shape{H: max(1, out.H*w.StrideH-cutTop), W: max(1, out.W*w.StrideW-cutLeft), C: out.C}
	thin := Step{Window: Window{StrideH: w.StrideH, StrideW: w.StrideW, PadTop: cutTop, PadLeft: cutLeft}}
	index := inverses(thin.SliceIndex(spread, out), spread.Size())[0]
	back.In = []Value{g.Add(Step{Op: Gather, Name: back.Name, In: back.In, Index: index}, spread)}
	return back
}

// transposed turns [rows][taps][columns] into [columns][taps reversed][rows].
func transposed(weights []float32, rows, taps, columns int) []float32 {
	result := make([]float32, len(weights))
	for row := range rows {
		for tap := range taps {
			for column, weight := range weights[(row*taps+tap)*columns:][:columns] {
				result[(column*taps+taps-1-tap)*rows+row] = weight
			}
		}
	}
	return result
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
