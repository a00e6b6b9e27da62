package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"colep/internal/input/npz"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// headStart holds the blocks that the devices finish while later images are still being
// decoded. The run may yet be refused, so they wait in a temporary file. It only
// spares work: whatever it lacks is sampled as usual. Nil holds nothing.
type headStart struct {
	dir  string
	work *worker.Inputs
	file *os.File

	mutex      sync.Mutex
	held       map[int]*io.SectionReader // by block number
	size, room int64
	full       atomic.Bool
}

// newHeadStart is nil if TMPDIR takes no file.
func newHeadStart(dir string, work *worker.Inputs) *headStart {
	file, err := npz.TemporaryFile()
	if err != nil {
		return nil
	}
	return &headStart{dir: dir, work: work, file: file, held: map[int]*io.SectionReader{}, room: npz.Room(file)}
}

// identify reads the images. Given a head start, the devices sample each clean block as soon as its own are known.
func (s *sampling) identify(ctx context.Context) (*needs.Run, error) {
	if s.ahead == nil {
		return s.work.Needs(ctx)
	}
	draft, err := s.work.Draft()
	if err != nil {
		return s.work.Needs(ctx) // which knows whether the fault is real
	}
	var group errgroup.Group
	reading, stop := context.WithCancel(ctx)
	group.Go(func() error {
		if err := s.loadModels(draft); err != nil {
			return err
		}
		own := slices.DeleteFunc(draft.Blocks(), func(at needs.Block) bool { return !s.owns(at) })
		return s.stream(draft, s.ahead, func(int) {}).flow(reading, own, s.workers)
	})
	run, err := s.work.Needs(ctx)
	stop()
	return run, cmp.Or(err, group.Wait())
}

// load passes over a block that the folder has, in whatever state.
func (h *headStart) load(ctx context.Context, at needs.Block) (*folder.Block, error) {
	if _, err := os.Lstat(at.Set.Path(h.dir, at.Index)); !errors.Is(err, fs.ErrNotExist) || h.full.Load() || !h.work.Await(ctx, at) {
		return nil, nil
	}
	return folder.NewBlock(), nil
}

func (h *headStart) save(at needs.Block, block *folder.Block, finished bool) error {
	if !finished {
		return nil
	}
	var encoded bytes.Buffer
	if err := block.Encode(&encoded); err != nil {
		return err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if size := int64(encoded.Len()); h.size+size <= h.room {
		if _, err := h.file.WriteAt(encoded.Bytes(), h.size); err == nil {
			h.held[at.Number], h.size = io.NewSectionReader(h.file, h.size, size), h.size+size
			return nil
		}
	}
	h.full.Store(true)
	return nil
}

// holds is false of a block that another process has saved meanwhile.
func (h *headStart) holds(status needs.Status) bool {
	return h != nil && h.held[status.Number] != nil && status.Shards == 0
}

// handOver saves blocks that it holds in the run's folder.
func (h *headStart) handOver(places []needs.Block, blocks *folderStore) error {
	const waitingTogether = 16 // for the disk
	var group errgroup.Group
	group.SetLimit(waitingTogether)
	for _, at := range places {
		group.Go(func() error {
			return blocks.write(at, func(w io.Writer) error {
				_, err := io.Copy(w, h.held[at.Number])
				return err
			})
		})
	}
	return group.Wait()
}

func (h *headStart) close() {
	if h != nil {
		_ = h.file.Close()
	}
}
