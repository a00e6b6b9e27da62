package crown

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"colep/internal/network/plan"
)

// network is a plan in the form that bounds need.
type network struct {
	plan   *plan.Plan
	layers []layer
	// epsilon is eight times the worst relative rounding error of a sum with a
	// term for every element of the network, and for each layer's fan-in.
	epsilon float64
}

// layer is Activation(bias + Σ terms), or a max pool over windows.
type layer struct {
	*plan.Step
	bias    []float64 // by element
	terms   []term
	windows [][]int32
}

// term is a matrix times one operand.
type term struct {
	linear
	operand   plan.Value
	magnitude linear  // the absolute weights
	gain      float64 // their largest row sum
	// reach is how far each output can move over a ball of radius 1. It is
	// known, and replaces intervals, while the operand is still a rescaled ball.
	reach []float64
}

var boundable = []plan.Op{plan.Conv, plan.GroupedConv, plan.Dense, plan.Affine, plan.MaxPool, plan.AveragePool, plan.Slice, plan.Gather, plan.Concat}

// Check names the first step of a plan that cannot be bounded.
func Check(p *plan.Plan) error {
	for _, s := range p.Steps {
		if !s.Activation.Kind.Basic() {
			return fmt.Errorf("node %q ends in the activation %v, which cannot be bounded", s.Name, s.Activation.Kind)
		}
		if !slices.Contains(boundable, s.Op) {
			return fmt.Errorf("node %q is a %v step, which cannot be bounded", s.Name, s.Op)
		}
	}
	return nil
}

func newNetwork(p *plan.Plan) (*network, error) {
	if err := errors.Join(p.Validate(), Check(p)); err != nil {
		return nil, err
	}
	if len(p.Inputs) != 1 {
		return nil, errors.New("only a plan of one input can be bounded")
	}
	p = p.Pruned()
	n := &network{plan: p}
	// A value's elements have scales while each is a constant plus its scale
	// times its own coordinate of a point in the unit ball.
	scales := map[plan.Value][]float64{p.Inputs[0]: slices.Repeat([]float64{1}, p.InputShape().Size())}
	summands := 64 + p.InputShape().Size()
	for i := range p.Steps {
		l, err := newLayer(p, &p.Steps[i])
		if err != nil {
			return nil, err
		}
		for j := range l.terms {
			l.terms[j].measure(p.Shapes[l.terms[j].operand].Size(), len(l.bias), scales[l.terms[j].operand])
		}
		if len(l.terms) == 1 && l.terms[0].reach != nil && l.Activation.Kind == plan.Identity {
			if s, ok := l.terms[0].linear.(sparse); ok && s.readsOnce(p.Shapes[l.In[0]].Size()) {
				scales[l.Out] = l.terms[0].reach
			}
		}
		n.layers = append(n.layers, l)
		summands += len(l.bias) + len(l.Weights)/max(1, len(l.Bias))
	}
	n.epsilon = math.Ldexp(float64(summands), -50)
	return n, nil
}

func newLayer(p *plan.Plan, s *plan.Step) (layer, error) {
	in, out := p.Shapes[s.In[0]], p.Shapes[s.Out]
	l := layer{Step: s, bias: make([]float64, out.Size())}
	add := func(operand plan.Value, matrix linear) {
		l.terms = append(l.terms, term{linear: matrix, operand: operand})
	}
	switch s.Op {
	case plan.Conv, plan.Dense:
		add(s.In[0], newPatches(s, in, out))
	case plan.GroupedConv:
		add(s.In[0], newPatches(s.Ungrouped(), in, out))
	case plan.Affine:
		add(s.In[0], scaling(s.Weights, in.Size()))
	case plan.MaxPool:
		l.windows = windows(s.Window, in, out)
	case plan.AveragePool:
		add(s.In[0], averaging(s, in, out))
	case plan.Slice:
		add(s.In[0], copying(s.SliceIndex(in, out)))
	case plan.Gather:
		add(s.In[0], copying(s.Index))
	case plan.Concat:
		offset := 0
		for _, operand := range s.In {
			add(operand, placing(p.Shapes[operand].Size(), out, offset))
			offset += p.Shapes[operand].Size() / (out.H * out.W)
		}
	default:
		return l, fmt.Errorf("a %v step cannot be bounded", s.Op)
	}
	if s.Op.Weighted() {
		l.bias = slices.Repeat(widen(s.Bias), out.Size()/len(s.Bias))
	}
	if s.Residual != plan.None {
		add(s.Residual, scaling([]float32{1}, out.Size()))
	}
	return l, nil
}

func (t *term) measure(inputs, outputs int, scales []float64) {
	t.magnitude = t.mapped(math.Abs)
	sums := make([]float64, outputs)
	t.magnitude.apply(slices.Repeat([]float64{1}, inputs), sums)
	t.gain = slices.Max(sums)
	if scales != nil { // Cauchy–Schwarz
		square := func(x float64) float64 { return x * x }
		clear(sums)
		t.mapped(square).apply(mapAll(scales, square), sums)
		t.reach = mapAll(sums, math.Sqrt)
	}
}

// evaluate is the float64 pass.
func (n *network) evaluate(image []float64) []float64 {
	values := make([][]float64, len(n.plan.Shapes))
	values[n.plan.Inputs[0]] = image
	for _, l := range n.layers {
		out := slices.Clone(l.bias)
		for _, t := range l.terms {
			t.apply(values[t.operand], out)
		}
		for i, under := range l.windows {
			out[i] = largestOf(values[l.In[0]], under)
		}
		for i, x := range out {
			out[i] = l.Activation.At(x)
		}
		values[l.Out] = out
	}
	return values[n.plan.Output]
}

func largestOf(values []float64, among []int32) float64 {
	largest := math.Inf(-1)
	for _, i := range among {
		largest = max(largest, values[i])
	}
	return largest
}
