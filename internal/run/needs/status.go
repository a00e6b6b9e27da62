package needs

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"colep/internal/device"
	"colep/internal/run/folder"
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

// Inspect compares a block's header with the image set's needs.
func (s *ImageSet) Inspect(index int, block *folder.Block) State {
	state := State{Stale: map[string][]string{}}
	done := map[string]int{}
	for _, needed := range s.Statistics {
		statistic := block.Statistics[needed.Name]
		if statistic != nil {
			if changed := changes(statistic, needed, s.Depends(needed, index)); len(changed) > 0 {
				state.Stale[needed.Name] = changed
				continue
			}
			done[needed.Name] = statistic.Done
		}
		if done[needed.Name] < needed.Target {
			state.Missing = append(state.Missing, needed.Name)
		}
	}
	firstDraw, draws := -1, 0
	for _, needed := range s.Statistics {
		from := done[needed.Name]
		if needed.Kind.Summed() {
			from = max(from, done[DrawsName])
		}
		if state.Stale[needed.Name] != nil && from < max(needed.Target, block.Statistics[needed.Name].Done) {
			state.Costly = true
		}
		if !needed.Kind.Noisy() {
			state.Total += needed.Passes * int64(needed.Target)
			state.Left += needed.Passes * int64(max(0, needed.Target-from))
			continue
		}
		// One pass over the draws feeds all the statistics.
		draws = max(draws, needed.Target)
		if from < needed.Target && (firstDraw < 0 || from < firstDraw) {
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

func changes(statistic *folder.Statistic, needed Statistic, wanted map[string]string) []string {
	var changed []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		const shortEnoughToShow = 48
		switch was := statistic.Depends[key]; {
		case was == wanted[key]:
		case key == "engine" && was != "":
			changed = append(changed, fmt.Sprintf("engine (was %s, now %s%s)", was, wanted[key], device.AfterRevision(was, wanted[key])))
		case was != "" && len(was) < shortEnoughToShow:
			changed = append(changed, fmt.Sprintf("%s (was %s, now %s)", key, was, wanted[key]))
		default:
			changed = append(changed, key)
		}
	}
	// Sums cannot give draws back.
	if needed.Kind.Summed() && statistic.Done > needed.Target {
		changed = append(changed, fmt.Sprintf("draws (more are stored than the %d asked for)", needed.Target))
	}
	return changed
}

// Block is one block of one image set.
type Block struct {
	Set    *ImageSet
	Index  int
	Number int // among all the run's blocks; shard I of N takes those equal to I mod N
}

// Blocks lists every block of the run.
func (r *Run) Blocks() []Block {
	var blocks []Block
	for _, set := range r.ImageSets {
		for block := range set.Blocks() {
			blocks = append(blocks, Block{set, block, len(blocks)})
		}
	}
	return blocks
}

// Status is the state of one block on disk.
type Status struct {
	Block
	State
	Path    string
	Seconds float64
	Shards  int
	Damage  error
}

// ReadStatus inspects one block with folder.ReadHeader or folder.ReadBlock. A damaged block is
// returned empty.
func ReadStatus(dir string, at Block, read func(string) (*folder.Block, error)) (Status, *folder.Block, error) {
	status := Status{Block: at, Path: at.Set.Path(dir, at.Index)}
	block, err := read(status.Path)
	if _, damaged := errors.AsType[*folder.DamagedError](err); damaged {
		status.Damage, block = err, folder.NewBlock()
	} else if err != nil {
		return status, nil, err
	}
	at.Set.dropStaleExtras(at.Index, block)
	status.State, status.Seconds, status.Shards = at.Set.Inspect(at.Index, block), block.Seconds, block.Shards
	return status, block, nil
}

// Statuses reads the header of every block of the run in dir.
func (r *Run) Statuses(dir string) (Statuses, error) {
	var statuses Statuses
	for _, at := range r.Blocks() {
		status, _, err := ReadStatus(dir, at, folder.ReadHeader)
		if err != nil {
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// Statuses are the states of several blocks.
type Statuses []Status

// Where keeps the statuses that pass a test.
func (f Statuses) Where(keep func(Status) bool) Statuses {
	return slices.DeleteFunc(slices.Clone(f), func(status Status) bool { return !keep(status) })
}

// Places are the blocks that the statuses are of.
func (f Statuses) Places() (places []Block) {
	for _, status := range f {
		places = append(places, status.Block)
	}
	return places
}

// Work sums the forward passes.
func (f Statuses) Work() (left, total int64) {
	for _, status := range f {
		left, total = left+status.Left, total+status.Total
	}
	return left, total
}
