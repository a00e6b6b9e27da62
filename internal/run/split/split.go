// Package split divides a run's images into those that tune, calibrate and test.
package split

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"colep/internal/certificate"
	"colep/internal/run/folder"
)

// TuningFolds is the number of parts of the tuning images that are held out in turn, so the fewest groups that can tune.
const TuningFolds = 4

// Parts divide the image indices. Each part is in increasing order.
type Parts struct{ Tuning, Calibration, Test []int }

// Of returns the given repeat's split. The tuning images depend on neither the
// repeat nor the seed, so settings tuned once serve a whole sweep.
func Of(m *folder.Manifest, repeat int) (parts Parts) {
	parts.Tuning, parts.Test = setAside(m)
	if parts.Calibration = ownCalibration(m); len(parts.Calibration) == 0 {
		parts.Calibration, parts.Test = take(m, parts.Test, calibrating(m, len(parts.Test)), m.Experiment.Split.Shuffle, m.Experiment.Seed, splitPurpose(repeat))
	}
	return parts
}

// setAside parts the tuning images from the other images of data.
func setAside(m *folder.Manifest) (tuning, rest []int) {
	settings := m.Experiment.Split
	return take(m, upTo(len(m.Images.Labels)-m.Images.OwnCalibration), settings.Tuning, settings.Shuffle, 0, "tuning")
}

func ownCalibration(m *folder.Manifest) []int {
	return upTo(len(m.Images.Labels))[len(m.Images.Labels)-m.Images.OwnCalibration:]
}

func splitPurpose(repeat int) string { return fmt.Sprint("split ", repeat) }

// calibrating is how many of the held-out images a split calibrates on. Where all
// are to calibrate the predictor, the run's figures still need some to test.
func calibrating(m *folder.Manifest, heldOut int) int {
	const testedShare = 5
	if m.Experiment.Split.Calibration.All {
		return heldOut - max(1, heldOut/testedShare)
	}
	return cmp.Or(m.Images.OwnCalibration, m.Experiment.Split.Calibration.Count)
}

// Random reports whether chance alone parts the calibration from the test images,
// which makes them exchangeable.
func Random(m *folder.Manifest) bool {
	return m.Experiment.Split.Shuffle && m.Images.OwnCalibration == 0
}

// HeldOut are the calibration and test images together.
func (p Parts) HeldOut() []int {
	return slices.Sorted(slices.Values(slices.Concat(p.Calibration, p.Test)))
}

// take parts about count images from an increasing pool, in whole groups. The
// number of groups is fixed beforehand: stopping at a count of images would
// favour large groups, and these would not be exchangeable with the rest.
func take(m *folder.Manifest, pool []int, count int, shuffled bool, seed uint64, purpose string) (taken, rest []int) {
	if count == 0 || len(pool) == 0 {
		return nil, pool
	}
	units := slices.Clone(pool)
	if m.Images.Groups != nil {
		units = nil
		for _, members := range Groups(m, pool) {
			units = append(units, groupOf(m, pool[members[0]]))
		}
		if count < len(pool) { // then some must be left
			count = max(1, min(len(units)-1, (count*len(units)+len(pool)/2)/len(pool)))
		}
	}
	if shuffled {
		shuffle(units, seed, purpose)
	}
	chosen := bitsOf(m, units[:min(count, len(units))])
	rest = make([]int, 0, len(pool))
	for _, index := range pool {
		if chosen.Has(groupOf(m, index)) {
			taken = append(taken, index)
		} else {
			rest = append(rest, index)
		}
	}
	return taken, rest
}

func groupOf(m *folder.Manifest, index int) int {
	if m.Images.Groups == nil {
		return index
	}
	return m.Images.Groups[index]
}

// Groups lists, for each group, the positions of its members among some images.
// Without split.groups every image is a group of its own.
func Groups(m *folder.Manifest, images []int) [][]int {
	if m.Images.Groups == nil {
		return slices.Collect(slices.Chunk(upTo(len(images)), 1))
	}
	return certificate.Members(m.Images.Groups, images)
}

// Weights give each of some images the share of its group that it is. Without
// split.groups they are all 1.
func Weights(m *folder.Manifest, images []int) []float64 {
	weights := make([]float64, len(images))
	for _, members := range Groups(m, images) {
		for _, position := range members {
			weights[position] = 1 / float64(len(members))
		}
	}
	return weights
}

func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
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

// Lot is the uniform number that decides, where a set must be shown, whether a
// label that is kept only by chance is in it.
func Lot(seed uint64, index, class int) float64 {
	return float64(randomWord(seed, "set "+strconv.Itoa(class), index)>>11) / (1 << 53)
}

// ticket is the place of an image or a group in a random order. It comes from a
// hash, so that no library's generator fixes the splits.
type ticket struct {
	key  uint64
	unit int
}

func drawTicket(seed uint64, purpose string, unit int) ticket {
	return ticket{randomWord(seed, purpose, unit), unit}
}

func (t ticket) compare(other ticket) int {
	return cmp.Or(cmp.Compare(t.key, other.key), t.unit-other.unit)
}

func shuffle(units []int, seed uint64, purpose string) {
	tickets := make([]ticket, len(units))
	for i, unit := range units {
		tickets[i] = drawTicket(seed, purpose, unit)
	}
	slices.SortFunc(tickets, ticket.compare)
	for i := range tickets {
		units[i] = tickets[i].unit
	}
}

func randomWord(seed uint64, purpose string, index int) uint64 {
	// This is "seed purpose index", spelt without allocating, since many repeats take millions.
	text := strconv.AppendUint(make([]byte, 0, 64), seed, 10)
	text = append(append(append(text, ' '), purpose...), ' ')
	sum := sha256.Sum256(strconv.AppendInt(text, int64(index), 10))
	return binary.LittleEndian.Uint64(sum[:])
}
