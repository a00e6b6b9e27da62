package evaluate

import (
	"fmt"
	"slices"
	"sync"

	"colep/internal/run/folder"
	"colep/internal/run/method"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/smoothing"
)

// cohenFailure is the probability that one image's certified radius is wrong.
const cohenFailure = 0.001

// Collector keeps the few numbers per image that calibration needs, so that
// blocks can be read once, in any order, and dropped.
type Collector struct {
	Run *needs.Run
	// Observed has an entry for each of the run's image set.
	Observed []*Observed
	// Previews holds the small picture of an image, for some image indices.
	Previews map[int]*folder.Statistic

	mutex  sync.Mutex
	tracks []*track
	radii  []certifiedRadius
}

// Observed are the leaves of an image set's images, as [position in the image set][leaf].
// Smoothed is nil for an attack without noise. Noiseless has no meaning for the
// leaves of a recorded model.
type Observed struct {
	*needs.ImageSet
	Noiseless, Smoothed []float64
}

// track is one method at one radius. Its values are all indexed by image, or by
// position in the attacked image set; only a split ever selects among them.
type track struct {
	scorer       *Scorer
	clean        cleanValues
	test         []float64
	sameTestAs   *track // set if the test values do not depend on the radius
	attack       *needs.ImageSet
	attackedTest []float64
}

type certifiedRadius struct {
	prediction      int // −1 abstains
	radius, seconds float64
}

// NewCollector prepares for the blocks of a run.
func NewCollector(run *needs.Run) (*Collector, error) {
	c := &Collector{Run: run, Previews: map[int]*folder.Statistic{}, radii: make([]certifiedRadius, len(run.Images.Labels))}
	for _, set := range run.ImageSets {
		c.Observed = append(c.Observed, &Observed{ImageSet: set})
	}
	firstOf := map[string]*track{}
	for _, radius := range run.Radii() {
		for _, m := range run.Methods {
			scorer, err := NewScorer(run, m, radius)
			if err != nil {
				return nil, err
			}
			t := &track{scorer: scorer, sameTestAs: firstOf[m.Name], attack: run.AttackedImages(m, radius)}
			if t.sameTestAs == nil && !m.ScoresEveryDraw() {
				firstOf[m.Name] = t
			}
			c.tracks = append(c.tracks, t)
		}
	}
	return c, nil
}

// Add takes in a finished block. It is safe for concurrent use.
func (c *Collector) Add(at needs.Block, block *folder.Block) error {
	batch := Batch{Block: block}
	for _, index := range at.Set.BlockImages(at.Index) {
		batch.Uniforms = append(batch.Uniforms, split.Uniform(c.Run.Experiment.Seed, index))
		batch.Labels = append(batch.Labels, c.Run.Images.Labels[index])
	}
	for _, t := range c.tracks {
		if err := c.score(t, at, batch); err != nil {
			return fmt.Errorf("%s on block %d of the %s images: %w", t.scorer.Name, at.Index, at.Set.Name, err)
		}
	}
	observed := c.Observed[slices.Index(c.Run.ImageSets, at.Set)]
	c.store(&observed.Noiseless, at, c.Run.Heads.Forward(block.Statistics[needs.NoiselessName].Values))
	if at.Set.Attack == nil || at.Set.Attack.Objective.Noisy() {
		c.store(&observed.Smoothed, at, block.Statistics[needs.LeavesName].Means())
	}
	if at.Set.Attack == nil {
		c.addRadii(at, block)
		c.addPreview(at, block)
	}
	return nil
}

func (c *Collector) score(t *track, at needs.Block, batch Batch) error {
	if at.Set == t.attack {
		values, err := t.scorer.Test(batch)
		c.store(&t.attackedTest, at, values)
		return err
	}
	if at.Set.Attack != nil {
		return nil
	}
	if t.sameTestAs == nil {
		values, err := t.scorer.Test(batch)
		if err != nil {
			return err
		}
		c.store(&t.test, at, values)
	}
	values, err := t.scorer.clean(batch)
	c.store(&t.clean.calibration, at, values.calibration)
	c.store(&t.clean.smoothed, at, values.smoothed)
	c.store(&t.clean.shifted, at, values.shifted)
	c.store(&t.clean.attacked, at, values.attacked)
	return err
}

// store copies a block's values to their place among those of its image set.
func (c *Collector) store(all *[]float64, at needs.Block, values []float64) {
	if len(values) == 0 {
		return
	}
	width := len(values) / len(at.Set.BlockImages(at.Index))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if *all == nil {
		*all = make([]float64, len(at.Set.Images)*width)
	}
	copy((*all)[at.Index*folder.BlockSize*width:], values)
}

func (c *Collector) addPreview(at needs.Block, block *folder.Block) {
	const mostPreviews = 64
	if at.Index%(1+at.Set.Blocks()/mostPreviews) == 0 {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.Previews[at.Set.BlockImages(at.Index)[0]] = block.Statistics[needs.PreviewName]
	}
}

// addRadii is Cohen's procedure: the first draws choose the class, and only
// the later ones are counted for it.
func (c *Collector) addRadii(at needs.Block, block *folder.Block) {
	all, selection := block.Statistics[needs.VotesName], block.Statistics[needs.SelectionName]
	classes, images := c.Run.Heads.Classes, at.Set.BlockImages(at.Index)
	sigma := c.Run.Sigma(method.Method{Reasoning: method.None, Certificate: method.Smoothed})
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

func (t *track) inputs(split split.Parts, attacked bool) inputs {
	var in inputs
	if !attacked {
		values := t.test
		if t.sameTestAs != nil {
			values = t.sameTestAs.test
		}
		for _, index := range split.Test {
			in.indices, in.values = append(in.indices, index), append(in.values, values[index*t.scorer.classes:][:t.scorer.classes])
		}
		return in
	}
	for position, index := range t.attack.Images {
		if _, tested := slices.BinarySearch(split.Test, index); tested {
			in.indices, in.values = append(in.indices, index), append(in.values, t.attackedTest[position*t.scorer.classes:][:t.scorer.classes])
		}
	}
	return in
}
