package certificate

import (
	"cmp"
	"errors"
	"sync"

	"colep/conformal"
	"colep/smoothing"
)

// Sampling is something that can be measured of an image.
type Sampling int

// The samplings, with the fields of Sampled that each fills.
const (
	OnePass    Sampling = iota + 1 // Leaves: of the image itself for 0 draws, or else of its first noisy copy
	LeafSums                       // Leaves, which are means, and their Moments
	ScoreSums                      // each class's Moments and Histogram
	LeafBounds                     // Leaves and Upper: the two ends of each leaf within the radius
)

// Vote is the Score.Kind that counts the main model's predictions.
const Vote = "vote"

// Score names a conformity that a device computes on every draw.
type Score struct{ Reasoning, Kind string }

// Need is something that a method needs sampled of each image.
type Need struct {
	Sampling
	Draws  int     // noisy copies
	Score  Score   // for ScoreSums
	Radius float64 // for LeafBounds
}

// Sampled is what was measured of some images.
type Sampled struct {
	Uniforms      []float32 // each image's u, for the randomised scores
	Leaves, Upper []float64 // [image][leaf]
	Moments       []smoothing.Moments
	Histogram     func(i int) smoothing.Histogram // that of Moments[i]

	// derived spares the next method, or the next radius, from working out the same thing.
	derived sync.Map
}

// Source meets a method's needs for some images, from a run folder, a device or kept logits.
type Source func(Need) (*Sampled, error)

// Source meets every need with what was sampled.
func (s *Sampled) Source(Need) (*Sampled, error) { return s, nil }

// once does some work for the first caller with this key, and gives the others its result.
func once[T any](done *sync.Map, key any, work func() (T, error)) (T, error) {
	shared, _ := done.LoadOrStore(key, sync.OnceValues(work))
	return shared.(func() (T, error))()
}

// histograms are those of all the Moments.
func (s *Sampled) histograms() ([]smoothing.Histogram, error) {
	return once(&s.derived, "histograms", func() ([]smoothing.Histogram, error) {
		all := make([]smoothing.Histogram, len(s.Moments))
		for i, moments := range s.Moments {
			if all[i] = s.Histogram(i); all[i].Draws() != moments.Draws {
				return nil, errors.New("a histogram does not hold all the draws")
			}
		}
		return all, nil
	})
}

// evidence is what is known of the i-th of the [image][class] scores, but for its histogram, which is costly.
func (s *Sampled) evidence(scores []float64, i int) conformal.Evidence {
	evidence := conformal.Evidence{Noiseless: scores[i], FirstDraw: scores[i]}
	if s.Moments != nil {
		evidence.Moments = s.Moments[i]
	}
	return evidence
}

// Need is what the method tests an image on, in a run of so many draws.
func (m Method) Need(draws int) Need {
	need := Need{Sampling: m.kind().samples, Draws: draws}
	switch {
	case m.kind().noiseless:
		need.Draws = 0
	case need.Sampling == OnePass:
		need.Draws = 1
	case need.Sampling == ScoreSums:
		need.Score = Score{m.Reasoning, m.Score}
	}
	return need
}

// QueryNeed is Need for a new image, which may take fewer draws.
func (m Method) QueryNeed(draws int) Need { return m.Need(cmp.Or(m.QueryDraws, draws)) }

// CalibrationNeed is what a clean image must give, besides Need, to calibrate for a radius.
func (m Method) CalibrationNeed(draws int, radius float64) Need {
	need := m.Need(draws)
	if need.Sampling == LeafBounds {
		need.Radius = radius
	}
	return need
}

// Noisy reports whether the method reads noisy copies.
func (m Method) Noisy() bool { return !m.kind().noiseless }

// ReadsWeights reports whether the method looks inside every network, rather than running those that it reads.
func (m Method) ReadsWeights() bool { return m.kind().samples == LeafBounds }
