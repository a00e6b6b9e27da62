package needs

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/internal/certificate"
	"colep/internal/models/readout"
	"colep/internal/run/folder"
	"colep/internal/run/split"
)

// passesPerGradient is the rough cost of a forward and a backward pass.
const passesPerGradient = 3

// Attack says how an image set's images are attacked.
type Attack struct {
	Objective certificate.Objective
	Radius    float64
}

// Given reports whether the images come attacked, from attack.images. Radius is
// then the least of the attack's radii that holds them all.
func (a Attack) Given() bool { return a.Objective.Smoothing == certificate.Unknown }

// Replays reports whether the models' outputs under attack are read from recordings.
func (r *Run) Replays() bool { return r.Experiment.Attack != nil && readout.Replayable(r.Models) }

// AttackedImages are the images that a method is tested on under attack, or nil.
func (r *Run) AttackedImages(m certificate.Method, radius float64) *ImageSet {
	settings := r.Experiment.Attack
	for _, set := range r.ImageSets[1:] {
		if set.Attack.Given() && set.Attack.Radius <= radius && slices.Contains(settings.Radii, radius) ||
			*set.Attack == (Attack{m.Objective(settings.Objective), radius}) {
			return set
		}
	}
	return nil
}

// attackedImageSets attacks a random subset of the first split's test images, once
// per radius and distinct objective.
func (r *Run) attackedImageSets() ([]*ImageSet, error) {
	settings := r.Experiment.Attack
	switch {
	case settings == nil || len(r.Images.Labels) == 0: // a calibration lists no images
		return nil, nil
	case settings.Images != "":
		set, err := r.givenImages()
		return []*ImageSet{set}, err
	}
	images := split.Attacked(r.Manifest, settings.Limit)
	var all []*ImageSet
	for _, radius := range slices.Compact(slices.Sorted(slices.Values(settings.Radii))) {
		byObjective := map[certificate.Objective]*ImageSet{}
		for _, m := range r.Methods {
			objective := m.Objective(settings.Objective)
			if byObjective[objective] == nil {
				set := r.newAttacked(fmt.Sprintf("attack-%s-%g", objective, radius), images, Attack{objective, radius})
				byObjective[objective], all = set, append(all, set)
			}
			r.add(byObjective[objective], r.TestStatistic(m))
		}
	}
	return all, nil
}

func (r *Run) newAttacked(name string, images []int, attack Attack) *ImageSet {
	set := &ImageSet{Name: name, Images: images, Purpose: certificate.AttackedNoise, Attack: &attack, manifest: r.Manifest}
	if settings, passes := r.Experiment.Attack, int64(passesPerGradient); !attack.Given() && !r.Replays() {
		if attack.Objective.Noisy() {
			passes *= int64(settings.Draws)
		}
		r.add(set, Statistic{Name: PixelsName, Kind: AttackedPixels, Target: settings.Steps, Passes: passes})
	}
	r.add(set, Statistic{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1})
	if attack.Objective.Noisy() && r.Draws() > 0 {
		r.add(set, Statistic{Name: LeavesName, Kind: LeafMoments, Target: r.Draws()})
		if r.Images.KeepAttacked && r.keptDraws() > 0 {
			r.add(set, Statistic{Name: DrawsName, Kind: DrawLogits, Target: r.keptDraws()})
		}
	}
	return set
}

// givenImages refuses an image that lies beyond every radius of the attack.
func (r *Run) givenImages() (*ImageSet, error) {
	// An attack that projects in float32 ends a little outside its ball.
	const rounding = 1e-4
	settings, given, at := r.Experiment.Attack, r.Images.Attacked, r.Experiment.At("attack.images")
	if given == nil || len(given.Indices) == 0 || len(given.Distances) != len(given.Indices) || len(given.Fingerprints) != len(given.Indices) {
		return nil, at.Errorf("the run holds no attacked images of %s", settings.Images)
	}
	furthest, radii := floats.MaxIdx(given.Distances), slices.Sorted(slices.Values(settings.Radii))
	holding := slices.IndexFunc(radii, func(radius float64) bool { return given.Distances[furthest] <= radius*(1+rounding) })
	if holding < 0 {
		return nil, at.Errorf("attacked image %d lies %.6g from its original, image %d of data, which is beyond the attack's radii %v; check the file's index, or raise attack.radii",
			furthest, given.Distances[furthest], given.Indices[furthest], radii)
	}
	images, test := given.Indices, r.Split(0).Test
	images = images[:min(len(images), cmp.Or(settings.Limit, len(images)))]
	if !slices.ContainsFunc(images, func(index int) bool { _, found := slices.BinarySearch(test, index); return found }) {
		return nil, at.Errorf("none of the %d attacked images is a test image: their originals all calibrate or tune", len(images))
	}
	set := r.newAttacked("attack-given", images, Attack{certificate.Objective{Reasoning: certificate.None, Smoothing: certificate.Unknown}, radii[holding]})
	for _, m := range r.Methods {
		r.add(set, r.TestStatistic(m))
	}
	return set, nil
}

// AttackSettings says in words what an attack's name does not. Kept draws store it,
// since the results of a replay describe the attack by their own experiment.
func (r *Run) AttackSettings() string {
	sigma, attack := r.Experiment.Smoothing.Sigma, r.Experiment.Attack
	if given := r.Images.Attacked; attack.Images != "" {
		return fmt.Sprintf("σ = %g and the attack.images with hash %.8s", sigma, folder.Digest(given.Indices, given.Fingerprints))
	}
	return fmt.Sprintf("σ = %g and %d steps of %d draws", sigma, attack.Steps, attack.Draws)
}

// recordedAttack is a hash of the files that an attack is replayed from.
func (r *Run) recordedAttack(name string) string {
	var hashes []any
	for _, model := range r.Models {
		hashes = append(hashes, model.Attacks[name])
	}
	return folder.Digest(hashes...)
}
