package split

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/run/folder"
)

func TestSplitsTakeAFixedNumberOfImages(t *testing.T) { checkSplits(t, false) }

func TestSplitsTakeAFixedNumberOfWholeGroups(t *testing.T) { checkSplits(t, true) }

func checkSplits(t *testing.T, grouped bool) {
	random := rand.New(rand.NewPCG(1, 3))
	m := &folder.Manifest{Experiment: &experiment.Experiment{
		Split: experiment.Split{Tuning: 30, Calibration: experiment.Calibration{Count: 100}, Repeats: 30, Shuffle: true},
	}}
	for range 300 {
		m.Images.Labels, m.Images.Groups = append(m.Images.Labels, 0), append(m.Images.Groups, random.IntN(1+random.IntN(50)))
	}
	if !grouped {
		m.Images.Groups = nil
	}
	own, redrawn, first := Repeat(m), Redraw(m, 30), Of(m, 0)
	kept := func(r *Repeats) (tests [][]int) {
		for parts := range r.All {
			tests = append(tests, slices.Clone(parts.Test))
		}
		return tests
	}
	ownTests, redrawnTests, byImage := kept(own), kept(redrawn), own.Testing(upTo(300))
	for repeat := range own.Len() {
		parts := Of(m, repeat)
		count := func(images ...[]int) int { return len(Groups(m, slices.Concat(images...))) }
		if count(parts.Tuning)+count(parts.Calibration)+count(parts.Test) != count(parts.Tuning, parts.HeldOut()) || len(parts.Tuning)+len(parts.HeldOut()) != 300 {
			t.Fatalf("split %d parts a group, or loses an image", repeat)
		}
		if count(parts.Calibration) != count(first.Calibration) || slices.Equal(parts.Test, first.Test) != (repeat == 0) {
			t.Errorf("split %d calibrates on %d groups", repeat, count(parts.Calibration))
		}
		if !slices.Equal(ownTests[repeat], parts.Test) || !slices.Equal(redrawnTests[repeat], parts.Test) {
			t.Errorf("split %d is not kept as it was made", repeat)
		}
		for index, splits := range byImage {
			if splits.Has(repeat) != slices.Contains(parts.Test, index) {
				t.Fatalf("split %d, asked about image %d alone, says otherwise", repeat, index)
			}
		}
	}
}

func TestRepeatsKeepNothingForEachImageAndSplit(t *testing.T) {
	const images, repeats = 8000, 100
	m := &folder.Manifest{Experiment: &experiment.Experiment{
		Split: experiment.Split{Calibration: experiment.Calibration{Count: images / 2}, Shuffle: true},
	}}
	m.Images.Labels = make([]int, images)
	held := func(count int) int {
		var during, after runtime.MemStats
		splits := Redraw(m, count)
		runtime.GC()
		runtime.ReadMemStats(&during)
		runtime.KeepAlive(splits)
		runtime.GC()
		runtime.ReadMemStats(&after)
		return int(during.HeapAlloc) - int(after.HeapAlloc)
	}
	if each := (held(1+repeats) - held(1)) / repeats; each > images/8/3 {
		t.Errorf("a split of %d images holds %d bytes", images, each)
	}
}
