package evaluate

import (
	"fmt"
	"slices"
	"sync"

	"colep/internal/run/method"
	"colep/internal/run/runfolder"
	"colep/smoothing"
)

// cohenFailure is the probability that one image's certified radius is wrong.
const cohenFailure = 0.001

// Collector keeps the few numbers per image that calibration needs, so that
// blocks can be read once, in any order, and dropped.
type Collector struct {
	Layout *runfolder.Layout
	// Observed has an entry for each of the layout's series.
	Observed []*Observed
	// Previews holds the small picture of an image, for some image indices.
	Previews map[int]*runfolder.Statistic

	mutex  sync.Mutex
	tracks []*track
	radii  []certifiedRadius
}

// Observed are the leaves of a series' images, as [position in the series][leaf].
// Smoothed is nil for an attack without noise. Noiseless has no meaning for the
// leaves of a recorded model.
type Observed struct {
	*runfolder.Series
	Noiseless, Smoothed []float64
}

// track is one method at one radius. Its values are all indexed by image, or by
// position in the attacked series; only a split ever selects among them.
type track struct {
	*Scorer
	cleanValues
	test         []float64
	sameTestAs   *track // set if the test values do not depend on the radius
	attack       *runfolder.Series
	attackedTest []float64
}

type certifiedRadius struct {
	prediction      int // −1 abstains
	radius, seconds float64
}

// NewCollector prepares for the blocks of a run.
func NewCollector(layout *runfolder.Layout) (*Collector, error) {
	c := &Collector{Layout: layout, Previews: map[int]*runfolder.Statistic{}, radii: make([]certifiedRadius, len(layout.Images.Labels))}
	for _, series := range layout.Series {
		c.Observed = append(c.Observed, &Observed{Series: series})
	}
	firstOf := map[string]*track{}
	for _, radius := range layout.Radii() {
		for _, m := range layout.Methods {
			scorer, err := NewScorer(layout, m, radius)
			if err != nil {
				return nil, err
			}
			t := &track{Scorer: scorer, sameTestAs: firstOf[m.Name], attack: layout.AttackedSeries(m, radius)}
			if t.sameTestAs == nil && m.Certificate != method.BinCP {
				firstOf[m.Name] = t
			}
			c.tracks = append(c.tracks, t)
		}
	}
	return c, nil
}

// Add takes in a finished block. It is safe for concurrent use.
func (c *Collector) Add(place runfolder.Place, block *runfolder.Block) error {
	batch := Batch{Block: block}
	for _, index := range place.Series.BlockImages(place.Block) {
		batch.Uniforms = append(batch.Uniforms, runfolder.Uniform(c.Layout.Experiment.Seed, index))
		batch.Labels = append(batch.Labels, c.Layout.Images.Labels[index])
	}
	for _, t := range c.tracks {
		if err := c.score(t, place, batch); err != nil {
			return fmt.Errorf("%s on block %d of the %s images: %w", t.Name, place.Block, place.Series.Name, err)
		}
	}
	observed := c.Observed[slices.Index(c.Layout.Series, place.Series)]
	c.store(&observed.Noiseless, place, c.Layout.Heads.Forward(block.Statistics[runfolder.NoiselessName].Values))
	if place.Series.Attack == nil || place.Series.Attack.Objective.Noisy() {
		c.store(&observed.Smoothed, place, block.Statistics[runfolder.LeavesName].Means())
	}
	if place.Series.Attack == nil {
		c.addRadii(place, block)
		c.addPreview(place, block)
	}
	return nil
}

func (c *Collector) score(t *track, place runfolder.Place, batch Batch) error {
	if place.Series == t.attack {
		values, err := t.Test(batch)
		c.store(&t.attackedTest, place, values)
		return err
	}
	if place.Series.Attack != nil {
		return nil
	}
	if t.sameTestAs == nil {
		values, err := t.Test(batch)
		if err != nil {
			return err
		}
		c.store(&t.test, place, values)
	}
	values, err := t.clean(batch)
	c.store(&t.calibration, place, values.calibration)
	c.store(&t.smoothed, place, values.smoothed)
	c.store(&t.shifted, place, values.shifted)
	c.store(&t.attacked, place, values.attacked)
	return err
}

// store copies a block's values to their place among those of its series.
func (c *Collector) store(all *[]float64, place runfolder.Place, values []float64) {
	if len(values) == 0 {
		return
	}
	width := len(values) / len(place.Series.BlockImages(place.Block))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if *all == nil {
		*all = make([]float64, len(place.Series.Images)*width)
	}
	copy((*all)[place.Block*runfolder.BlockSize*width:], values)
}

func (c *Collector) addPreview(place runfolder.Place, block *runfolder.Block) {
	const mostPreviews = 64
	if place.Block%(1+place.Series.Blocks()/mostPreviews) == 0 {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.Previews[place.Series.BlockImages(place.Block)[0]] = block.Statistics[runfolder.PreviewName]
	}
}

// addRadii is Cohen's procedure: the first draws choose the class, and only
// the later ones are counted for it.
func (c *Collector) addRadii(place runfolder.Place, block *runfolder.Block) {
	all, selection := block.Statistics[runfolder.VotesName], block.Statistics[runfolder.SelectionName]
	classes, images := c.Layout.Heads.Classes, place.Series.BlockImages(place.Block)
	sigma := c.Layout.Sigma(method.Method{Reasoning: method.None})
	for i, index := range images {
		first := selection.Sums[i*classes:][:classes]
		class := slices.Index(first, slices.Max(first))
		votes := (all.Sums[i*classes+class] - first[class]) / smoothing.Unit
		radius, ok := smoothing.CertifiedRadius(int(votes), all.Done-selection.Done, sigma, cohenFailure)
		if !ok {
			class = -1
		}
		c.radii[index] = certifiedRadius{class, radius, block.Seconds / float64(len(images))}
	}
}

// inputs are the test images of a split, with the test values of each.
type inputs struct {
	indices []int
	values  [][]float64
}

func (t *track) inputs(split runfolder.Split, attacked bool) inputs {
	var in inputs
	if !attacked {
		values := t.test
		if t.sameTestAs != nil {
			values = t.sameTestAs.test
		}
		for _, index := range split.Test {
			in.indices, in.values = append(in.indices, index), append(in.values, values[index*t.classes:][:t.classes])
		}
		return in
	}
	for position, index := range t.attack.Images {
		if _, tested := slices.BinarySearch(split.Test, index); tested {
			in.indices, in.values = append(in.indices, index), append(in.values, t.attackedTest[position*t.classes:][:t.classes])
		}
	}
	return in
}
