// Package crown bounds a network's leaves over an ℓ2 ball, without noise, by
// CROWN-IBP (Zhang et al., ICLR 2020): intervals go forwards through the plan,
// and linear bounds that rest on them come back to the image.
//
// The function that is bounded is this package's own float64 pass, which a
// radius of 0 gives. Bounds allow for its rounding and for their own.
package crown

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/network/plan"
)

// maxPairedClasses is the widest softmax whose every pair of logits gets a
// backward pass.
const maxPairedClasses = 32

// Bounder bounds one model. It is safe for concurrent use.
type Bounder struct {
	*network
	heads []device.Head // with the plan's own column numbers
}

// New prepares the heads that read one model, whose outputs start at
// firstColumn among the heads' columns.
func New(p *plan.Plan, heads []device.Head, firstColumn int) (*Bounder, error) {
	net, err := newNetwork(p)
	if err != nil {
		return nil, err
	}
	b := &Bounder{network: net}
	for _, head := range heads {
		if len(head.Columns) == 0 || len(head.Columns) != len(head.Leaves) ||
			head.Activation != device.Probability && !(head.Temperature > 0) {
			return nil, errors.New("a head needs a leaf for each column, and a positive temperature")
		}
		head.Columns = slices.Clone(head.Columns)
		for i := range head.Columns {
			if head.Columns[i] -= firstColumn; head.Columns[i] < 0 || head.Columns[i] >= p.OutputSize() {
				return nil, errors.New("a head reads a column of another model")
			}
		}
		b.heads = append(b.heads, head)
	}
	return b, nil
}

// Bounds sets lower[leaf] and upper[leaf] for the heads' leaves, so that they
// hold the leaf's value at every image within the radius of pixels. With a
// radius of 0 both are the value itself.
func (b *Bounder) Bounds(pixels []float32, radius float64, lower, upper []float64) error {
	return b.BoundsFor(-1, pixels, radius, lower, upper)
}

// BoundsFor is Bounds for a caller who cares most about one leaf, such as the
// true class. That leaf's bounds are at their tightest. The other leaves of its
// softmax get looser ones, for 2(K−1) backward passes in place of K(K−1).
func (b *Bounder) BoundsFor(leaf int, pixels []float32, radius float64, lower, upper []float64) error {
	if len(pixels) != b.plan.InputShape().Size() || !(radius >= 0) {
		return fmt.Errorf("cannot bound %d pixels over a radius of %g for a model of %v", len(pixels), radius, b.plan.InputShape())
	}
	image := widen(pixels)
	logits := b.evaluate(image)
	var ball *ball
	if radius > 0 {
		ball = b.propagate(image, radius)
	}
	for _, head := range b.heads {
		if slices.Max(head.Leaves) >= min(len(lower), len(upper)) {
			return errors.New("there is no room for a head's leaves")
		}
		values, err := probabilities(head, logits)
		if err != nil {
			return err
		}
		low, high := values, values
		switch {
		case ball == nil:
		case head.Activation == device.Softmax:
			low, high = ball.softmax(head, pivot(head, leaf, values))
		case head.Activation == device.Sigmoid, head.Activation == device.Probability:
			low, high = ball.separately(head)
		default:
			return fmt.Errorf("the head activation %v cannot be bounded", head.Activation)
		}
		for i, leaf := range head.Leaves {
			if leaf >= 0 {
				lower[leaf], upper[leaf] = low[i], high[i]
			}
		}
	}
	return nil
}

func probabilities(head device.Head, logits []float64) ([]float64, error) {
	values := device.Activate(nil, head, logits)
	for i, column := range head.Columns {
		z := logits[column]
		if z-z != 0 || head.Activation == device.Probability && (z < 0 || z > 1) {
			return nil, fmt.Errorf("output %d of the model is %g, which is not finite or is out of range", column, z)
		}
		if head.Activation == device.Softmax { // must round as its bounds do
			values[i] = share(head, func(j int) float64 { return logits[head.Columns[j]] - z })
		}
	}
	return values, nil
}

// share is a softmax's probability, given how far each logit lies above its own.
func share(head device.Head, above func(j int) float64) float64 {
	total := 0.0
	for j := range head.Columns {
		total += math.Exp(above(j) / float64(head.Temperature))
	}
	return 1 / total
}

// pivot is the one position of a softmax that all others are compared with, or
// −1 to compare every pair.
func pivot(head device.Head, leaf int, values []float64) int {
	switch {
	case leaf >= 0 && slices.Contains(head.Leaves, leaf):
		return slices.Index(head.Leaves, leaf)
	case len(values) > maxPairedClasses:
		return floats.MaxIdx(values)
	}
	return -1
}

func (b *ball) softmax(head device.Head, pivot int) (low, high []float64) {
	count := len(head.Columns)
	gaps := make([][]float64, count) // gaps[i][j] ≥ logit i − logit j
	for i := range gaps {
		gaps[i] = make([]float64, count)
		for j := range count {
			if i != j && (pivot < 0 || i == pivot || j == pivot) {
				gaps[i][j] = b.largest(head.Columns[i], head.Columns[j])
			}
		}
	}
	gap := func(i, j int) float64 {
		if pivot < 0 || i == j {
			return gaps[i][j]
		}
		return math.Nextafter(gaps[i][pivot]+gaps[pivot][j], math.Inf(1))
	}
	for i := range count {
		low = append(low, roundDown(share(head, func(j int) float64 { return gap(j, i) })))
		high = append(high, roundUp(share(head, func(j int) float64 { return -gap(i, j) })))
	}
	return low, high
}

// separately bounds a head whose columns do not depend on each other.
func (b *ball) separately(head device.Head) (low, high []float64) {
	low, high = make([]float64, len(head.Columns)), make([]float64, len(head.Columns))
	for i, column := range head.Columns {
		if head.Leaves[i] < 0 {
			continue
		}
		least, most := -b.largest(-1, column), b.largest(column, -1)
		if head.Activation == device.Sigmoid {
			least, most = sigmoid(least/float64(head.Temperature)), sigmoid(most/float64(head.Temperature))
		}
		low[i], high[i] = roundDown(least), roundUp(most)
	}
	return low, high
}

// The relative margin covers a sum of exponentials, and the absolute one their underflow.
func roundDown(p float64) float64 { return max(0, p*(1-1e-11)-1e-300) }
func roundUp(p float64) float64   { return min(1, p*(1+1e-11)+1e-300) }
