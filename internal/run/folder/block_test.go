package folder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"colep/internal/device"
)

const blockImages, blockClasses = 3, 5

// addRandomDraws adds the same bins, which depend on the draw's number alone, in
// either of a device's two forms.
func addRandomDraws(s *Statistic, count int, listed bool) {
	job, draws := device.Job{Classes: blockClasses, Scores: []device.Score{{Histogram: true}}}, device.Draws{From: s.Done, To: s.Done + count}
	images := job.NewStatistics(blockImages)
	if listed {
		images = job.NewStatisticsOf(blockImages, draws)
	}
	for nth := range count {
		random := rand.New(rand.NewPCG(uint64(draws.From+nth), 1))
		for _, image := range images {
			for class := range blockClasses {
				bin := random.IntN(1 + class*(device.Bins-1)/(blockClasses-1))
				image.Sums[class] += uint64(bin)
				if listed {
					image.DrawBins[class*count+nth] = uint16(bin)
				} else {
					image.Histograms[class*device.Bins+bin]++
				}
			}
		}
	}
	s.Shape = []int{blockImages, blockClasses}
	s.AddDraws(count, images)
}

func savedAndRead(t *testing.T, block *Block, read func(string) (*Block, error)) *Block {
	t.Helper()
	path := filepath.Join(t.TempDir(), "block.npz")
	if err := block.Write(path); err != nil {
		t.Fatal(err)
	}
	block, err := read(path)
	if err != nil {
		t.Fatal(err)
	}
	return block
}

func TestListedAndCountedDrawsGiveTheSameHistograms(t *testing.T) {
	type step struct {
		draws  int
		listed bool
	}
	for name, c := range map[string]struct {
		steps  []step
		listed bool
	}{
		"few":                  {[]step{{1, true}, {16, true}, {15, true}}, true},
		"the most that listed": {[]step{{200, true}, {device.MaxListed - 200, true}}, true},
		"outgrown":             {[]step{{200, true}, {device.MaxListed - 199, true}, {3, true}}, false},
		"many after few":       {[]step{{7, true}, {1400, false}}, false},
		"format 1 extended":    {[]step{{20, false}, {12, true}}, false},
	} {
		block, want := NewBlock(), &Statistic{}
		block.Statistics["score"] = &Statistic{}
		for _, step := range c.steps {
			addRandomDraws(block.Statistics["score"], step.draws, step.listed)
			block = savedAndRead(t, block, ReadBlock)
		}
		got := block.Statistics["score"]
		addRandomDraws(want, got.Done, false)
		if (got.Bins != nil) != c.listed || !slices.Equal(got.Sums, want.Sums) {
			t.Errorf("%s: %d listed bins, with sums %v and not %v", name, len(got.Bins), got.Sums, want.Sums)
		}
		grid := device.GridFor(blockClasses, false)
		for i := range want.Sums {
			g, w := got.On(grid)(i), want.On(grid)(i)
			if g.Draws() != got.Done || !slices.Equal(g.Counts, w.Counts[:len(g.Counts)]) || g.ShiftedMeanLower(0.5, 0.1) != w.ShiftedMeanLower(0.5, 0.1) {
				t.Errorf("%s: histogram %d is %v, not %v", name, i, g.Counts, w.Counts)
			}
		}
	}
}

func twoScores() *Block {
	block := NewBlock()
	for _, name := range []string{"one", "other"} {
		block.Statistics[name] = &Statistic{}
		addRandomDraws(block.Statistics[name], 32, true)
	}
	return block
}

func TestAPartlyReadBlockCannotBeWritten(t *testing.T) {
	block := twoScores()
	part := savedAndRead(t, block, Reader("one"))
	if other := part.Statistics["other"]; !reflect.DeepEqual(part.Statistics["one"], block.Statistics["one"]) || other.Done != 32 || other.Sums != nil {
		t.Errorf("got %+v", part.Statistics)
	}
	if part.Write(filepath.Join(t.TempDir(), "block.npz")) == nil {
		t.Error("a statistic is dropped without an error")
	}
}

func TestAChangedBinIsDamage(t *testing.T) {
	block, path := twoScores(), filepath.Join(t.TempDir(), "block.npz")
	if err := block.Write(path); err != nil {
		t.Fatal(err)
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	bins, _ := binary.Append(nil, binary.LittleEndian, block.Statistics["one"].Bins)
	raw[bytes.Index(raw, bins)+len(bins)-2] ^= 1
	if err := os.WriteFile(path, raw, 0o666); err != nil {
		t.Fatal(err)
	}
	_, err = ReadBlock(path)
	if _, damaged := errors.AsType[*DamagedError](err); !damaged {
		t.Errorf("got %v", err)
	}
}
