package split

import (
	"fmt"
	"slices"

	"colep/internal/input/dataset"
	"colep/internal/run/folder"
)

// Check refuses a split without test images, and one that would calibrate
// or test on an image that anything was fitted on.
func Check(m *folder.Manifest) error {
	exp, split := m.Experiment, Of(m, 0)
	if groups := len(Groups(m, split.HeldOut())); m.Images.Groups != nil && groups < 2 {
		return exp.At("split.groups").Errorf("the images that do not tune form %d group(s); it takes at least one to calibrate and one to test on", groups)
	}
	if len(split.Test) == 0 {
		return exp.At("split").Errorf("%d tuning and %d calibration images leave none of the %d images to test on",
			exp.Split.Tuning, max(exp.Split.Calibration.Count, m.Images.OwnCalibration), len(m.Images.Labels))
	}
	// Real data sets have a few copies.
	if shared := len(Matching(m, split.Calibration, Fingerprints(m, split.Test))); m.Images.OwnCalibration > 0 && 10*shared > min(len(split.Calibration), len(split.Test)) {
		return exp.At("split.calibration").Errorf("%d calibration images are also test images, which would flatter every figure", shared)
	}
	if held := slices.Concat(split.Tuning, split.Calibration, split.Test); len(Groups(m, held)) < len(Groups(m, split.Tuning))+len(Groups(m, split.Calibration))+len(Groups(m, split.Test)) {
		return exp.At("split.groups").Errorf("some groups have images in both data and split.calibration; a group must stay on one side, so rename them if they are different objects")
	}
	tunedOn, err := dataset.DecodeFingerprints(exp.TunedOn)
	if err != nil {
		return exp.At("tuned_on").Errorf("tuned_on is not what colep tune printed: %w", err)
	}
	var trained []int
	for _, index := range slices.Concat(split.Calibration, split.Test) {
		if _, found := slices.BinarySearch(m.Images.TrainedOn, index); found {
			trained = append(trained, index)
		}
	}
	if len(trained) > 0 {
		return exp.At("data").Errorf("a model was trained on %d of the calibration and test images, such as %s, which would void the guarantee; use held-out images",
			len(trained), Describe(m, trained[0]))
	}
	if tuned := Matching(m, split.HeldOut(), tunedOn); len(tuned) > 0 {
		return exp.At("tuned_on").Errorf("the settings were tuned on %d of the calibration and test images, such as %s, which would void the guarantee; keep data and split.tuning as they were for colep tune",
			len(tuned), Describe(m, tuned[0]))
	}
	return nil
}

// Fingerprints are those of some images.
func Fingerprints(m *folder.Manifest, images []int) []uint64 {
	fingerprints := make([]uint64, len(images))
	for i, index := range images {
		fingerprints[i] = m.Images.Fingerprints[index]
	}
	return fingerprints
}

// Matching are those of some images that have one of the fingerprints.
func Matching(m *folder.Manifest, images []int, fingerprints []uint64) []int {
	sorted := slices.Sorted(slices.Values(fingerprints))
	return slices.DeleteFunc(slices.Clone(images), func(index int) bool {
		_, found := slices.BinarySearch(sorted, m.Images.Fingerprints[index])
		return !found
	})
}

// Doubts are what the results must say about the images, whatever the method.
func Doubts(m *folder.Manifest) []string {
	parts := Of(m, 0)
	// A copy within one group stays on one side, and does no harm.
	held, groupOf, copies := parts.HeldOut(), map[uint64]int{}, []int(nil)
	groups := Groups(m, held)
	for group, members := range groups {
		for _, position := range members {
			fingerprint := m.Images.Fingerprints[held[position]]
			if first, seen := groupOf[fingerprint]; !seen {
				groupOf[fingerprint] = group
			} else if first != group {
				copies = append(copies, held[position])
			}
		}
	}
	doubts := slices.Clone(m.Images.Warnings)
	if len(copies) > 0 {
		doubts = append(doubts, fmt.Sprintf("%d of the %d images are exact copies of others, such as %s; one may calibrate while its copy is tested, "+
			"which flatters the figures, but the thresholds allow for copies", len(copies), len(held), Describe(m, copies[0])))
	}
	if slices.ContainsFunc(groups, func(members []int) bool { return len(members) != len(groups[0]) }) {
		doubts = append(doubts, "the groups differ in size, and the guarantee and the figures give each the same weight: they are for a random image of a new group")
	}
	labelsOf := func(images []int) (labels []int) {
		for _, index := range images {
			labels = append(labels, m.Images.Labels[index])
		}
		return labels
	}
	if change := dataset.ChangedMix(m.Experiment.Classes, labelsOf(parts.Calibration), labelsOf(parts.Test)); change != "" && !Random(m) {
		doubts = append(doubts, fmt.Sprintf("the calibration images' classes are mixed otherwise than the test images' (%s), which only per-class "+
			"calibration withstands; a count in split.calibration, with split.shuffle on, parts them at random", change))
	}
	return doubts
}

// Describe names an image in a message.
func Describe(m *folder.Manifest, index int) string {
	return fmt.Sprintf("image %d (%s)", index, m.Images.Names[index])
}
