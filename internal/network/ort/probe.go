package ort

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// mixingTolerance separates rounding from a dependence on other samples.
const mixingTolerance = 1e-4

var errMixes = errors.New("a sample's result depends on the other samples in its batch, or on chance; " +
	"export the model in evaluation mode, with nothing that works across the batch")

// probe runs the same images twice, in other places among other images. Their
// results must be equal, bit for bit. Where only the rounding differs, each
// sample gets a batch to itself.
func (n *Network) probe() error {
	size, batch := n.model.Input.Image.Size(), n.batch
	if n.model.Input.Batch == 0 {
		batch = max(batch, 2)
	}
	random := rand.New(rand.NewPCG(1, 1))
	images := make([]float32, (2*batch-1)*size)
	for i := range images {
		images[i] = random.Float32() * float32(1+i/size%3) / 3
	}
	// The last image of the first batch is the first of the second, where all
	// its neighbours are new. In the third, every image has moved by one place.
	var rows [3][]float32
	for i, start := range []int{0, batch - 1, min(1, batch-1)} {
		var err error
		if rows[i], err = n.run(images[start*size:][:batch*size], batch); err != nil {
			return err
		}
	}
	width := n.OutputSize()
	before := slices.Concat(rows[0][(batch-1)*width:], rows[0][width:])
	after := slices.Concat(rows[1][:width], rows[2][:(batch-1)*width])
	var difference, magnitude float64
	for i, x := range before {
		if math.IsInf(float64(x), -1) && after[i] == x {
			continue // a masked class
		}
		difference, magnitude = max(difference, math.Abs(float64(x-after[i]))), max(magnitude, math.Abs(float64(x)))
	}
	switch {
	case math.IsNaN(difference) || math.IsInf(difference, 0):
		return errors.New("the model gives NaN or an infinity on images of random pixels")
	case difference == 0:
		return nil
	case difference > mixingTolerance*magnitude || batch == 1:
		return errMixes
	case n.model.Input.Batch == 0:
		n.batch = 1
	default:
		n.alone = true
	}
	return nil
}
