package dataset

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"colep/internal/input/experiment"
)

// falseAlarm is the most often that images in random order are doubted.
const falseAlarm = 0.001

// Doubts are reasons why a guarantee on the sets' images may not carry over to
// new ones. They name no path, so that results can repeat them. The sets are
// data's, and that of a calibration entry if there is one.
func Doubts(e *experiment.Experiment, sets ...*Set) []string {
	var doubts []string
	for _, s := range sets {
		key := pick(s.entry.Calibrates, "split.calibration", "data")
		if change := ChangedMix(e.Classes, s.labels, s.pastLimit); change != "" {
			doubts = append(doubts, fmt.Sprintf("%[1]s.limit takes the first %[2]d images, whose classes are mixed otherwise than the rest (%[3]s), "+
				"so the guarantee holds only for that mix; %[1]s.sample takes a random subset", key, s.Len(), change))
		}
		if doubt := s.ungrouped(); e.Split.Groups == "" && doubt != "" && !slices.Contains(doubts, doubt) {
			doubts = append(doubts, doubt)
		}
	}
	return doubts
}

// ChangedMix describes the class whose share differs most between two lists of
// labels, if that is more than a random division of them would give. Chernoff's
// bound holds without replacement too; each class has two tails in each list.
func ChangedMix[T int | int32](classes []string, first, rest []T) string {
	if len(first) == 0 || len(rest) == 0 {
		return ""
	}
	inFirst, inRest := countLabels(first, len(classes)), countLabels(rest, len(classes))
	sizeFirst, sizeRest := float64(len(first)), float64(len(rest))
	change, strongest := "", math.Log(4*float64(len(classes))/falseAlarm)
	for class, name := range classes {
		overall := (inFirst[class] + inRest[class]) / (sizeFirst + sizeRest)
		surprise := func(count, size float64) float64 {
			return size * stat.KullbackLeibler([]float64{count / size, 1 - count/size}, []float64{overall, 1 - overall})
		}
		if evidence := max(surprise(inFirst[class], sizeFirst), surprise(inRest[class], sizeRest)); evidence > strongest {
			strongest = evidence
			change = fmt.Sprintf("%.1f%% against %.1f%% are %s", 100*inFirst[class]/sizeFirst, 100*inRest[class]/sizeRest, name)
		}
	}
	return change
}

func countLabels[T int | int32](labels []T, classes int) []float64 {
	counts := make([]float64, classes)
	for _, label := range labels {
		counts[label]++
	}
	return counts
}

// ungrouped is the doubt about a set that is known to repeat its objects.
func (s *Set) ungrouped() string {
	const consequence = "so the guarantee is for more images of the same objects, not for new objects"
	for _, name := range groupWords {
		read := s.source.groupings[name]
		if read == nil {
			continue
		}
		all, err := read()
		if err != nil && s.entry.Format == "gtsrb" {
			return "GTSRB has 30 frames of each physical sign, and the names of its test images do not tell which, " +
				consequence + "; split.groups takes a file of groups"
		}
		if err != nil { // an array of text, say
			return fmt.Sprintf("the data has an array %s, but split.groups is not set, %s", name, consequence)
		}
		if groups := countGroups(s.selected(all)); groups < s.Len() {
			return fmt.Sprintf("the %d images form %d groups by %s, but split.groups is not set, %s; set it to %[3]s", s.Len(), groups, name, consequence)
		}
	}
	return ""
}
