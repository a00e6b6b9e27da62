// Package tune fits rule weights, circuit shares and head temperatures so that a
// method's certified sets are small.
//
// The images that it sees must never be calibrated or tested on. Given that, no
// guarantee depends on anything here: tuning only chooses the score.
//
// The fit maximises the likelihood of the labels, which gorgonia differentiates
// through the compiled circuit. It is judged by the method's set size on images
// that it did not see, beside the settings as written and beside no rules.
package tune

import (
	"context"
	"math"
	"math/rand/v2"

	"colep/circuit"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/models/readout"
	"colep/internal/run/split"
)

// Problem is the tuning images' logits, as a sampler has checked them, and the settings to start from.
type Problem struct {
	Logits []float32 // [image][draw][column]
	Labels []int
	// Groups, if given, holds each image's group. A fit is never judged on an
	// image of a group that it saw.
	Groups    []int
	Draws     int
	Heads     []device.Head
	Knowledge circuit.Knowledge
	// The method is tuned for coverage 1 − Alpha. Its Settings have no circuits, and the
	// draws that it will be run with. If it is not noisy, the logits must not be.
	Method   certificate.Method
	Settings certificate.Settings
	Alpha    float64
	// TieWeights scales each circuit's weights by one factor, instead of
	// fitting each rule's.
	TieWeights bool
	Steps      int // of each fit; DefaultSteps if 0
	Seed       uint64
	Progress   func() // called after each step of each fit; may be nil
}

// Choice names one of the settings that tuning compares.
type Choice int

// The choices.
const (
	NoRules Choice = iota // the temperatures as written, and weights too small to matter
	Fitted
	AsWritten
)

// Result holds copies of the problem's knowledge and heads with the chosen values.
// The knowledge has no circuits if the method does not reason.
type Result struct {
	Knowledge circuit.Knowledge
	Heads     []device.Head
	Choice    Choice
	// Sizes are each choice's mean set size on the tuning images. For Fitted,
	// each image is scored by a fit that did not see it.
	Sizes map[Choice]float64
}

const (
	// DefaultSteps is the number of gradient steps in a fit.
	DefaultSteps = 40
	folds        = split.TuningFolds
	// A choice replaces a plainer one if its sets are smaller in this share of
	// the resamples of the images.
	confidence, resamples = 0.8, 100
)

// Fit tunes the settings. The same problem gives the same result.
func Fit(ctx context.Context, problem Problem) (*Result, error) {
	t, err := newTuner(problem)
	if err != nil {
		return nil, err
	}
	all := problem.images()
	points := map[Choice]*point{NoRules: t.settings.at(t.settings.weakened(offWeight)), AsWritten: t.settings.at(t.settings.weakened(math.Inf(1)))}
	records := map[Choice]scored{}
	for choice, p := range points {
		records[choice] = t.judge.newScored()
		if err := t.judge.score(records[choice], p, all); err != nil {
			return nil, err
		}
	}
	if records[Fitted], err = t.crossFit(ctx); err != nil {
		return nil, err
	}
	result, err := t.choose(records)
	if err != nil {
		return nil, err
	}
	if result.Choice == Fitted {
		if points[Fitted], err = t.fit(ctx, all); err != nil {
			return nil, err
		}
	}
	result.Knowledge, result.Heads = points[result.Choice].knowledge, points[result.Choice].heads
	return result, nil
}

type tuner struct {
	problem  Problem
	settings *settings
	judge    *judge
	graph    *likelihoodGraph
	random   *rand.Rand
}

func newTuner(problem Problem) (*tuner, error) {
	if problem.Steps <= 0 {
		problem.Steps = DefaultSteps
	}
	if problem.reasoning() == circuit.None {
		problem.Knowledge.Circuits = nil
	}
	t := &tuner{problem: problem, settings: newSettings(problem), random: rand.New(rand.NewPCG(problem.Seed, 0))}
	var err error
	if t.judge, err = newJudge(problem); err != nil {
		return nil, err
	}
	t.graph, err = newLikelihoodGraph(t.settings, problem.reasoning())
	return t, err
}

// crossFit scores each image by a fit to the images of the other folds.
func (t *tuner) crossFit(ctx context.Context) (scored, error) {
	records := t.judge.newScored()
	foldOf, err := t.assignFolds()
	if err != nil {
		return records, err
	}
	for fold := range folds {
		var seen, unseen []int
		for image, own := range foldOf {
			if own == fold {
				unseen = append(unseen, image)
			} else {
				seen = append(seen, image)
			}
		}
		p, err := t.fit(ctx, seen)
		if err != nil {
			return records, err
		}
		if err := t.judge.score(records, p, unseen); err != nil {
			return records, err
		}
	}
	return records, nil
}

// assignFolds deals the groups to the folds at random. An image with no group is its own.
func (t *tuner) assignFolds() ([]int, error) {
	foldOf, foldOfGroup := make([]int, len(t.problem.Labels)), map[int]int{}
	for _, image := range t.random.Perm(len(foldOf)) {
		group := image
		if t.problem.Groups != nil {
			group = t.problem.Groups[image]
		}
		if _, dealt := foldOfGroup[group]; !dealt {
			foldOfGroup[group] = len(foldOfGroup) % folds
		}
		foldOf[image] = foldOfGroup[group]
	}
	if len(foldOfGroup) < folds {
		return nil, badinput.Errorf("the tuning images form %d groups, and judging a fit needs at least %d: raise split.tuning", len(foldOfGroup), folds)
	}
	return foldOf, nil
}

// choose starts from no rules, and leaves a choice only for a clearly better one.
func (t *tuner) choose(records map[Choice]scored) (*Result, error) {
	result := &Result{Choice: NoRules, Sizes: map[Choice]float64{}}
	for choice, own := range records {
		result.Sizes[choice] = t.judge.size(own, t.problem.images())
	}
	classes := len(t.problem.Knowledge.Classes)
	if classes > 1 && min(result.Sizes[NoRules], result.Sizes[Fitted], result.Sizes[AsWritten]) >= float64(classes) {
		return nil, badinput.Errorf("on these %d tuning images every set holds all labels, so no setting can be judged: raise split.tuning, or tune for a smaller radius", len(t.problem.Labels))
	}
	for _, challenger := range []Choice{Fitted, AsWritten} {
		if result.Sizes[challenger] < result.Sizes[result.Choice] && t.mostlySmaller(records[challenger], records[result.Choice]) {
			result.Choice = challenger
		}
	}
	return result, nil
}

// mostlySmaller calibrates anew on each resample, since the luck of the
// threshold is much of a size's error.
func (t *tuner) mostlySmaller(a, b scored) bool {
	drawn, wins := t.problem.images(), 0
	for range resamples {
		for i := range drawn {
			drawn[i] = t.random.IntN(len(drawn))
		}
		if t.judge.size(a, drawn) < t.judge.size(b, drawn) {
			wins++
		}
	}
	return float64(wins) >= confidence*resamples
}

// headsAt map the problem's logits to leaves, with a point's temperatures.
func (p Problem) headsAt(at *point) readout.Heads {
	return readout.Heads{List: at.heads, Columns: p.width(), Leaves: len(p.Knowledge.Classes) + len(p.Knowledge.Concepts)}
}

func (p Problem) reasoning() circuit.Reasoning { return circuit.Reasoning(p.Method.Reasoning) }

func (p Problem) images() []int {
	all := make([]int, len(p.Labels))
	for image := range all {
		all[image] = image
	}
	return all
}

func (p Problem) width() int { return len(p.Logits) / (len(p.Labels) * p.Draws) }

// logitsOf gives one image's logits, as [draw][column].
func (p Problem) logitsOf(image int) []float32 {
	size := p.Draws * p.width()
	return p.Logits[image*size:][:size]
}
