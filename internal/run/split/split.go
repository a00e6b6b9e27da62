// Package split divides a run's images into those that tune, calibrate and test.
package split

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"colep/internal/input/dataset"
	"colep/internal/run/folder"
)

// Parts divide the image indices. Each part is in increasing order.
type Parts struct{ Tuning, Calibration, Test []int }

// Of returns the given repeat's split. The tuning images depend on neither
// the repeat nor the seed, so settings tuned once serve a whole sweep.
func Of(m *folder.Manifest, repeat int) Parts {
	settings := m.Experiment.Split
	all := make([]int, len(m.Images.Labels))
	for i := range all {
		all[i] = i
	}
	pool, own := all[:len(all)-m.Images.OwnCalibration], all[len(all)-m.Images.OwnCalibration:]
	take := func(count int, seed uint64, purpose string) []int {
		if settings.Shuffle && count > 0 {
			shuffle(pool, seed, purpose)
		}
		taken := pool[:min(count, len(pool))]
		pool = pool[len(taken):]
		return slices.Sorted(slices.Values(taken))
	}
	split := Parts{Tuning: take(settings.Tuning, 0, "tuning"), Calibration: own}
	if len(own) == 0 {
		split.Calibration = take(settings.Calibration.Count, m.Experiment.Seed, fmt.Sprint("split ", repeat))
	}
	split.Test = slices.Sorted(slices.Values(pool))
	return split
}

// Check refuses a split without test images, and one that would calibrate
// or test on an image that anything was fitted on.
func Check(m *folder.Manifest) error {
	exp, split := m.Experiment, Of(m, 0)
	if len(split.Test) == 0 {
		return exp.At("split").Errorf("%d tuning and %d calibration images leave none of the %d images to test on",
			exp.Split.Tuning, max(exp.Split.Calibration.Count, m.Images.OwnCalibration), len(m.Images.Labels))
	}
	if shared := sharedImages(m, split); m.Images.OwnCalibration > 0 && 10*shared > min(len(split.Calibration), len(split.Test)) {
		return exp.At("split.calibration").Errorf("%d calibration images are also test images, which would flatter every figure", shared)
	}
	tunedOn, err := dataset.DecodeFingerprints(exp.TunedOn)
	if err != nil {
		return exp.At("tuned_on").Errorf("tuned_on is not what colep tune printed: %w", err)
	}
	slices.Sort(tunedOn)
	var trained, tuned []int
	for _, index := range slices.Concat(split.Calibration, split.Test) {
		if _, found := slices.BinarySearch(m.Images.TrainedOn, index); found {
			trained = append(trained, index)
		}
		if _, found := slices.BinarySearch(tunedOn, m.Images.Fingerprints[index]); found {
			tuned = append(tuned, index)
		}
	}
	if len(trained) > 0 {
		return exp.At("data").Errorf("a model was trained on %d of the calibration and test images, such as %s, which would void the guarantee; use held-out images",
			len(trained), describe(m, trained[0]))
	}
	if len(tuned) > 0 {
		return exp.At("tuned_on").Errorf("the settings were tuned on %d of the calibration and test images, such as %s, which would void the guarantee; keep data and split.tuning as they were for colep tune",
			len(tuned), describe(m, tuned[0]))
	}
	return nil
}

// sharedImages counts the calibration images that have a copy among the test
// images. Real data sets have a few.
func sharedImages(m *folder.Manifest, split Parts) int {
	tested, shared := map[uint64]bool{}, 0
	for _, index := range split.Test {
		tested[m.Images.Fingerprints[index]] = true
	}
	for _, index := range split.Calibration {
		if tested[m.Images.Fingerprints[index]] {
			shared++
		}
	}
	return shared
}

func describe(m *folder.Manifest, index int) string {
	return fmt.Sprintf("image %d (%s)", index, m.Images.Names[index])
}

// Attacked is a random subset of the first split's test images. A limit of 0 takes all.
func Attacked(m *folder.Manifest, limit int) []int {
	images := Of(m, 0).Test
	shuffle(images, m.Experiment.Seed, "attack")
	return images[:min(len(images), cmp.Or(limit, len(images)))]
}

// Uniform is an image's u for the randomised scores.
func Uniform(seed uint64, index int) float32 {
	return float32(randomWord(seed, "uniform", index)>>40) / (1 << 24)
}

// shuffle orders indices by a hash, so that no library's generator fixes the splits.
func shuffle(indices []int, seed uint64, purpose string) {
	keys := make(map[int]uint64, len(indices))
	for _, index := range indices {
		keys[index] = randomWord(seed, purpose, index)
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), a-b) })
}

func randomWord(seed uint64, purpose string, index int) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, purpose, index))
	return binary.LittleEndian.Uint64(sum[:])
}
