package worker

import (
	"cmp"
	"time"

	"colep/internal/device"
)

const (
	// StepTime is about how long one step keeps a device busy: long enough to hide
	// the call, short enough that a signal is answered promptly.
	StepTime = time.Second
	// A large network takes a CPU about as long for one batch. A step of that length would
	// never grow to fill many threads, and those that finish first would wait at its end.
	// So a step lasts several batches: fewer if they would pass longStep, but at least two.
	batchesInStep, longStep = 8, 8 * time.Second
)

// Pace sizes a device's steps by those before.
type Pace struct {
	Usual    time.Duration // of a step, unless its batches are slow
	quickest time.Duration // of all steps so far, which stands for one batch
}

func (p *Pace) length() time.Duration {
	return max(p.Usual, min(batchesInStep*p.quickest, longStep), 2*p.quickest)
}

// NextDraws is the size of the step after one that ran the networks on so many draws.
func (p *Pace) NextDraws(draws int, took time.Duration) int {
	p.quickest = min(cmp.Or(p.quickest, took), took)
	return p.scaled(draws, took)
}

// scaled is how much of some work fits a step.
func (p *Pace) scaled(size int, took time.Duration) int {
	const mostGrowth = 16
	fitting := float64(size) * float64(p.length()) / float64(max(took, 1))
	return int(max(1, min(fitting, float64(mostGrowth*size), device.MaxDraws)))
}
