package needs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
	"colep/internal/progress"
)

// RefuseStale stops before stale statistics are replaced, unless that was asked for
// or kept draws make it free.
func (f Statuses) RefuseStale(dir string, resample bool) error {
	stale := f.Where(func(status Status) bool { return len(status.Stale) > 0 })
	if len(stale) == 0 {
		return nil
	}
	if len(stale.Where(func(status Status) bool { return status.Costly })) == 0 {
		logrus.Warnf("%s: %s\n  making them anew from the kept draws", dir, f.DescribeStale())
		return nil
	}
	if resample {
		logrus.Warnf("%s: %s\n  replacing them", dir, f.DescribeStale())
		return nil
	}
	return badinput.Position{File: dir}.Errorf("%s\n  cost:    %s\nAdd Options.Resample to replace them, or choose another Options.Out.",
		f.DescribeStale(), stale.DescribeCost())
}

// DescribeStale says what has changed, which statistics that spoils, and which
// it spares.
func (f Statuses) DescribeStale() string {
	causes, stale, kept := map[string]bool{}, map[string]bool{}, map[string]bool{}
	blocks := 0
	for _, status := range f {
		blocks += min(1, len(status.Stale))
		for _, needed := range status.Set.Statistics {
			for _, cause := range status.Stale[needed.Name] {
				causes[cause], stale[needed.Name] = true, true
			}
			if status.Stale[needed.Name] == nil && needed.Kind != Preview && !slices.Contains(status.Missing, needed.Name) {
				kept[needed.Name] = true
			}
		}
	}
	list := func(set map[string]bool) string {
		if len(set) == 0 {
			return "nothing"
		}
		return strings.Join(slices.Sorted(maps.Keys(set)), ", ")
	}
	return fmt.Sprintf("%d of %d blocks hold statistics made with other settings\n  changed: %s\n  to redo: %s\n  kept:    %s",
		blocks, len(f), list(causes), list(stale), list(kept))
}

// DescribeCost says what the work that is left would take, at the blocks' own pace.
func (f Statuses) DescribeCost() string {
	left, total := f.Work()
	seconds := 0.0
	for _, status := range f {
		seconds += status.Seconds
	}
	return fmt.Sprintf("%d passes of the models over an image, about %s at the earlier pace",
		left, progress.Duration(seconds*float64(left)/float64(max(1, total))))
}
