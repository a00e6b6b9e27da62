// Package evaluate turns stored statistics into thresholds, label sets and the
// figures of a run. It is float64 Go, and runs no network.
package evaluate

import (
	"fmt"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"colep/internal/certificate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// Collector reads a run's blocks twice. The first time, in any order, it keeps
// the few numbers per image that calibration needs. The second time it tests
// every label against the thresholds, so no score of a wrong label is ever kept.
type Collector struct {
	run      *needs.Run
	observed []*Observed
	previews map[int]*folder.Statistic
	radii    []certifiedRadius
	images   certificate.Images

	mutex  sync.Mutex
	tracks []*track // one for each radius and method
	// compared has the tracks of the run's Compared methods, for each radius.
	compared [][]*track
	// collected are the tracks that own their clean values; others share them.
	collected []*track
	// lacking marks what some block could not fill, being without an extra statistic.
	lacking map[*certificate.Clean]bool
}

// Observed is what the models made of an image set's images, by position in it.
// The smoothed parts are nil for images without draws. The noiseless ones have no
// meaning for a recorded model.
type Observed struct {
	*needs.ImageSet
	// NoiselessTop and SmoothedTop are the likeliest class without noise, and on average.
	NoiselessTop, SmoothedTop []int
	// Noiseless and Smoothed are the leaves, as [position][leaf], if the run has knowledge.
	Noiseless, Smoothed []float64
}

// track is one method at one radius, with what it has read of every clean image.
// Only a split ever selects among those.
type track struct {
	*certificate.Certifier
	clean *certificate.Clean
}

// NewCollector prepares for the blocks of a run.
func NewCollector(run *needs.Run) (*Collector, error) {
	c := &Collector{run: run, previews: map[int]*folder.Statistic{}, lacking: map[*certificate.Clean]bool{}, radii: make([]certifiedRadius, len(run.Images.Labels))}
	c.images = imagesOf(run)
	for _, set := range run.ImageSets {
		c.observed = append(c.observed, &Observed{ImageSet: set})
	}
	for _, radius := range run.Radii() {
		own, err := c.tracksOf(run.Methods, radius)
		if err != nil {
			return nil, err
		}
		c.tracks = append(c.tracks, own...)
		if own, err = c.tracksOf(run.Compared(), radius); err != nil {
			return nil, err
		}
		c.compared = append(c.compared, own)
	}
	return c, nil
}

func imagesOf(run *needs.Run) certificate.Images {
	images := certificate.Images{Classes: run.Heads.Classes, Labels: run.Images.Labels, Groups: run.Images.Groups}
	// Most runs have no copies, and then no split need look for any.
	if all := run.Images.Fingerprints; len(slices.Compact(slices.Sorted(slices.Values(all)))) < len(all) {
		images.Fingerprints = all
	}
	return images
}

func (c *Collector) tracksOf(methods []certificate.Method, radius float64) (tracks []*track, _ error) {
	for _, m := range methods {
		certifier, err := c.run.Certifier(m, radius)
		if err != nil {
			return nil, err
		}
		tracks = append(tracks, c.trackOf(certifier))
	}
	return tracks, nil
}

// trackOf makes no track twice, and shares what can be read once.
func (c *Collector) trackOf(certifier *certificate.Certifier) *track {
	for _, other := range c.tracks {
		if other.Method == certifier.Method && other.Radius == certifier.Radius {
			return other
		}
	}
	for _, other := range c.collected {
		if certifier.ReadsAs(other.Certifier) {
			return &track{certifier, other.clean}
		}
	}
	t := &track{certifier, certificate.NewClean(len(c.images.Labels), certificate.ForAll)}
	c.collected = append(c.collected, t)
	return t
}

// Add takes in a finished block. It is safe for concurrent use.
func (c *Collector) Add(at needs.Block, block *folder.Block) error {
	c.observe(at, block)
	if at.Set.Attack != nil {
		return nil
	}
	source, indices := c.run.Source(at, block), at.Set.BlockImages(at.Index)
	labels := c.images.Labels[indices[0]:][:len(indices)]
	for _, t := range c.collected {
		needed := c.run.TestStatistic(t.Method)
		if stored := block.Statistics[needed.Name]; !at.Set.Needs(needed.Name) && (stored == nil || stored.Done < needed.Target) {
			c.mutex.Lock()
			c.lacking[t.clean] = true
			c.mutex.Unlock()
		} else if err := t.Read(t.clean, source, indices, labels); err != nil {
			return blame(t, at, err)
		}
	}
	if c.run.Draws() > 0 {
		c.addRadii(at, block)
	}
	c.addPreview(at, block)
	return nil
}

func blame(t *track, at needs.Block, err error) error {
	return fmt.Errorf("%s on block %d of the %s images: %w", t.Name, at.Index, at.Set.Name, err)
}

func (c *Collector) observe(at needs.Block, block *folder.Block) {
	observed, heads := c.observed[slices.Index(c.run.ImageSets, at.Set)], c.run.Heads
	keep := func(allLeaves *[]float64, allTops *[]int, leaves []float64) {
		var tops []int
		for row := range slices.Chunk(leaves, heads.Leaves) {
			tops = append(tops, floats.MaxIdx(row[:heads.Classes]))
		}
		store(c, allTops, at, tops)
		if len(c.run.Knowledge.Circuits) > 0 {
			store(c, allLeaves, at, leaves)
		}
	}
	keep(&observed.Noiseless, &observed.NoiselessTop, heads.Forward(block.Statistics[needs.NoiselessName].Values))
	if at.Set.Needs(needs.LeavesName) {
		keep(&observed.Smoothed, &observed.SmoothedTop, block.Statistics[needs.LeavesName].Means())
	}
}

// store copies a block's values to their place among those of its image set.
func store[T any](c *Collector, all *[]T, at needs.Block, values []T) {
	if len(values) == 0 {
		return
	}
	width := len(values) / len(at.Set.BlockImages(at.Index))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if *all == nil {
		*all = make([]T, len(at.Set.Images)*width)
	}
	copy((*all)[at.Index*folder.BlockSize*width:], values)
}

func (c *Collector) addPreview(at needs.Block, block *folder.Block) {
	const mostPreviews = 64
	if at.Set.Needs(needs.PreviewName) && at.Index%(1+at.Set.Blocks()/mostPreviews) == 0 {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.previews[at.Set.BlockImages(at.Index)[0]] = block.Statistics[needs.PreviewName]
	}
}
