package pipeline

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"colep/internal/atomicfile"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/runfolder"
	"colep/internal/run/sampling"
	"colep/internal/run/workload"
)

// saveInterval is how much sampling a kill may cost, beyond the step in flight.
const saveInterval = 10 * time.Second

// glanceImages is how many images the models are tried on before sampling.
const glanceImages = 64

func sample(ctx context.Context, exp *experiment.Experiment, dir string, options Options) error {
	work, err := workload.Open(exp, options.choice())
	if err != nil {
		return err
	}
	defer work.Close()
	layout, err := work.Layout(ctx)
	if err != nil {
		return err
	}
	findings, err := layout.Survey(dir)
	if err != nil {
		return err
	}
	if err := findings.Consent(dir, options.Resample); err != nil {
		return err
	}
	if options.Pin != "" {
		if err := layout.Pin(options.Pin); err != nil {
			return err
		}
	}
	s := &stream{dir: dir, work: work, layout: layout, shards: max(1, options.Shards), resample: options.Resample}
	var workers []*sampling.Worker
	for _, dev := range work.Devices {
		worker, err := work.Worker(dev, layout)
		if err != nil {
			return err
		}
		defer worker.Close()
		workers = append(workers, worker)
	}
	own := findings.Where(func(f runfolder.Finding) bool { return f.Number%s.shards == options.Shard })
	left, total := own.Work()
	if left > 0 {
		if _, err := work.Accuracies(workers[0], layout, glanceImages); err != nil {
			return err
		}
	}
	if left < total {
		logrus.Infof("%s already holds %d%% of this work", dir, 100*(total-left)/total)
	}
	if err := layout.Write(dir); err != nil {
		return err
	}
	for _, series := range layout.Series {
		atomicfile.RemoveAbandoned(filepath.Dir(series.Path(dir, 0)))
	}
	s.meter = progress.Start("sampling", "draws", left)
	defer s.meter.Stop()
	return s.run(ctx, own, workers)
}

// stream overlaps reading, sampling and writing. Each queue holds about one
// block per device, so memory depends on neither the images nor the draws.
type stream struct {
	dir      string
	work     *workload.Workload
	layout   *runfolder.Layout
	meter    *progress.Meter
	shards   int
	resample bool
}

type loadedBlock struct {
	runfolder.Place
	task sampling.Task
}

type snapshot struct {
	runfolder.Place
	block    *runfolder.Block
	finished bool
}

func (s *stream) run(parent context.Context, findings runfolder.Findings, workers []*sampling.Worker) error {
	group, ctx := errgroup.WithContext(parent)
	loaded := make(chan loadedBlock, len(workers))
	group.Go(func() error {
		defer close(loaded)
		return s.read(ctx, findings, loaded)
	})
	for _, worker := range workers {
		snapshots := make(chan snapshot, 1)
		group.Go(func() error {
			defer close(snapshots)
			return s.fill(ctx, worker, loaded, snapshots)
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

func (s *stream) read(ctx context.Context, findings runfolder.Findings, loaded chan<- loadedBlock) error {
	for _, earlier := range findings {
		if ctx.Err() != nil {
			return nil
		}
		// Another process may have moved on, and only a whole read shows damage.
		finding, block, err := runfolder.Find(s.dir, earlier.Place, runfolder.ReadBlock)
		if err != nil {
			return err
		}
		if finding.Finished() {
			continue
		}
		if finding.Damage != nil {
			logrus.Warnf("%s is %v; sampling it again", finding.Path, finding.Damage)
		}
		if finding.Costly && !s.resample {
			return runfolder.Findings{finding}.Consent(s.dir, false)
		}
		for name := range finding.Stale {
			delete(block.Statistics, name)
		}
		block.Shards = s.shards
		series, indices := finding.Series, finding.Series.BlockImages(finding.Block)
		task := sampling.Task{
			Specs: series.Specs, Block: block, Noise: s.layout.Noise(series), Attack: series.Attack, Labels: s.work.Labels(indices),
			Depends: func(spec runfolder.Spec) map[string]string { return series.Depends(spec, finding.Block) },
		}
		if task.Images, err = s.work.Read(indices); err != nil {
			return err
		}
		select {
		case loaded <- loadedBlock{finding.Place, task}:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *stream) fill(ctx context.Context, worker *sampling.Worker, loaded <-chan loadedBlock, snapshots chan<- snapshot) error {
	for next := range loaded {
		task, saved, unsaved := next.task, time.Now(), false
		task.Stepped = func(passes int) {
			s.meter.Add(passes)
			if unsaved = time.Since(saved) < saveInterval; !unsaved {
				snapshots <- snapshot{next.Place, task.Block.Clone(), false}
				saved = time.Now()
			}
		}
		err := worker.Fill(ctx, task)
		if unsaved {
			snapshots <- snapshot{next.Place, task.Block, err == nil}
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
			if onDisk, _, err := runfolder.Find(s.dir, next.Place, runfolder.ReadBlock); err == nil && onDisk.Finished() {
				continue
			}
		}
		if err := next.block.Write(next.Series.Path(s.dir, next.Block)); err != nil {
			return fmt.Errorf("%w; what was saved before is whole, and the same command resumes from it", err)
		}
	}
	return nil
}
