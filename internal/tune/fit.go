package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

const (
	// startWeight is where a fit starts each circuit's largest weight, so that
	// it can reach any useful weight, or none, whatever was written.
	startWeight  = 0.5
	learningRate = 0.3
)

// fit fits the settings to some of the images.
func (t *tuner) fit(ctx context.Context, images []int) (*point, error) {
	offsets, steps := t.settings.weakened(startWeight), t.problem.Steps
	descent := newAdam(len(offsets))
	for step := range steps {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		gradient, err := t.gradient(offsets, t.drawBatch(images), len(images))
		if err != nil {
			return nil, err
		}
		descent.step(offsets, gradient, learningRate*(1-float64(step)/float64(steps)))
		if t.problem.Progress != nil {
			t.problem.Progress()
		}
	}
	if t.problem.Method.WantsSharpScores() {
		if err := t.rescale(ctx, offsets, images); err != nil {
			return nil, err
		}
	}
	return t.settings.at(offsets), nil
}

// batch is some single draws, with their images' labels.
type batch struct {
	logits []float32 // [row][column]
	labels []int
}

func (t *tuner) drawBatch(images []int) batch {
	var b batch
	width := t.problem.width()
	for range t.graph.rows {
		image, draw := images[t.random.IntN(len(images))], t.random.IntN(t.problem.Draws)
		b.logits = append(b.logits, t.problem.logitsOf(image)[draw*width:][:width]...)
		b.labels = append(b.labels, t.problem.Labels[image])
	}
	return b
}

// gradient is the slope of the batch's mean negative log-likelihood, plus a pull
// of the offsets towards 0 that weakens as the images grow in number.
func (t *tuner) gradient(offsets []float64, b batch, images int) ([]float64, error) {
	p := t.settings.at(offsets)
	bySetting, err := t.graph.differentiate(p, t.problem.headsAt(p), b)
	if err != nil {
		return nil, err
	}
	gradient := t.settings.chain(bySetting, p.values)
	for i, offset := range offsets {
		gradient[i] += t.settings.stiffness[i] * offset / float64(images)
		if math.IsNaN(gradient[i]) || math.IsInf(gradient[i], 0) {
			return nil, fmt.Errorf("the likelihood's gradient is %v", gradient[i])
		}
	}
	return gradient, nil
}

// rescale serves certificates that bound a mean. Their sets depend on how sharp
// the probabilities are, which the likelihood cannot see. So it doubles or
// halves each family of settings for as long as that clearly shrinks the sets.
func (t *tuner) rescale(ctx context.Context, offsets []float64, images []int) error {
	const leastGain, mostRounds = 0.01, 6
	sizeAt := func(offsets []float64) (float64, error) {
		size, err := t.judge.sizeAt(t.settings.at(offsets), images)
		return size, cmp.Or(ctx.Err(), err)
	}
	best, err := sizeAt(offsets)
	if err != nil {
		return err
	}
	for round, moved := 0, true; moved && round < mostRounds; round++ {
		moved = false
		for _, family := range t.settings.families {
			for _, step := range []float64{math.Ln2, -math.Ln2} {
				trial := slices.Clone(offsets)
				for _, offset := range family {
					trial[offset] += step
				}
				size, err := sizeAt(trial)
				if err != nil {
					return err
				}
				if size < (1-leastGain)*best {
					best, moved = size, true
					copy(offsets, trial)
					break
				}
			}
		}
	}
	return nil
}

// adam is the optimiser of Kingma and Ba, with short memories for a short run.
type adam struct {
	mean, square []float64
	steps        float64
}

func newAdam(size int) *adam {
	return &adam{mean: make([]float64, size), square: make([]float64, size)}
}

func (a *adam) step(x, gradient []float64, rate float64) {
	const meanMemory, squareMemory = 0.8, 0.95
	a.steps++
	for i, g := range gradient {
		a.mean[i] = meanMemory*a.mean[i] + (1-meanMemory)*g
		a.square[i] = squareMemory*a.square[i] + (1-squareMemory)*g*g
		spread := math.Sqrt(a.square[i] / (1 - math.Pow(squareMemory, a.steps)))
		x[i] -= rate * a.mean[i] / (1 - math.Pow(meanMemory, a.steps)) / (spread + 1e-6)
	}
}
