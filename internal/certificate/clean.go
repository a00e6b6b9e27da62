package certificate

import (
	"slices"
	"sync"

	"colep/smoothing"
)

// view is one way to value a clean image's true label.
type view int

const (
	calibrated view = iota // as the certificate does
	smoothed               // as a set with no adversary in mind does
	shifted                // the same, with every mean shifted against it
	attacked               // the same, with the Monte Carlo error on both sides
	views
)

// batch is some clean images to read.
type batch struct {
	*Sampled
	source Source
	labels []int
	scores []float64 // [image][class], with no margin
	// brief asks for the calibrated view alone.
	brief bool
}

// reading is what clean images add to a calibration.
type reading struct {
	// values has one for each image or, under the paper's calibration, for each
	// image and class. A view that the certificate lacks is nil.
	values [views][]float64
	// histograms take the place of all views where credits come from counting draws.
	histograms []smoothing.Histogram
}

// Clean holds a few numbers for each clean image, and no score of a wrong label.
type Clean struct {
	// Own is the true label's score, with no margin of any kind.
	Own []float64
	// Brief leaves out what only Theorem 3 reads.
	Brief bool

	reading
	weakest  []float64 // the least likely label's score
	mutex    sync.Mutex
	reaching sync.Map // by threshold, each image's draws that reach it
}

// ValuesKept is about how many numbers a Clean holds for each image, besides a histogram.
func (m Method) ValuesKept(classes int) int {
	if m.Calibration == Paper {
		return int(views) * classes
	}
	return int(views) + 2
}

// NewClean has room for so many images.
func NewClean(images int) *Clean { return &Clean{Own: make([]float64, images)} }

// Read takes in some clean images, which have these indices and labels.
func (c *Certifier) Read(into *Clean, images Source, indices, labels []int) error {
	sampled, err := images(c.Need(c.Draws))
	if err != nil {
		return err
	}
	scores, err := c.scores(sampled)
	if err != nil {
		return err
	}
	found, err := c.form.read(batch{sampled, images, labels, scores, into.Brief})
	if err != nil {
		return err
	}
	var weakest []float64
	for own := range slices.Chunk(scores, c.classes) {
		weakest = append(weakest, slices.Min(own))
	}
	into.mutex.Lock()
	defer into.mutex.Unlock()
	place(&into.Own, len(into.Own), indices, ofTrueLabels(scores, labels))
	place(&into.weakest, len(into.Own), indices, weakest)
	place(&into.histograms, len(into.Own), indices, found.histograms)
	for view, values := range found.values {
		place(&into.values[view], len(into.Own), indices, values)
	}
	return nil
}

// ReadsAs reports whether two certifiers of one run can share a Clean. Histograms
// depend on neither the radius nor the query.
func (c *Certifier) ReadsAs(other *Certifier) bool {
	return c.kind().shortQueries && c.Certificate == other.Certificate && c.Need(c.Draws) == other.Need(other.Draws)
}

// place copies some images' values to their rows among those of all images.
func place[T any](all *[]T, images int, indices []int, values []T) {
	width := len(values) / len(indices)
	if *all == nil && width > 0 {
		*all = make([]T, images*width)
	}
	for i, index := range indices {
		copy((*all)[index*width:], values[i*width:][:width])
	}
}

// ofTrueLabels picks each image's own label from [image][class] values.
func ofTrueLabels(values []float64, labels []int) []float64 {
	if values == nil {
		return nil
	}
	picked := make([]float64, len(labels))
	for i, label := range labels {
		picked[i] = values[i*len(values)/len(labels)+label]
	}
	return picked
}
