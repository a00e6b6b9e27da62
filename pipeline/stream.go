package pipeline

import (
	"context"
	"fmt"
	"sync/atomic"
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
// span per device, so memory depends on neither the images nor the draws.
type stream struct {
	dir      string
	work     *worker.Inputs
	run      *needs.Run
	meter    *progress.Meter
	shards   int
	resample bool
	// beforeSaving is called before each write of blocks.
	beforeSaving func() error

	pace atomic.Pointer[pace]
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

func (s *stream) flow(parent context.Context, statuses needs.Statuses, workers []*worker.Worker) error {
	group, ctx := errgroup.WithContext(parent)
	loaded := make(chan span, len(workers))
	s.pace.Store(&pace{})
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

func (s *stream) read(ctx context.Context, statuses needs.Statuses, loaded chan<- span) error {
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
	for _, status := range statuses {
		if ctx.Err() != nil {
			return nil
		}
		task, err := s.load(status.Block)
		if err != nil {
			return err
		}
		if task == nil {
			continue
		}
		stage := status.Set.Name + task.Stage()
		if stage != next.stage {
			send()
		}
		next = span{stage, append(next.places, status.Block), append(next.tasks, *task)}
		if known := s.pace.Load(); known.stage != stage || len(next.tasks) >= known.blocks {
			send()
		}
	}
	send()
	return nil
}

// load gives nil for a finished block.
func (s *stream) load(at needs.Block) (*worker.Task, error) {
	// Another process may have moved on, and only a whole read shows damage.
	status, block, err := needs.ReadStatus(s.dir, at, folder.ReadBlock)
	if err != nil || status.Finished() {
		return nil, err
	}
	if status.Damage != nil {
		logrus.Warnf("%s is %v; sampling it again", status.Path, status.Damage)
	}
	if status.Costly && !s.resample {
		return nil, needs.Statuses{status}.RefuseStale(s.dir, false)
	}
	for name := range status.Stale {
		delete(block.Statistics, name)
	}
	block.Shards = s.shards
	task, err := s.work.Task(s.run, at, block)
	return &task, err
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
			s.meter.Add(passes)
			if unsaved = time.Since(saved) < saveInterval; !unsaved {
				save(false)
			}
		})
		s.pace.Store(&pace{next.stage, sampler.NextSpan(next.tasks, time.Since(started))})
		if unsaved {
			save(err == nil)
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

// write saves a snapshot's blocks side by side, so that they wait for the disk together.
func (s *stream) write(snapshots <-chan snapshot) error {
	for next := range snapshots {
		if err := s.beforeSaving(); err != nil {
			return err
		}
		var group errgroup.Group
		for i, at := range next.places {
			group.Go(func() error {
				if !next.finished {
					// Never set back a block that a second process on this shard has finished.
					if onDisk, _, err := needs.ReadStatus(s.dir, at, folder.ReadBlock); err == nil && onDisk.Finished() {
						return nil
					}
				}
				return next.blocks[i].Write(at.Set.Path(s.dir, at.Index))
			})
		}
		if err := group.Wait(); err != nil {
			return fmt.Errorf("%w; what was saved before is whole, and the same command resumes from it", err)
		}
	}
	return nil
}
