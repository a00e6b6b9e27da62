package attack

import (
	"context"
	"errors"
	"time"

	"colep/internal/device"
	"colep/internal/network/plan"
)

// Models stay loaded between steps if together they have at most so many weights,
// and so many values in one sample's tensors. That is roughly a gigabyte for their
// packed weights, and 250 MB for each thread, or up to twice that with AVX-512.
// Larger ones take turns.
const keptWeights, keptValues = 32 << 20, 8 << 20

// batchTime is how long a batch may take and still be doubled. A signal waits
// for one batch.
const batchTime = 500 * time.Millisecond

// leastCopies gives every thread a vector of AVX2's width.
func leastCopies(threads int) int { return 8 * max(1, threads) }

// network is a branch of a job, or its gradient, which is loaded when it is used.
type network struct {
	device     device.Device
	branch     device.Branch
	isGradient bool
	kept       bool
	copies     int // in a batch
	loaded     device.Network
}

func networksOf(dev device.Device, branches []device.Branch, threads int) (forward, backward []*network) {
	weights, values := 0, 0
	for _, branch := range branches {
		for _, step := range branch.Plan.Steps {
			weights, values = weights+len(step.Weights), values+branch.Plan.Shapes[step.Out].Size()
		}
	}
	kept := len(branches) == 1 || weights <= keptWeights && values <= keptValues
	for _, branch := range branches {
		forward = append(forward, &network{device: dev, branch: branch, kept: kept, copies: leastCopies(threads)})
		backward = append(backward, &network{device: dev, branch: branch, kept: kept, copies: leastCopies(threads), isGradient: true})
	}
	return forward, backward
}

func (n *network) load() (err error) {
	if n.loaded != nil {
		return nil
	}
	p := n.branch.Plan
	if n.isGradient {
		if p, err = plan.Gradient(p); err != nil {
			return err
		}
	}
	n.loaded, err = n.device.Load(p)
	return err
}

func (n *network) unload() error {
	loaded := n.loaded
	if n.loaded = nil; loaded == nil {
		return nil
	}
	return loaded.Close()
}

// noisyCopies are some draws of some images. Its rows are [image][draw].
type noisyCopies struct {
	noise  device.Noise
	images []device.Image
	draws  device.Draws
}

// from is at most so many rows from one on: whole images, or some draws of one.
func (c noisyCopies) from(row, most int) noisyCopies {
	image, draw := row/c.draws.Len(), row%c.draws.Len()
	if draw == 0 && most >= c.draws.Len() {
		return noisyCopies{c.noise, c.images[image:min(len(c.images), image+most/c.draws.Len())], c.draws}
	}
	first := c.draws.From + draw
	return noisyCopies{c.noise, c.images[image : image+1], device.Draws{From: first, To: min(c.draws.To, first+most)}}
}

func (c noisyCopies) rows() int { return len(c.images) * c.draws.Len() }

// eachBatch loads the network, and visits the noisy copies in order, a batch at a
// time with its first row.
func (n *network) eachBatch(ctx context.Context, copies noisyCopies, visit func(first int, noisy []float32) error) (err error) {
	if !n.kept {
		defer func() { err = errors.Join(err, n.unload()) }()
	}
	most := max(1, heldValues/n.branch.Plan.InputShape().Size())
	for first := 0; first < copies.rows(); {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := n.load(); err != nil {
			return err
		}
		started, batch := time.Now(), copies.from(first, min(most, n.copies))
		noisy, err := n.device.Noisy(batch.noise, batch.images, batch.draws)
		if err != nil {
			return err
		}
		if err := visit(first, noisy); err != nil {
			return err
		}
		if 2*batch.rows() > n.copies && time.Since(started) < batchTime {
			n.copies *= 2
		}
		first += batch.rows()
	}
	return nil
}
