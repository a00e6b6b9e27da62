// Package tune fits rule weights, circuit shares and head temperatures so that a
// method's certified sets are small.
//
// The images that it sees must never be calibrated or tested on. Given that, no
// guarantee depends on anything here: tuning only chooses the score.
//
// Each step smooths the set size into a surrogate, draws the scores that the
// surrogate is most sensitive to, and has gorgonia differentiate those through
// the compiled circuit.
package tune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"colep/circuit"
	"colep/internal/device"
)

// Method is the conformal method to tune for, with the LAC score and one threshold.
type Method struct {
	Reasoning circuit.Reasoning
	// Certificate is none, smoothed, rscp, rscp+, leaves, cas, bincp or rcp1.
	// For none, the logits should be noiseless.
	Certificate     string
	Bounds          circuit.Bounding // for leaves; Exact if empty
	Alpha, Eta, Rho float64
	Draws           int // that the method will be run with, whatever Problem.Draws is
}

// Problem is the tuning images' logits and the settings to start from.
type Problem struct {
	Logits    []float32 // [image][draw][column]
	Labels    []int
	Draws     int
	Heads     []device.Head
	Knowledge circuit.Knowledge
	Method    Method
	// TieWeights scales each circuit's weights by one factor, instead of
	// fitting each rule's.
	TieWeights bool
	Steps      int // DefaultSteps if 0
	Seed       uint64
	Progress   func(step, steps int) // may be nil
}

// Result holds copies of the problem's knowledge and heads with the fitted values.
type Result struct {
	Knowledge circuit.Knowledge
	Heads     []device.Head
	// Tied says that each circuit's weights were scaled by one factor, as they
	// also are unasked for many rules, or for joint reasoning under leaves.
	Tied bool
	// Before and After are mean set sizes on the tuning images, so After
	// flatters. Unless Improved, the starting values were kept.
	Before, After float64
	Improved      bool
}

const (
	// DefaultSteps is the number of gradient steps.
	DefaultSteps = 40
	// checkpoints is how often the exact size is measured. Few, because
	// choosing the best of many would fit the noise.
	checkpoints  = 3
	learningRate = 0.15
)

// Fit tunes the settings. The same problem gives the same result.
func Fit(ctx context.Context, problem Problem) (*Result, error) {
	t, err := newTuner(problem)
	if err != nil {
		return nil, err
	}
	offsets := make([]float64, len(t.settings.stiffness))
	start, err := t.at(offsets)
	if err != nil {
		return nil, err
	}
	best := &Result{Knowledge: start.knowledge, Heads: start.heads, Tied: t.settings.tied}
	if best.Before, err = t.certificate.size(start); err != nil {
		return nil, err
	}
	best.After = best.Before
	if t.graph, err = newScoreGraph(t.settings, problem.Method.Reasoning); err != nil {
		return nil, err
	}

	steps := problem.Steps
	if steps <= 0 {
		steps = DefaultSteps
	}
	descent := newAdam(len(offsets))
	for step := range steps {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		gradient, err := t.gradient(offsets, step)
		if err != nil {
			return nil, err
		}
		descent.step(offsets, gradient, learningRate*(1-0.9*float64(step)/float64(steps)))
		if (step+1)*checkpoints/steps > step*checkpoints/steps {
			if err := t.keepIfSmaller(best, offsets); err != nil {
				return nil, err
			}
		}
		if problem.Progress != nil {
			problem.Progress(step+1, steps)
		}
	}
	return best, nil
}

type tuner struct {
	problem     Problem
	settings    *settings
	certificate certificate
	graph       *scoreGraph
	random      *rand.Rand
}

func newTuner(problem Problem) (*tuner, error) {
	if err := problem.check(); err != nil {
		return nil, err
	}
	certificate, err := newCertificate(problem)
	if err != nil {
		return nil, err
	}
	return &tuner{
		problem: problem, settings: newSettings(problem), certificate: certificate,
		random: rand.New(rand.NewPCG(problem.Seed, 0)),
	}, nil
}

// point is the score at one value of the settings.
type point struct {
	knowledge circuit.Knowledge
	heads     []device.Head
	reasoner  *circuit.Reasoner
	values    []float64 // of the settings
}

func (p *point) classes() int { return len(p.knowledge.Classes) }
func (p *point) leaves() int  { return len(p.knowledge.Classes) + len(p.knowledge.Concepts) }

func (t *tuner) at(offsets []float64) (*point, error) {
	p := t.settings.at(offsets)
	var err error
	p.reasoner, err = circuit.Compile(p.knowledge, t.problem.Method.Reasoning)
	return p, err
}

func (t *tuner) keepIfSmaller(best *Result, offsets []float64) error {
	p, err := t.at(offsets)
	if err != nil {
		return err
	}
	size, err := t.certificate.size(p)
	if err == nil && size < best.After {
		best.Knowledge, best.Heads, best.After, best.Improved = p.knowledge, p.heads, size, true
	}
	return err
}

// gradient estimates the slope of the surrogate's logarithm, plus a pull towards
// the starting values that weakens as the images grow in number.
func (t *tuner) gradient(offsets []float64, step int) ([]float64, error) {
	p, err := t.at(offsets)
	if err != nil {
		return nil, err
	}
	current, err := t.certificate.evaluate(p, step)
	if err != nil {
		return nil, err
	}
	_, slopes := surrogate(current)
	probes, err := drawProbes(current, slopes, t.graph.rows, t.random)
	if err != nil {
		return nil, err
	}
	bySetting, err := t.graph.differentiate(p, probes)
	if err != nil {
		return nil, err
	}
	gradient := t.settings.chain(bySetting, p.values)
	for i, offset := range offsets {
		gradient[i] += t.settings.stiffness[i] * offset / float64(len(t.problem.Labels))
		if math.IsNaN(gradient[i]) || math.IsInf(gradient[i], 0) {
			return nil, fmt.Errorf("the gradient is %v at step %d", gradient[i], step+1)
		}
	}
	return gradient, nil
}

func (p Problem) check() error {
	if len(p.Labels) == 0 || p.Draws <= 0 {
		return errors.New("tuning needs images, and at least one draw of each")
	}
	if len(p.Logits) == 0 || len(p.Logits)%(len(p.Labels)*p.Draws) != 0 {
		return fmt.Errorf("%d logits do not fit %d images of %d draws", len(p.Logits), len(p.Labels), p.Draws)
	}
	if at := slices.IndexFunc(p.Logits, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }); at >= 0 {
		return fmt.Errorf("tuning image %d has a logit of %v", at/(p.Draws*p.width()), p.Logits[at])
	}
	for image, label := range p.Labels {
		if label < 0 || label >= len(p.Knowledge.Classes) {
			return fmt.Errorf("tuning image %d has label %d, of %d classes", image, label, len(p.Knowledge.Classes))
		}
	}
	if m := p.Method; !(m.Alpha > 0 && m.Alpha < 1 && m.Eta >= 0 && m.Rho >= 0 && m.Draws > 0 && m.Draws <= device.MaxDraws) {
		return fmt.Errorf("alpha %v, eta %v, radius over sigma %v or %d draws is out of range", m.Alpha, m.Eta, m.Rho, m.Draws)
	}
	if _, err := circuit.Compile(p.Knowledge, p.Method.Reasoning); err != nil {
		return err
	}
	return checkHeads(p.Heads, p.width(), len(p.Knowledge.Classes)+len(p.Knowledge.Concepts))
}

func (p Problem) width() int { return len(p.Logits) / (len(p.Labels) * p.Draws) }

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
