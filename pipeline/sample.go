package pipeline

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"colep/internal/atomicfile"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
	"colep/internal/tune"
)

// glanceImages is how many images the models are tried on before sampling.
const glanceImages = 64

// sampleEach samples the runs in turn, once all of them have passed their checks. It
// hands each manifest to finish, which must store it: sampling does so only if it must.
func sampleEach(ctx context.Context, runs []listedRun, options Options, finish func(dir string, sampled *folder.Manifest) error) error {
	if err := folder.CheckKind(runs[0].out, sweepOf(runs)); err != nil {
		return err
	}
	for i, r := range runs {
		var err error
		if runs[i].experiment, err = r.withSigma(ctx, options); err != nil {
			return err
		}
	}
	var surveys worker.Surveys
	defer surveys.Close()
	for i, r := range runs[1:] {
		logrus.Infof("checking run %d of %d: %s", i+2, len(runs), r.member)
		s := &sampling{listedRun: r, options: options, surveys: &surveys}
		err := s.check(ctx, false)
		if s.close(); err != nil {
			return err
		}
	}
	for i, r := range runs {
		if len(runs) > 1 {
			logrus.Infof("run %d of %d: %s", i+1, len(runs), r.member)
		}
		s := &sampling{listedRun: r, options: options, surveys: &surveys}
		err := s.check(ctx, true)
		if err == nil {
			err = s.sample(ctx, runs)
		}
		if s.close(); err != nil {
			return err
		}
		if err := finish(r.dir(), s.run.Manifest); err != nil {
			return err
		}
	}
	return nil
}

// withSigma settles smoothing.sigma: auto. A folder keeps the σ that it has, unless it is sampled anew.
func (r listedRun) withSigma(ctx context.Context, options Options) (*experiment.Experiment, error) {
	if !r.experiment.Smoothing.AutoSigma {
		return r.experiment, nil
	}
	stored, err := folder.ReadManifest(r.dir())
	if err != nil || options.Resample || stored.Experiment.Smoothing.Sigma == 0 {
		return tune.ChooseSigma(ctx, r.experiment, options.choice(), nil)
	}
	kept := r.experiment.WithSigma(stored.Experiment.Smoothing.Sigma)
	kept.TunedOn, err = dataset.JoinFingerprints(kept.TunedOn, stored.Experiment.TunedOn)
	logrus.Infof("σ stays %g, as %s has it; sampling anew chooses it again", kept.Smoothing.Sigma, r.dir())
	return kept, err
}

// sampling is the costly stage of one run.
type sampling struct {
	listedRun
	options Options
	surveys *worker.Surveys

	stored  *folder.Manifest // nil in a new folder
	work    *worker.Inputs
	run     *needs.Run
	workers []*worker.Worker
	own     needs.Statuses // this shard's blocks
	ahead   *headStart     // or nil
}

// check opens and tries all that the run needs, and changes nothing. A run that
// is the next to be sampled may begin meanwhile.
func (s *sampling) check(ctx context.Context, next bool) error {
	if err := s.open(); err != nil {
		return err
	}
	if next && s.work.LeavesDevicesIdle() {
		s.ahead = newHeadStart(s.dir(), s.work)
	}
	if err := s.survey(ctx); err != nil {
		return err
	}
	return s.tryModels()
}

func (s *sampling) open() (err error) {
	// A manifest that cannot be read settles nothing, and is replaced or refused.
	s.stored, _ = folder.ReadManifest(s.dir())
	if err := folder.Guard(s.dir()); err != nil {
		return err
	}
	if s.work, err = worker.Continue(s.experiment, s.options.choice(), s.stored); err == nil {
		s.work.Surveys = s.surveys
	}
	return err
}

// survey identifies the images, and finds what work is left.
func (s *sampling) survey(ctx context.Context) (err error) {
	if s.run, err = s.identify(ctx); err != nil {
		return err
	}
	s.run.Replaces(s.stored)
	if err := s.run.GuardDraws(s.dir()); err != nil {
		return err
	}
	statuses, err := s.run.Statuses(s.dir())
	if err != nil {
		return err
	}
	s.own = statuses.Where(func(f needs.Status) bool { return s.owns(f.Block) })
	return statuses.RefuseStale(s.dir(), s.options.Resample)
}

func (s *sampling) owns(at needs.Block) bool {
	return at.Number%max(1, s.options.Shards) == s.options.Shard
}

// loadModels loads them on each device that lacks them.
func (s *sampling) loadModels(run *needs.Run) error {
	for _, sampler := range s.workers {
		sampler.Follow(run)
	}
	for _, dev := range s.work.Devices[len(s.workers):] {
		sampler, err := s.work.Worker(dev, run)
		if err != nil {
			return err
		}
		s.workers = append(s.workers, sampler)
	}
	return nil
}

// tryModels loads the models, and runs them on a few images if there is work for them.
func (s *sampling) tryModels() error {
	err := s.loadModels(s.run)
	if left, _ := s.own.Work(); err == nil && left > 0 {
		_, err = s.work.Accuracies(s.workers[0], s.run, glanceImages)
	}
	return err
}

func (s *sampling) close() {
	s.ahead.close()
	for _, sampler := range s.workers {
		_ = sampler.Close()
	}
	if s.work != nil {
		s.work.Close()
	}
}

func (s *sampling) sample(ctx context.Context, runs []listedRun) error {
	dir := s.dir()
	if s.options.Pin != "" {
		if err := s.run.MatchFirstShard(s.options.Pin); err != nil {
			return err
		}
	}
	if err := folder.RecordSweep(s.out, sweepOf(runs)); err != nil {
		return err
	}
	if s.fromFile {
		s.run.WarnOfChanges(dir, s.options.Set)
	}
	// A stored run stays as it is until there is a block to save, so that an early failure costs it nothing.
	store := sync.OnceValue(func() error { return s.run.Write(dir) })
	if s.stored == nil {
		if err := store(); err != nil {
			return err
		}
	}
	left, total := s.own.Work()
	if left < total {
		logrus.Infof("%s already holds %d%% of this work", dir, 100*(total-left)/total)
	}
	for _, set := range s.run.ImageSets {
		atomicfile.RemoveAbandoned(filepath.Dir(set.Path(dir, 0)))
	}
	blocks := &folderStore{dir: dir, resample: s.options.Resample, beforeSaving: store}
	held := s.own.Where(s.ahead.holds)
	rest := s.own.Where(func(f needs.Status) bool { return !s.ahead.holds(f) })
	if done, _ := held.Work(); done > 0 {
		logrus.Infof("%d%% of this work was done while the images were read", 100*done/total)
		left -= done
	}
	meter := progress.Start("sampling", "draws", left)
	defer meter.Stop()
	group, flowing := errgroup.WithContext(ctx)
	group.Go(func() error { return s.ahead.handOver(held.Places(), blocks) })
	group.Go(func() error { return s.stream(s.run, blocks, meter.Add).flow(flowing, rest.Places(), s.workers) })
	if err := group.Wait(); err != nil || ctx.Err() == nil {
		return err
	}
	return fmt.Errorf("stopped (%w); the work is saved in %s, and the same command resumes it", context.Cause(ctx), dir)
}

func (s *sampling) stream(run *needs.Run, blocks store, stepped func(passes int)) *stream {
	return &stream{work: s.work, run: run, store: blocks, shards: max(1, s.options.Shards), stepped: stepped}
}
