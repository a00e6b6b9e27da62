package crown

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/network/plan"
)

// ball is what is known of a network over the ball around one image.
type ball struct {
	*network
	image      []float64
	radius     float64
	overflowed bool        // then nothing is known
	values     []interval  // by Value
	relaxed    []relaxed   // by layer
	factors    [][]float64 // by Value: the linear bound that is being carried back
}

// interval holds a value's elements, both by their ends and as middle ± spread.
type interval struct {
	low, high      []float64
	middle, spread []float64
	magnitude      float64
}

// relaxed is a layer's nonlinearity as lines.
type relaxed struct {
	envelopes []envelope // nil if the layer is linear
	winners   []int32    // a max pool's lines are in these inputs
	slack     float64    // covers the rounding of one element, forwards and backwards
}

func newInterval(low, high []float64) interval {
	v := interval{low: low, high: high, middle: make([]float64, len(low)), spread: make([]float64, len(low))}
	for i := range low {
		v.middle[i], v.spread[i] = (high[i]+low[i])/2, (high[i]-low[i])/2
		v.magnitude = max(v.magnitude, -low[i], high[i])
	}
	return v
}

// propagate is interval bound propagation.
func (n *network) propagate(image []float64, radius float64) *ball {
	b := &ball{network: n, image: image, radius: radius, values: make([]interval, len(n.plan.Shapes))}
	for _, shape := range n.plan.Shapes {
		b.factors = append(b.factors, make([]float64, shape.Size()))
	}
	b.values[n.plan.Inputs[0]] = newInterval(
		mapAll(image, func(x float64) float64 { return math.Nextafter(x-radius, math.Inf(-1)) }),
		mapAll(image, func(x float64) float64 { return math.Nextafter(x+radius, math.Inf(1)) }))
	for _, l := range n.layers {
		if l.Op == plan.MaxPool {
			b.propagateMax(l)
		} else {
			b.propagateSum(l)
		}
		// Well short of overflow, so that no later product hides an infinity.
		if b.overflowed = !(b.relaxed[len(b.relaxed)-1].slack < 1e200); b.overflowed {
			break
		}
	}
	return b
}

func (b *ball) propagateSum(l layer) {
	middle, spread := slices.Clone(l.bias), make([]float64, len(l.bias))
	magnitude := floats.Norm(l.bias, math.Inf(1))
	for _, t := range l.terms {
		in := b.values[t.operand]
		t.apply(in.middle, middle)
		if t.reach != nil {
			floats.AddScaled(spread, b.radius, t.reach)
		} else {
			t.magnitude.apply(in.spread, spread)
		}
		magnitude += t.gain * in.magnitude
	}
	// An activation's own error is relative to its largest value.
	magnitude += math.Abs(l.Activation.At(0))
	r := relaxed{slack: b.epsilon * magnitude}
	if l.Activation.Kind != plan.Identity {
		r.envelopes = make([]envelope, len(middle))
	}
	low, high := middle, spread
	for i := range middle {
		low[i], high[i] = middle[i]-spread[i]-r.slack, middle[i]+spread[i]+r.slack
		if r.envelopes != nil {
			r.envelopes[i] = relax(l.Activation, low[i], high[i])
			low[i], high[i] = l.Activation.At(low[i]), l.Activation.At(high[i])
		}
		if l.Activation.Kind >= plan.Sigmoid { // exp and tanh need not round monotonically
			low[i], high[i] = low[i]-b.epsilon, high[i]+b.epsilon
		}
	}
	b.values[l.Out], b.relaxed = newInterval(low, high), append(b.relaxed, r)
}

func (b *ball) propagateMax(l layer) {
	in, size := b.values[l.In[0]], len(l.windows)
	low, high := make([]float64, size), make([]float64, size)
	r := relaxed{envelopes: make([]envelope, size), winners: make([]int32, size), slack: b.epsilon * in.magnitude}
	for i, under := range l.windows {
		low[i], high[i] = largestOf(in.low, under), largestOf(in.high, under)
		r.winners[i], r.envelopes[i] = relaxMax(in.low, in.high, under)
	}
	b.values[l.Out], b.relaxed = newInterval(low, high), append(b.relaxed, r)
}

// largest bounds output plus − output minus from above; −1 leaves either out.
//
// It keeps the difference below constant + Σ factors·values, and replaces the
// last value by that layer's operands until only the image is left. Stopping
// at any layer and using intervals is sound too, so the best of all is taken.
func (b *ball) largest(plus, minus int) float64 {
	best := math.Inf(1)
	if b.overflowed {
		return best
	}
	for _, factors := range b.factors {
		clear(factors)
	}
	if plus >= 0 {
		b.factors[b.plan.Output][plus]++
	}
	if minus >= 0 {
		b.factors[b.plan.Output][minus]--
	}
	constant, open := 0.0, []plan.Value{b.plan.Output}
	consider := func(bound float64) {
		if bound < best && !math.IsInf(bound, 0) {
			best = bound
		}
	}
	for i, l := range slices.Backward(b.layers) {
		bound := constant
		for _, value := range open {
			bound += b.values[value].largest(b.factors[value], b.epsilon)
		}
		consider(bound)
		constant += b.substitute(l, b.relaxed[i])
		open = slices.DeleteFunc(open, func(value plan.Value) bool { return value == l.Out })
		for _, read := range l.Reads() {
			if !slices.Contains(open, read) {
				open = append(open, read)
			}
		}
	}
	factors, magnitude := b.factors[b.plan.Inputs[0]], b.values[b.plan.Inputs[0]].magnitude
	consider(constant + floats.Dot(factors, b.image) + b.radius*floats.Norm(factors, 2) + b.epsilon*magnitude*floats.Norm(factors, 1))
	return best
}

// largest bounds factors·value from above.
func (v interval) largest(factors []float64, epsilon float64) float64 {
	sum, slack := floats.Dot(factors, v.middle), epsilon*v.magnitude
	for i, factor := range factors {
		sum += math.Abs(factor) * (v.spread[i] + slack)
	}
	return sum
}

// substitute moves the factors of a layer's output to its operands, and returns
// the constant that this leaves.
func (b *ball) substitute(l layer, r relaxed) float64 {
	factors := b.factors[l.Out]
	constant := r.slack * floats.Norm(factors, 1)
	for i := range r.envelopes {
		side := r.envelopes[i].above
		if factors[i] < 0 {
			side = r.envelopes[i].below
		}
		constant += factors[i] * side.offset
		factors[i] *= side.slope
	}
	for i, winner := range r.winners {
		b.factors[l.In[0]][winner] += factors[i]
	}
	for _, t := range l.terms {
		t.transpose(factors, b.factors[t.operand])
	}
	return constant + floats.Dot(factors, l.bias)
}
