// Package needs says what a run must store for its methods, what each statistic
// depends on, and how far a folder has come. It runs no network.
package needs

import (
	"maps"
	"slices"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/split"
)

// maxKeptValues bounds a block's kept logits, which are held in memory.
const maxKeptValues = 1 << 27

// Run is what a run's folder must hold for the experiment's methods.
type Run struct {
	*folder.Manifest
	*certificate.Set
	*certificate.Setup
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
	setup, err := certificate.NewSetup(exp, methods.Rules, manifest.Models, manifest.Coarse())
	if err != nil {
		return nil, err
	}
	if most := maxKeptValues / folder.BlockSize / setup.Heads.Columns; min(exp.Smoothing.KeepDraws, exp.Smoothing.Draws) > most {
		return nil, exp.At("smoothing.keep_draws").Errorf("at most %d draws of these models' %d outputs can be kept", most, setup.Heads.Columns)
	}
	run := &Run{Manifest: manifest, Set: methods, Setup: setup}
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

// Noise is the noise that an image set's statistics are drawn with.
func (r *Run) Noise(set *ImageSet) device.Noise { return r.NewNoise(r.Experiment.Seed, set.Purpose) }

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
func (r *Run) Scores() []certificate.Score {
	var scores []certificate.Score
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
	set := &ImageSet{Name: "clean", Purpose: certificate.CleanNoise, manifest: r.Manifest}
	for index := range r.Images.Labels {
		set.Images = append(set.Images, index)
	}
	if !r.Images.Entry.LabelsOnly() {
		r.add(set, Statistic{Name: PreviewName, Kind: Preview, Target: 1})
	}
	r.add(set, Statistic{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1})
	if draws, votes := r.Draws(), (certificate.Score{Reasoning: certificate.None, Kind: certificate.Vote}); draws > 0 {
		r.add(set, Statistic{Name: DrawsName, Kind: DrawLogits, Target: min(draws, max(1, r.Experiment.Smoothing.KeepDraws))})
		r.add(set, Statistic{Name: LeavesName, Kind: LeafMoments, Target: draws})
		r.add(set, Statistic{Name: VotesName, Kind: ScoreMoments, Target: draws, Score: votes})
		r.add(set, Statistic{Name: SelectionName, Kind: ScoreMoments, Target: min(draws, SelectionDraws), Score: votes})
		r.add(set, r.TestStatistic(certificate.Plain))
	}
	for _, m := range r.Methods {
		r.add(set, r.TestStatistic(m))
		for _, radius := range r.Radii() {
			r.add(set, statisticFor(m.CalibrationNeed(r.Experiment.Smoothing.Draws, radius)))
		}
	}
	r.addExtras(set)
	return set
}

func (r *Run) add(set *ImageSet, needed Statistic) {
	if set.Needs(needed.Name) {
		return
	}
	needed.depends = r.Depends(needed)
	if set.Attack != nil && !set.Attack.Given() {
		maps.Copy(needed.depends, r.attackDepends(*set.Attack))
	}
	if set.Attack != nil && r.Replays() {
		needed.depends["recorded attack"] = r.recordedAttack(set.Name)
	}
	set.Statistics = append(set.Statistics, needed)
}
