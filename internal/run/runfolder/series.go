package runfolder

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"

	"colep/internal/run/method"
)

// Kind is how a statistic is made.
type Kind int

// The kinds, in the order that sampling takes them.
const (
	// AttackedPixels has Values [image][pixel].
	AttackedPixels Kind = iota
	// Preview has Values [1][height][width][channel]: a small copy of the
	// block's first image, for the report.
	Preview
	// NoiselessLogits has Values [image][column].
	NoiselessLogits
	// LeafIntervals has Intervals [image][2][leaf]: lower ends, then upper ends.
	LeafIntervals
	// DrawLogits has Values [image][draw][column].
	DrawLogits
	// LeafMoments has Sums and Squares [image][leaf].
	LeafMoments
	// ScoreMoments has Sums, Squares and, but for votes, Histograms [image][class].
	ScoreMoments
)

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

// Vote is the Score.Kind that counts the main model's predictions.
const Vote = "vote"

// Score names a conformity that a device computes on every draw.
type Score struct{ Reasoning, Kind string }

// ScoreOf is the score that a method reads.
func ScoreOf(m method.Method) Score { return Score{m.Reasoning, m.Score} }

// Name is the name of the score's statistic.
func (s Score) Name() string { return "score-" + s.Reasoning + "-" + s.Kind }

// IntervalsName is the name of the propagated leaf bounds at a radius.
func IntervalsName(radius float64) string { return fmt.Sprintf("intervals-%g", radius) }

// Spec is a statistic that an experiment needs.
type Spec struct {
	Name    string
	Kind    Kind
	Target  int   // what Statistic.Done must reach
	Passes  int64 // forward passes per image that raise Done by one, if it reads no draws
	Score   Score
	Radius  float64
	depends map[string]string
}

// Noise purposes keep the noise of different stages independent.
const (
	CleanNoise uint32 = iota
	AttackerNoise
	AttackedNoise
	PredictionNoise
)

// Series is a list of images, cut into blocks, and what each block must hold.
// A run has one for the clean images and one for each attack.
type Series struct {
	Name    string
	Images  []int
	Purpose uint32
	Specs   []Spec
	Attack  *Attack // nil for clean images

	manifest *Manifest
}

// Blocks is the number of blocks.
func (s *Series) Blocks() int { return (len(s.Images) + BlockSize - 1) / BlockSize }

// BlockImages are the image indices of a block.
func (s *Series) BlockImages(block int) []int {
	return s.Images[block*BlockSize : min(len(s.Images), (block+1)*BlockSize)]
}

// Path is the file of a block of the run in dir.
func (s *Series) Path(dir string, block int) string {
	return filepath.Join(dir, "statistics", s.Name, fmt.Sprintf("block-%06d.npz", block))
}

// Depends is everything that shapes one statistic of one block.
func (s *Series) Depends(spec Spec, block int) map[string]string {
	indices := s.BlockImages(block)
	images := &s.manifest.Images
	identity := []any{images.Height, images.Width, images.Channels}
	for _, index := range indices {
		identity = append(identity, index, images.Fingerprints[index])
		if s.Attack != nil || spec.Kind == LeafIntervals {
			identity = append(identity, images.Labels[index])
		}
	}
	depends := maps.Clone(spec.depends)
	depends["images"] = Digest(identity...)
	return depends
}

// Digest is the SHA-256 of values as JSON. They must be plain, finite data.
func Digest(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(err)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
