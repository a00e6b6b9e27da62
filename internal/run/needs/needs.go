// Package needs says what a run must store for its methods, what each statistic
// depends on, and how far a folder has come. It runs no network.
package needs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"colep/internal/certificate"
	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/run/folder"
	"colep/internal/run/split"
)

// maxKeptValues bounds a block's kept logits, which are held in memory.
const maxKeptValues = 1 << 27

// Run is what a run's folder must hold for the experiment's methods.
type Run struct {
	*folder.Manifest
	*certificate.Set
	Heads     readout.Heads
	ImageSets []*ImageSet // the clean one, then the attacks
}

// New resolves the manifest's methods and lists the statistics they read.
func New(manifest *folder.Manifest) (*Run, error) {
	exp := manifest.Experiment
	if err := checkOrigins(manifest); err != nil {
		return nil, err
	}
	methods, err := certificate.Resolve(exp)
	if err != nil {
		return nil, err
	}
	if methods.NeedsNoise() || exp.Smoothing.KeepDraws > 0 {
		if err := exp.Require(experiment.NeedSmoothing); err != nil {
			return nil, err
		}
	}
	heads, err := readout.Resolve(exp, manifest.Models)
	if err != nil {
		return nil, err
	}
	if most := maxKeptValues / folder.BlockSize / heads.Columns; min(exp.Smoothing.KeepDraws, exp.Smoothing.Draws) > most {
		return nil, exp.At("smoothing.keep_draws").Errorf("at most %d draws of these models' %d outputs can be kept", most, heads.Columns)
	}
	run := &Run{Manifest: manifest, Set: methods, Heads: heads}
	attacked, err := run.attackedImageSets()
	if err != nil {
		return nil, err
	}
	run.ImageSets = append([]*ImageSet{run.cleanImages()}, attacked...)
	return run, nil
}

// Draws is the number of noisy copies of each image: none without smoothing.
func (r *Run) Draws() int {
	if r.Experiment.Smoothing.Sigma == 0 {
		return 0
	}
	return r.Experiment.Smoothing.Draws
}

// Split is the given repeat's division of the images.
func (r *Run) Split(repeat int) split.Parts { return split.Of(r.Manifest, repeat) }

// Radii are the radii that results are given for.
func (r *Run) Radii() []float64 {
	radii := slices.Clone(r.Experiment.Conformal.Radii)
	if r.Experiment.Attack != nil {
		radii = append(radii, r.Experiment.Attack.Radii...)
	}
	if len(radii) == 0 {
		return []float64{0}
	}
	slices.Sort(radii)
	return slices.Compact(radii)
}

// Scores are the distinct scores that any image set needs.
func (r *Run) Scores() []Score {
	var scores []Score
	for _, needed := range slices.Concat(r.ImageSets[0].Statistics, r.ImageSets[0].Extras) {
		if needed.Kind == ScoreMoments && !slices.Contains(scores, needed.Score) {
			scores = append(scores, needed.Score)
		}
	}
	return scores
}

// cleanImages also stores the plain score and the leaves whatever the methods,
// so that most other methods can be tried without new samples.
func (r *Run) cleanImages() *ImageSet {
	set := &ImageSet{Name: "clean", Purpose: CleanNoise, manifest: r.Manifest}
	for index := range r.Images.Labels {
		set.Images = append(set.Images, index)
	}
	if !r.Images.Entry.LabelsOnly() {
		r.add(set, Statistic{Name: PreviewName, Kind: Preview, Target: 1})
	}
	r.add(set, Statistic{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1})
	if draws, votes := r.Draws(), (Score{certificate.None, Vote}); draws > 0 {
		r.add(set, Statistic{Name: DrawsName, Kind: DrawLogits, Target: min(draws, max(1, r.Experiment.Smoothing.KeepDraws))})
		r.add(set, Statistic{Name: LeavesName, Kind: LeafMoments, Target: draws})
		r.add(set, Statistic{Name: VotesName, Kind: ScoreMoments, Target: draws, Score: votes})
		r.add(set, Statistic{Name: SelectionName, Kind: ScoreMoments, Target: min(draws, SelectionDraws), Score: votes})
		r.add(set, r.scoreStatistic(Score{certificate.None, certificate.LAC}))
	}
	for _, m := range r.Methods {
		r.add(set, r.TestStatistic(m))
		if m.Reads() == certificate.LeafBounds {
			for _, radius := range r.Radii() {
				r.add(set, Statistic{Name: IntervalsName(radius), Kind: LeafIntervals, Target: 1, Passes: 1, Radius: radius})
			}
		}
	}
	r.addExtras(set)
	return set
}

// TestStatistic is the statistic from which a method builds an image's set.
func (r *Run) TestStatistic(m certificate.Method) Statistic {
	draws := r.Experiment.Smoothing.Draws
	switch m.Reads() {
	case certificate.NoiselessPass:
		return Statistic{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1}
	case certificate.LeafBounds:
		return Statistic{Name: IntervalsName(0), Kind: LeafIntervals, Target: 1, Passes: 1}
	case certificate.FirstDraw:
		return Statistic{Name: DrawsName, Kind: DrawLogits, Target: 1}
	case certificate.LeafMeans:
		return Statistic{Name: LeavesName, Kind: LeafMoments, Target: draws}
	case certificate.EveryDraw:
		return r.scoreStatistic(ScoreOf(m))
	}
	panic(fmt.Sprint("no statistic holds ", m.Reads()))
}

// QueryStatistic is TestStatistic for a new image, which may take fewer draws.
func (r *Run) QueryStatistic(m certificate.Method) Statistic {
	needed := r.TestStatistic(m)
	needed.Target = cmp.Or(m.QueryDraws, needed.Target)
	return needed
}

func (r *Run) scoreStatistic(score Score) Statistic {
	return Statistic{Name: score.Name(), Kind: ScoreMoments, Target: r.Experiment.Smoothing.Draws, Score: score}
}

func (r *Run) add(set *ImageSet, needed Statistic) {
	if set.Needs(needed.Name) {
		return
	}
	needed.depends = r.Depends(needed)
	if set.Attack != nil && !set.Attack.Given() {
		maps.Copy(needed.depends, r.attackDepends(*set.Attack))
	}
	set.Statistics = append(set.Statistics, needed)
}
