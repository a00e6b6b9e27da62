package needs

import "colep/internal/certificate"

// Kind is how a statistic is made.
type Kind string

// The kinds.
const (
	// AttackedPixels has Values [image][pixel].
	AttackedPixels Kind = "attacked pixels"
	// Preview has Values [1][height][width][channel]: a small copy of the
	// block's first image, for the report.
	Preview Kind = "preview"
	// NoiselessLogits has Values [image][column].
	NoiselessLogits Kind = "noiseless logits"
	// LeafIntervals has Intervals [image][2][leaf]: lower ends, then upper ends.
	LeafIntervals Kind = "leaf intervals"
	// DrawLogits has Values [image][draw][column].
	DrawLogits Kind = "draw logits"
	// LeafMoments has Sums and Squares [image][leaf].
	LeafMoments Kind = "leaf moments"
	// ScoreMoments has Sums, Squares and, but for votes, Histograms [image][class].
	ScoreMoments Kind = "score moments"
)

// Summed reports whether the kind adds up draws, and so cannot give any back.
func (k Kind) Summed() bool { return k == LeafMoments || k == ScoreMoments }

// Noisy reports whether the kind is made from noisy copies.
func (k Kind) Noisy() bool { return k == DrawLogits || k.Summed() }

// Names of the statistics that have no parameter.
const (
	PixelsName    = "pixels"
	PreviewName   = "preview"
	NoiselessName = "noiseless"
	DrawsName     = "draws"
	LeavesName    = "leaves"
	VotesName     = "votes"
	SelectionName = "selection"
)

// SelectionDraws is how many of the first draws choose the class for Cohen's
// certificate. They are not counted in it.
const SelectionDraws = 32

// Statistic is a statistic that an experiment needs.
type Statistic struct {
	Name    string
	Kind    Kind
	Target  int   // what Statistic.Done must reach
	Passes  int64 // forward passes per image that raise Done by one, if it reads no draws
	Score   certificate.Score
	Radius  float64
	depends map[string]string
}
