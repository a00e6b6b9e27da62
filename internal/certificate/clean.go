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

// Use is what clean images are read for.
type Use []view

// The uses: Calibrate, the first figure of Theorem3 for a method that takes a rank, and both in full.
var (
	ForThresholds = Use{calibrated}
	ForWorstCase  = Use{smoothed, shifted}
	ForAll        = Use{calibrated, smoothed, shifted, attacked}
)

// Clean holds a few numbers for each clean image, and no score of a wrong label.
type Clean struct {
	// Own is the true label's score, with no margin of any kind.
	Own []float64

	use     Use
	values  [views][]float64
	weakest []float64 // the least likely label's score
	// histograms take the place of all views where credits come from counting draws.
	histograms []smoothing.Histogram
	reaching   *reaching // made from them once all are read
	indexed    sync.Once
	mutex      sync.Mutex
}

// batch is some clean images to read.
type batch struct {
	*Sampled
	source          Source
	into            *Clean
	indices, labels []int
	scores          []float64 // [image][class], with no margin
}

// ValuesKept is about how many numbers a Clean holds for each image, besides a histogram.
func (m Method) ValuesKept(classes int) int {
	if m.Calibration == Paper {
		return int(views) * classes
	}
	return int(views) + 2
}

// NewClean has room for so many images.
func NewClean(images int, use Use) *Clean { return &Clean{Own: make([]float64, images), use: use} }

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
	clean := batch{sampled, images, into, indices, labels, scores}
	for _, of := range into.use {
		values, err := c.form.read(clean, of)
		if err != nil {
			return err
		}
		keep(clean, &into.values[of], values)
	}
	var weakest []float64
	for own := range slices.Chunk(scores, c.classes) {
		weakest = append(weakest, slices.Min(own))
	}
	keep(clean, &into.weakest, weakest)
	keep(clean, &into.Own, clean.ofTrueLabels(scores))
	return nil
}

// ReadsAs reports whether two certifiers of one run can share a Clean. Histograms
// depend on neither the radius nor the query.
func (c *Certifier) ReadsAs(other *Certifier) bool {
	return c.kind().shortQueries && c.Certificate == other.Certificate && c.Need(c.Draws) == other.Need(other.Draws)
}

// keep copies a batch's values to their rows among those of all images.
func keep[T any](clean batch, all *[]T, values []T) {
	clean.into.mutex.Lock()
	defer clean.into.mutex.Unlock()
	width := len(values) / len(clean.indices)
	if *all == nil && width > 0 {
		*all = make([]T, len(clean.into.Own)*width)
	}
	for i, index := range clean.indices {
		copy((*all)[index*width:], values[i*width:][:width])
	}
}

// ofTrueLabels picks each image's own label from [image][class] values.
func (b batch) ofTrueLabels(values []float64) (picked []float64) {
	for own := range slices.Chunk(values, len(b.scores)/len(b.labels)) {
		picked = append(picked, own[b.labels[len(picked)]])
	}
	return picked
}
