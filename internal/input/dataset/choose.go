package dataset

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"colep/internal/input/experiment"
	"colep/internal/input/table"
)

const dropped = -1

// choose applies keep, list, sample, part and limit, in that order.
func (s *Set) choose(classes []string) error {
	classOf, err := s.classOfLabel(classes)
	if err != nil {
		return err
	}
	var kept []int32
	for image, label := range s.source.labels {
		if classOf(label) != dropped {
			kept = append(kept, int32(image))
		}
	}
	if s.chosen, err = s.holdOut(kept); err != nil {
		return err
	}
	if s.entry.Part == "rest" {
		heldOut := s.chosen
		s.chosen = slices.DeleteFunc(slices.Clone(kept), func(image int32) bool {
			_, found := slices.BinarySearch(heldOut, image)
			return found
		})
	}
	if len(s.chosen) == 0 {
		return fmt.Errorf("none of the %d images of %s is left after keep, list and part", len(s.source.labels), s.entry.Path)
	}
	for _, image := range s.chosen {
		s.labels = append(s.labels, classOf(s.source.labels[image]))
	}
	return s.applyLimit(classes)
}

func (s *Set) holdOut(images []int32) ([]int32, error) {
	if s.entry.List != "" {
		listed, err := readList(s.entry.List, s.source)
		if err != nil {
			return nil, err
		}
		images = slices.DeleteFunc(slices.Clone(images), func(image int32) bool { return !listed[image] })
	}
	if s.entry.Sample > len(images) {
		return nil, fmt.Errorf("sample is %d, and there are only %d images to choose from", s.entry.Sample, len(images))
	}
	if s.entry.Sample > 0 {
		images = sample(images, s.entry.Sample, s.entry.SampleSeed)
	}
	return images, nil
}

// sample takes the images whose hashes are smallest, which no library's
// version can change, and makes a smaller sample part of a larger one.
func sample(images []int32, count int, seed uint64) []int32 {
	type ranked struct {
		rank  uint64
		image int32
	}
	all := make([]ranked, len(images))
	for i, image := range images {
		hash := sha256.Sum256(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, seed), uint64(image)))
		all[i] = ranked{binary.LittleEndian.Uint64(hash[:]), image}
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.image, b.image)) })
	chosen := make([]int32, count)
	for i := range chosen {
		chosen[i] = all[i].image
	}
	slices.Sort(chosen)
	return chosen
}

func (s *Set) applyLimit(classes []string) error {
	cause := ""
	if limit := s.entry.Limit; limit > 0 && limit < len(s.chosen) {
		before, after := absent(classes, s.labels), absent(classes, s.labels[:limit])
		if len(after) > len(before) {
			if limit != s.reading.Limit && s.sortedByClass(classes, limit) {
				lost := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })
				return fmt.Errorf("%s is sorted by class, so limit: %d has none of %s: write sample: %[2]d for a random subset", s.entry.Path, limit, table.Some(lost))
			}
			cause = fmt.Sprintf("limit takes the first %d images, which drops classes (sample takes a random subset); ", limit)
		}
		s.chosen, s.labels, s.pastLimit = s.chosen[:limit], s.labels[:limit], s.labels[limit:]
	}
	if lacking := absent(classes, s.labels); len(lacking) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: %sthere are no images of %s", s.entry.Path, cause, table.Some(lacking)))
	}
	return nil
}

// sortedByClass is true of labels that rise, that keep each class together, or whose
// first ones are mixed as no random order would mix them.
func (s *Set) sortedByClass(classes []string, first int) bool {
	runs, present := len(slices.Compact(slices.Clone(s.labels))), len(classes)-len(absent(classes, s.labels))
	return slices.IsSortedFunc(s.chosen, func(a, b int32) int { return cmp.Compare(s.source.labels[a], s.source.labels[b]) }) ||
		runs == present && runs < len(s.labels) || ChangedMix(classes, s.labels[:first], s.labels[first:]) != ""
}

func absent(classes []string, labels []int32) []string {
	present := make([]bool, len(classes))
	for _, label := range labels {
		present[label] = true
	}
	var names []string
	for class, name := range classes {
		if !present[class] {
			names = append(names, name)
		}
	}
	return names
}

// classOfLabel maps the source's labels to classes, or to dropped.
func (s *Set) classOfLabel(classes []string) (func(label int32) int32, error) {
	wanted := s.entry.Keep
	if wanted == nil && s.source.named {
		wanted = classes
	}
	if wanted == nil {
		return func(label int32) int32 { return label }, s.checkLabels(classes)
	}
	mapping, names := map[int32]int32{}, table.NewIndex(s.source.names)
	for class, word := range wanted {
		label, err := s.findLabel(word, names)
		if err != nil {
			return nil, err
		}
		if other, twice := mapping[label]; twice {
			return nil, fmt.Errorf("%q and %q are the same label of %s", wanted[other], word, s.entry.Path)
		}
		mapping[label] = int32(class)
	}
	if s.entry.Keep == nil && len(mapping) < len(s.source.names) {
		others := slices.Clone(s.source.names)
		for label := range mapping {
			others[label] = ""
		}
		others = slices.DeleteFunc(others, func(name string) bool { return name == "" })
		s.warnings = append(s.warnings, fmt.Sprintf("%s: leaving out the folders that are not classes: %s", s.entry.Path, table.Some(others)))
	}
	return func(label int32) int32 {
		if class, ok := mapping[label]; ok {
			return class
		}
		return dropped
	}, nil
}

func (s *Set) findLabel(word string, names table.Index) (int32, error) {
	switch label := names.Find(word); {
	case label >= 0:
		return int32(label), nil
	case label == table.Ambiguous:
		return 0, fmt.Errorf("%q could be more than one folder of %s", word, s.entry.Path)
	case s.source.named:
		return 0, fmt.Errorf("%s has no folder for %q%s: name the classes as the folders are named, or list the folders in keep",
			s.entry.Path, word, experiment.Suggest(word, s.source.names))
	}
	label, err := strconv.ParseInt(word, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("keep: %q is not a label of %s%s", word, s.entry.Path, experiment.Suggest(word, s.source.names))
	}
	return int32(label), nil
}

// checkLabels asks that labels taken as they are can be the classes' numbers.
func (s *Set) checkLabels(classes []string) error {
	if low, high := slices.Min(s.source.labels), slices.Max(s.source.labels); low < 0 || int(high) >= len(classes) {
		return fmt.Errorf("%s has labels from %d to %d, and the %d classes are 0 to %d: list each class's label in keep",
			s.entry.Path, low, high, len(classes), len(classes)-1)
	}
	names := table.NewIndex(s.source.names)
	for class, name := range classes {
		if label := names.Find(name); label >= 0 && label != class {
			return fmt.Errorf("%q is class %d here and label %d in %s: reorder the classes, or list them in keep too", name, class, label, s.entry.Path)
		}
	}
	return nil
}
