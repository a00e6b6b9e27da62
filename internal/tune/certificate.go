package tune

import (
	"fmt"
	"math/rand/v2"

	"colep/conformal"
	"colep/internal/run/method"
)

// certificate is a method applied to the tuning images.
type certificate interface {
	// size is the mean set size, calibrating and testing on those images.
	size(p *point) (float64, error)
	// evaluate gives values close to the method's, from some of the draws.
	evaluate(p *point, step int) (*evaluation, error)
}

// evaluation holds, for each image, the calibration value of its label and then
// the test value of each class.
type evaluation struct {
	values  []float64
	classes int
	rank    int     // of the threshold among the calibration values
	floor   float64 // the logit below which the method tells no values apart
	// probe draws one score whose gradient, times its slope, is on average
	// that of the value in this column.
	probe func(image, column int, random *rand.Rand) (probe, error)
}

const calibrationColumn = 0

// probe is one class's corrected probability for one row of leaves.
type probe struct {
	leaves   []float64
	tangents []float64 // each leaf's slope in its head's temperature
	class    int
	slope    float64
}

// sample is the tuning images, with what a certificate needs to know of them.
type sample struct {
	logits       [][]float32 // [image][draw][column]
	labels       []int
	draws, width int
	level        conformal.Level
}

func newCertificate(problem Problem) (certificate, error) {
	m := problem.Method
	entry, known := method.Certificates[m.Certificate]
	if !known || entry.Reads == method.LeafBounds {
		return nil, fmt.Errorf("the %q certificate cannot be tuned for; tune for another method", m.Certificate)
	}
	exact := entry.New(method.Settings{Rho: m.Rho, Eta: m.Eta, Draws: m.Draws, Ends: 1})
	s, err := newSample(problem, exact.Level(m.Alpha))
	switch {
	case err != nil:
		return nil, err
	case entry.Reads == method.LeafMeans:
		return leafCertificate{s, m}, nil
	case entry.Reads != method.EveryDraw:
		s = s.drawsAsImages()
	}
	return newDrawCertificate(s, m, exact), nil
}

func newSample(problem Problem, level conformal.Level) (sample, error) {
	s := sample{labels: problem.Labels, draws: problem.Draws, width: problem.width(), level: level}
	if level.Rank(len(s.labels)) == 0 {
		return s, fmt.Errorf("%d tuning images give every set all labels; this method and alpha need at least %v", len(s.labels), level.ImagesNeeded())
	}
	for image := range s.labels {
		s.logits = append(s.logits, problem.Logits[image*s.draws*s.width:][:s.draws*s.width])
	}
	return s, nil
}

// stepDraws is how many draws of each image one step reads.
func (s sample) stepDraws() int {
	const stepRows, fewest = 1 << 15, 16
	return min(s.draws, max(fewest, stepRows/len(s.labels)))
}

// window returns the draws that a step reads, which differ from step to step.
func (s sample) window(image, step int) []float32 {
	draws := s.stepDraws()
	first := min(step%((s.draws+draws-1)/draws)*draws, s.draws-draws)
	return s.logits[image][first*s.width:][:draws*s.width]
}

// drawsAsImages serves certificates that read one draw of an image.
func (s sample) drawsAsImages() sample {
	single := sample{draws: 1, width: s.width, level: s.level}
	for image, label := range s.labels {
		for draw := range s.stepDraws() {
			single.logits = append(single.logits, s.logits[image][draw*s.width:][:s.width])
			single.labels = append(single.labels, label)
		}
	}
	return single
}

// class is the class that an evaluation's column speaks of.
func (s sample) class(image, column int) int {
	if column == calibrationColumn {
		return s.labels[image]
	}
	return column - 1
}

// meanSize takes the calibration values by image, and the test values as [image][class].
func (s sample) meanSize(calibration, test []float64) (float64, error) {
	threshold, err := conformal.Threshold(calibration, s.level)
	kept := 0
	for _, value := range test {
		if !(value < threshold) {
			kept++
		}
	}
	return float64(kept) / float64(len(s.labels)), err
}
