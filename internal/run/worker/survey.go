package worker

import (
	"context"
	"slices"
	"sync/atomic"

	"colep/internal/hardware"
	"colep/internal/input/dataset"
	"colep/internal/input/scale"
	"colep/internal/models/ensemble"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// survey is what reading every image once has shown. It holds nothing that
// depends on a model or a setting, so each run draws its own conclusions.
type survey struct {
	measures                []scale.Measures
	fingerprints, checksums []uint64
	// otherWay has the fingerprints under the other choice of orientation, if bothWays.
	otherWay  []uint64
	bothWays  bool
	leftAskew bool

	read     []chan struct{} // one for each clean block, closed once its images have been
	finished bool
}

// Surveys lets runs that are opened one after another, as a sweep's are, read the same
// images only once. An image that changes meanwhile is refused when it is sampled.
type Surveys struct {
	known map[string]*survey
	// Only the latest images' photographs are kept, to spare the disk.
	latest string
	kept   []*dataset.Kept
}

// Close releases the photographs.
func (s *Surveys) Close() {
	for _, kept := range s.kept {
		_ = kept.Close()
	}
	s.latest, s.kept = "", nil
}

// of finds a finished survey of the inputs' images, or else begins one.
func (s *Surveys) of(w *Inputs) *survey {
	bothWays := slices.ContainsFunc(w.Models.Models, func(m *ensemble.Model) bool { return len(m.TrainedOn) > 0 })
	identity := []any{bothWays}
	for _, set := range w.sets {
		names := make([]string, set.Len())
		for i := range names {
			names[i] = set.Name(i)
		}
		identity = append(identity, set.Entry(), set.Shape(), names)
	}
	key := folder.Digest(identity...)
	if s.known[key] == nil || !s.known[key].finished {
		if s.Close(); s.known == nil {
			s.known = map[string]*survey{}
		}
		s.known[key] = newSurvey(w.Len(), bothWays)
	}
	if w.Devices != nil { // sampling will read them again
		s.keep(key, w.sets)
	}
	return s.known[key]
}

func (s *Surveys) keep(key string, sets []*dataset.Set) {
	if key != s.latest {
		s.Close()
		for _, set := range sets {
			s.latest, s.kept = key, append(s.kept, set.NewKept())
		}
	}
	for i, set := range sets {
		set.KeepIn(s.kept[i])
	}
}

func newSurvey(images int, bothWays bool) *survey {
	s := &survey{
		measures: make([]scale.Measures, images), fingerprints: make([]uint64, images), checksums: make([]uint64, images),
		otherWay: make([]uint64, images), bothWays: bothWays,
	}
	for first := 0; first < images; first += folder.BlockSize {
		s.read = append(s.read, make(chan struct{}))
	}
	return s
}

// take measures and fingerprints every image, in order, on all the threads.
func (s *survey) take(ctx context.Context, w *Inputs) error {
	if s.finished {
		return nil
	}
	meter := progress.Start("reading", "images", int64(w.Len()))
	defer meter.Stop()
	buffers, counts := make([][]float32, max(1, w.Threads)), make([]atomic.Int32, len(s.read))
	err := w.inParallel(ctx, w.Len(), func(thread, index int) error {
		set, at := w.locate(index)
		if buffers[thread] == nil {
			buffers[thread] = make([]float32, set.Shape().Size())
		}
		pixels := buffers[thread]
		if err := set.Read(at, pixels); err != nil {
			return err
		}
		s.measures[index], s.fingerprints[index], s.checksums[index] = scale.Measure(pixels), dataset.Fingerprint(pixels), dataset.Checksum(pixels)
		if s.otherWay[index] = s.fingerprints[index]; s.bothWays && set.ReadOtherWay(at, pixels) {
			s.otherWay[index] = dataset.Fingerprint(pixels)
		}
		if block := index / folder.BlockSize; int(counts[block].Add(1)) == min(folder.BlockSize, w.Len()-block*folder.BlockSize) {
			close(s.read[block])
		}
		meter.Add(1)
		return nil
	})
	s.finished, s.leftAskew = err == nil, slices.ContainsFunc(w.sets, (*dataset.Set).LeftAskew)
	return err
}

// LeavesDevicesIdle reports whether Needs has files to decode, while a
// device that does not share the host's cores could be at work.
func (w *Inputs) LeavesDevicesIdle() bool {
	return w.engine.Kind != hardware.CPU && slices.ContainsFunc(w.sets, (*dataset.Set).Decodes)
}

// Await reports whether Needs has identified the images of a draft's block before ctx ends.
func (w *Inputs) Await(ctx context.Context, at needs.Block) bool {
	select {
	case <-w.survey.read[at.Index]:
		return true
	case <-ctx.Done():
		return false
	}
}
