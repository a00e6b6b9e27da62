package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// saveInterval is how much sampling a kill may cost, beyond the step in flight.
var saveInterval = 10 * time.Second

// stream overlaps reading, sampling and writing. Each queue holds about one
// block per device, so memory depends on neither the images nor the draws.
type stream struct {
	dir      string
	work     *worker.Inputs
	run      *needs.Run
	meter    *progress.Meter
	shards   int
	resample bool
	// beforeSaving is called before each block is written.
	beforeSaving func() error
}

type loadedBlock struct {
	needs.Block
	task worker.Task
}

type snapshot struct {
	needs.Block
	block    *folder.Block
	finished bool
}

func (s *stream) flow(parent context.Context, statuses needs.Statuses, workers []*worker.Worker) error {
	group, ctx := errgroup.WithContext(parent)
	loaded := make(chan loadedBlock, len(workers))
	group.Go(func() error {
		defer close(loaded)
		return s.read(ctx, statuses, loaded)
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
	if err := group.Wait(); err != nil {
		return err
	}
	if parent.Err() != nil {
		return fmt.Errorf("stopped (%w); the work is saved in %s, and the same command resumes it", context.Cause(parent), s.dir)
	}
	return nil
}

func (s *stream) read(ctx context.Context, statuses needs.Statuses, loaded chan<- loadedBlock) error {
	for _, earlier := range statuses {
		if ctx.Err() != nil {
			return nil
		}
		// Another process may have moved on, and only a whole read shows damage.
		status, block, err := needs.ReadStatus(s.dir, earlier.Block, folder.ReadBlock)
		if err != nil {
			return err
		}
		if status.Finished() {
			continue
		}
		if status.Damage != nil {
			logrus.Warnf("%s is %v; sampling it again", status.Path, status.Damage)
		}
		if status.Costly && !s.resample {
			return needs.Statuses{status}.RefuseStale(s.dir, false)
		}
		for name := range status.Stale {
			delete(block.Statistics, name)
		}
		block.Shards = s.shards
		task, err := s.work.Task(s.run, status.Block, block)
		if err != nil {
			return err
		}
		select {
		case loaded <- loadedBlock{status.Block, task}:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *stream) fill(ctx context.Context, sampler *worker.Worker, loaded <-chan loadedBlock, snapshots chan<- snapshot) error {
	for next := range loaded {
		task, saved, unsaved := next.task, time.Now(), false
		task.Stepped = func(passes int) {
			s.meter.Add(passes)
			if unsaved = time.Since(saved) < saveInterval; !unsaved {
				snapshots <- snapshot{next.Block, task.Block.Clone(), false}
				saved = time.Now()
			}
		}
		err := sampler.Fill(ctx, task)
		if unsaved {
			snapshots <- snapshot{next.Block, task.Block, err == nil}
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) write(snapshots <-chan snapshot) error {
	for next := range snapshots {
		if !next.finished {
			// Never set back a block that a second process on this shard has finished.
			if onDisk, _, err := needs.ReadStatus(s.dir, next.Block, folder.ReadBlock); err == nil && onDisk.Finished() {
				continue
			}
		}
		if err := s.beforeSaving(); err != nil {
			return err
		}
		if err := next.block.Write(next.Set.Path(s.dir, next.Index)); err != nil {
			return fmt.Errorf("%w; what was saved before is whole, and the same command resumes from it", err)
		}
	}
	return nil
}
