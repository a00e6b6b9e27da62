package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// saveInterval is how much sampling a kill may cost, beyond the step in flight.
var saveInterval = 10 * time.Second

// stream overlaps reading, sampling and writing. Each queue holds about one
// span per device, so memory depends on neither the images nor the draws.
type stream struct {
	work   *worker.Inputs
	run    *needs.Run
	store  store
	shards int
	// stepped is told of the forward passes of each step.
	stepped func(passes int)

	pace atomic.Pointer[pace]
}

// store is where a stream finds its blocks, and leaves them.
type store interface {
	// load gives a block without stale statistics, or nil if it is not to be filled.
	load(ctx context.Context, at needs.Block) (*folder.Block, error)
	// save may be called from many goroutines at once.
	save(at needs.Block, block *folder.Block, finished bool) error
}

// pace is how many blocks at a stage a device can take at once, as last measured.
type pace struct {
	stage  string
	blocks int
}

// span is blocks at one stage, which share the device's calls.
type span struct {
	stage  string
	places []needs.Block
	tasks  []worker.Task
}

// snapshot is a span's blocks, to be saved.
type snapshot struct {
	places   []needs.Block
	blocks   []*folder.Block
	finished bool
}

// flow fills the blocks. When ctx ends it saves what it has, which is no error.
func (s *stream) flow(ctx context.Context, places []needs.Block, workers []*worker.Worker) error {
	group, ctx := errgroup.WithContext(ctx)
	loaded := make(chan span, len(workers))
	s.pace.Store(&pace{})
	group.Go(func() error {
		defer close(loaded)
		return s.read(ctx, places, loaded)
	})
	for _, sampler := range workers {
		snapshots := make(chan snapshot, 1)
		group.Go(func() error {
			defer close(snapshots)
			return s.fill(ctx, sampler, loaded, snapshots)
		})
		group.Go(func() error {
			err := s.write(snapshots)
			if err != nil {
				go func() {
					for range snapshots { //nolint:revive // the sampler must not wait for a writer that has failed
					}
				}()
			}
			return err
		})
	}
	return group.Wait()
}

func (s *stream) read(ctx context.Context, places []needs.Block, loaded chan<- span) error {
	var next span
	send := func() {
		if len(next.tasks) > 0 {
			select {
			case loaded <- next:
			case <-ctx.Done():
			}
		}
		next = span{}
	}
	for _, at := range places {
		if ctx.Err() != nil {
			return nil
		}
		block, err := s.store.load(ctx, at)
		if err != nil {
			return err
		}
		if block == nil {
			continue
		}
		block.Shards = s.shards
		task, err := s.work.Task(s.run, at, block)
		if err != nil {
			return err
		}
		stage := at.Set.Name + task.Stage()
		if stage != next.stage {
			send()
		}
		next = span{stage, append(next.places, at), append(next.tasks, task)}
		if known := s.pace.Load(); known.stage != stage || len(next.tasks) >= known.blocks {
			send()
		}
	}
	send()
	return nil
}

func (s *stream) fill(ctx context.Context, sampler *worker.Worker, loaded <-chan span, snapshots chan<- snapshot) error {
	for next := range loaded {
		started := time.Now()
		saved, unsaved := started, false
		save := func(finished bool) {
			taken := snapshot{places: next.places, finished: finished}
			for _, task := range next.tasks {
				block := task.Block
				if !finished {
					block = block.Clone()
				}
				taken.blocks = append(taken.blocks, block)
			}
			snapshots <- taken
			saved = time.Now()
		}
		err := sampler.Fill(ctx, next.tasks, func(passes int) {
			s.stepped(passes)
			if unsaved = time.Since(saved) < saveInterval; !unsaved {
				save(false)
			}
		})
		s.pace.Store(&pace{next.stage, sampler.NextSpan(next.tasks, time.Since(started))})
		if unsaved {
			save(err == nil)
		}
		// A device's fault counts even in the step that a stop cut off.
		if err != nil && !errors.Is(err, context.Cause(ctx)) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
	}
	return nil
}

// write saves a snapshot's blocks side by side, so that they wait for the disk together.
func (s *stream) write(snapshots <-chan snapshot) error {
	for next := range snapshots {
		var group errgroup.Group
		for i, at := range next.places {
			group.Go(func() error { return s.store.save(at, next.blocks[i], next.finished) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
