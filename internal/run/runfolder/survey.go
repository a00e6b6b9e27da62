package runfolder

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"colep/internal/progress"
)

// State is how one block stands against what the experiment needs.
type State struct {
	// Left and Total count forward passes of all the models on one image.
	Left, Total int64
	// Missing names the statistics that are absent or unfinished.
	Missing []string
	// Stale maps each statistic that was made otherwise to what has changed.
	Stale map[string][]string
	// Costly is set if some stale statistic covers, or must cover, more than the kept draws.
	Costly bool
}

// Finished reports whether the block can be used as it is.
func (s State) Finished() bool { return len(s.Missing) == 0 && len(s.Stale) == 0 }

// Inspect compares a block's header with the series' needs.
func (s *Series) Inspect(index int, block *Block) State {
	state := State{Stale: map[string][]string{}}
	done := map[string]int{}
	for _, spec := range s.Specs {
		statistic := block.Statistics[spec.Name]
		if statistic != nil {
			if changed := changes(statistic, spec, s.Depends(spec, index)); len(changed) > 0 {
				state.Stale[spec.Name] = changed
				continue
			}
			done[spec.Name] = statistic.Done
		}
		if done[spec.Name] < spec.Target {
			state.Missing = append(state.Missing, spec.Name)
		}
	}
	firstDraw, draws := -1, 0
	for _, spec := range s.Specs {
		from := done[spec.Name]
		if spec.Kind >= LeafMoments {
			from = max(from, done[DrawsName])
		}
		if state.Stale[spec.Name] != nil && from < max(spec.Target, block.Statistics[spec.Name].Done) {
			state.Costly = true
		}
		if spec.Kind < DrawLogits {
			state.Total += spec.Passes * int64(spec.Target)
			state.Left += spec.Passes * int64(max(0, spec.Target-from))
			continue
		}
		// One pass over the draws feeds all the statistics.
		draws = max(draws, spec.Target)
		if from < spec.Target && (firstDraw < 0 || from < firstDraw) {
			firstDraw = from
		}
	}
	state.Total += int64(draws)
	if firstDraw >= 0 {
		state.Left += int64(draws - firstDraw)
	}
	images := int64(len(s.BlockImages(index)))
	state.Left, state.Total = state.Left*images, state.Total*images
	return state
}

func changes(statistic *Statistic, spec Spec, wanted map[string]string) []string {
	var changed []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		const shortEnoughToShow = 48
		switch was := statistic.Depends[key]; {
		case was == wanted[key]:
		case was != "" && len(was) < shortEnoughToShow:
			changed = append(changed, fmt.Sprintf("%s (was %s, now %s)", key, was, wanted[key]))
		default:
			changed = append(changed, key)
		}
	}
	// Sums cannot give draws back.
	if spec.Kind >= LeafMoments && statistic.Done > spec.Target {
		changed = append(changed, fmt.Sprintf("draws (more are stored than the %d asked for)", spec.Target))
	}
	return changed
}

// Place is one block of one series.
type Place struct {
	Series *Series
	Block  int
	Number int // among all the run's blocks; shard I of N takes those equal to I mod N
}

// Places lists every block of the run.
func (l *Layout) Places() []Place {
	var places []Place
	for _, series := range l.Series {
		for block := range series.Blocks() {
			places = append(places, Place{series, block, len(places)})
		}
	}
	return places
}

// Finding is the state of one block on disk.
type Finding struct {
	Place
	State
	Path    string
	Seconds float64
	Shards  int
	Damage  error
}

// Find inspects one block with ReadHeader or ReadBlock. A damaged block is
// returned empty.
func Find(dir string, place Place, read func(string) (*Block, error)) (Finding, *Block, error) {
	finding := Finding{Place: place, Path: place.Series.Path(dir, place.Block)}
	block, err := read(finding.Path)
	if _, damaged := errors.AsType[*DamagedError](err); damaged {
		finding.Damage, block = err, NewBlock()
	} else if err != nil {
		return finding, nil, err
	}
	finding.State, finding.Seconds, finding.Shards = place.Series.Inspect(place.Block, block), block.Seconds, block.Shards
	return finding, block, nil
}

// Survey reads the header of every block of the run in dir.
func (l *Layout) Survey(dir string) (Findings, error) {
	var findings Findings
	for _, place := range l.Places() {
		finding, _, err := Find(dir, place, ReadHeader)
		if err != nil {
			return nil, err
		}
		findings = append(findings, finding)
	}
	return findings, nil
}

// Findings are the states of several blocks.
type Findings []Finding

// Where keeps the findings that pass a test.
func (f Findings) Where(keep func(Finding) bool) Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return !keep(finding) })
}

// Work sums the forward passes.
func (f Findings) Work() (left, total int64) {
	for _, finding := range f {
		left, total = left+finding.Left, total+finding.Total
	}
	return left, total
}

// DescribeStale says what has changed, which statistics that spoils, and which
// it spares.
func (f Findings) DescribeStale() string {
	causes, stale, kept := map[string]bool{}, map[string]bool{}, map[string]bool{}
	blocks := 0
	for _, finding := range f {
		blocks += min(1, len(finding.Stale))
		for _, spec := range finding.Series.Specs {
			for _, cause := range finding.Stale[spec.Name] {
				causes[cause], stale[spec.Name] = true, true
			}
			if finding.Stale[spec.Name] == nil && spec.Kind != Preview && !slices.Contains(finding.Missing, spec.Name) {
				kept[spec.Name] = true
			}
		}
	}
	list := func(set map[string]bool) string {
		if len(set) == 0 {
			return "nothing"
		}
		return strings.Join(slices.Sorted(maps.Keys(set)), ", ")
	}
	return fmt.Sprintf("%d of %d blocks hold statistics made with other settings\n  changed: %s\n  stale:   %s\n  kept:    %s",
		blocks, len(f), list(causes), list(stale), list(kept))
}

// DescribeCost says what the work that is left would take, at the blocks' own pace.
func (f Findings) DescribeCost() string {
	left, total := f.Work()
	seconds := 0.0
	for _, finding := range f {
		seconds += finding.Seconds
	}
	return fmt.Sprintf("%d passes of the models over an image, about %s at the earlier pace",
		left, progress.Duration(seconds*float64(left)/float64(max(1, total))))
}
