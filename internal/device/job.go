package device

import (
	"colep/circuit"
	"colep/internal/network/plan"
)

// Job says what to compute on every draw: the models' logits, from those the
// leaves, and from those the scores.
type Job struct {
	Image   plan.Shape
	Models  []Model
	Heads   []Head
	Classes int // the first leaves are the classes
	Leaves  int // each is filled by exactly one head
	Scores  []Score
}

// Model fills Width consecutive columns of the logits. Normalisation is the
// first step of its plan. Without a plan, its logits come from elsewhere.
type Model struct {
	Plan  *plan.Plan
	Width int
}

// HeadActivation turns logits into probabilities.
type HeadActivation int

const (
	// Softmax normalises over the head's columns.
	Softmax HeadActivation = iota
	// Sigmoid treats each column by itself.
	Sigmoid
	// Probability takes the columns as they are, ignoring the temperature.
	Probability
)

// Head turns some columns of the logits, divided by Temperature, into leaves.
type Head struct {
	Columns     []int // among all the models' columns
	Leaves      []int // the leaf of each column, or -1 to drop it after the activation
	Activation  HeadActivation
	Temperature float32
}

// ScoreKind turns class probabilities p into a conformity per class. A class
// is likelier than y if its p is larger, or equal with a smaller index.
type ScoreKind int

const (
	// LAC is p[y].
	LAC ScoreKind = iota
	// APS scales p to sum to 1 (to 1/K each if all are 0) and gives
	// (1 − likelier mass − u·p[y] + P(K) − P(rank)) / (1 + P(K)), where ranks
	// count from 1 and P(r) = Penalty·max(0, r − FreeRanks). A penalty makes it RAPS.
	APS
	// Vote is 1 for the likeliest class and 0 for the others.
	Vote
)

// Score is one conformity per class and draw, clamped to [0, 1].
type Score struct {
	Circuit   *circuit.Program // nil scores the class leaves as they are
	Kind      ScoreKind
	Penalty   float32
	FreeRanks int
	Histogram bool
	Coarse    bool // whether that is on the coarse grid
}

// Grid is that of a score's histogram.
func (j *Job) Grid(score Score) *Grid { return GridFor(j.Classes, score.Coarse) }

// Width is the number of columns of the logits.
func (j *Job) Width() int {
	width := 0
	for _, model := range j.Models {
		width += model.Width
	}
	return width
}

// Columns is the length of Statistics.Sums.
func (j *Job) Columns() int { return j.Leaves + len(j.Scores)*j.Classes }

// Histograms is the number of scores that have one.
func (j *Job) Histograms() int {
	count := 0
	for _, score := range j.Scores {
		if score.Histogram {
			count++
		}
	}
	return count
}
