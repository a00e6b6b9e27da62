package slurm

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/shell"
)

// silence is how long a shard may go without saving and still count as running,
// where there is no queue to ask. A running one saves several times in it.
const silence = time.Minute

// ReadStatus reads the blocks' headers and, if jobs were submitted, SLURM's queue.
func ReadStatus(ctx context.Context, dir string) (*Status, error) {
	dirs, err := folder.Runs(dir)
	if err != nil {
		return nil, err
	}
	s := &Status{Format: folder.Format, Progress: Progress{State: Finished}, dir: dir}
	if s.history, err = readHistory(dir); err != nil {
		return nil, err
	}
	if err = s.history.askQueue(ctx); err != nil {
		logrus.Warnf("judging by the files alone: %v", err)
	}
	s.queueSeen = err == nil
	for _, runDir := range dirs {
		run, err := s.readRun(runDir)
		if name := runName(dir, runDir); errors.Is(err, fs.ErrNotExist) && name != "." {
			run = RunStatus{Name: name, Progress: Progress{State: Stopped}, Shards: []ShardStatus{}}
		} else if err != nil {
			return nil, err
		}
		s.Runs = append(s.Runs, run)
	}
	largest := slices.MaxFunc(s.Runs, func(a, b RunStatus) int { return cmp.Compare(a.Total, b.Total) })
	for _, run := range s.Runs {
		// A member of a sweep that has no manifest yet is taken to be as large as the others.
		run.Total = cmp.Or(run.Total, largest.Total)
		s.add(run.Progress)
	}
	if s.State == Finished {
		if err := folder.CheckSweep(dir, dirs); err != nil {
			// Only the user knows the command to repeat.
			s.State, s.Doubts = Sampled, []string{err.Error()}
			return s, nil
		}
	}
	s.readCertify()
	s.Mend = s.mend()
	return s, nil
}

func (s *Status) readRun(dir string) (RunStatus, error) {
	run := RunStatus{Name: runName(s.dir, dir), Progress: Progress{State: Finished}}
	manifest, err := folder.ReadManifest(dir)
	if err != nil {
		return run, err
	}
	needed, err := needs.New(manifest)
	if err != nil {
		return run, err
	}
	statuses, err := needed.Statuses(dir)
	if err != nil {
		return run, err
	}
	run.division = 1
	for _, status := range statuses {
		run.division, run.costly = max(run.division, status.Shards), run.costly || status.Costly
	}
	run.division = cmp.Or(s.history.latest().Shards, run.division)
	pace := measurePace(statuses) * float64(max(1, gpusPerTask(s.history.latest().Settings)))
	for number, own := range byShard(statuses, run.division) {
		shard := s.readShard(own, s.history.lastTask(run.Name, number, run.division))
		if shard.Shard = number; shard.State == Running && pace > 0 {
			shard.slowest = float64(shard.Total-shard.Done) / pace
			shard.Rate, shard.SecondsLeft = &pace, new(shard.slowest)
		}
		run.Shards = append(run.Shards, shard)
		run.add(shard.Progress)
	}
	if run.State != Finished {
		return run, nil
	}
	if err := checkOutputs(dir, statuses); err != nil {
		if run.State = Sampled; !modified(filepath.Join(dir, folder.ResultsFile)).IsZero() {
			s.Doubts = append(s.Doubts, err.Error())
		}
	}
	return run, nil
}

// measurePace is one device's draws a second, or 0 if that is unknown.
func measurePace(statuses needs.Statuses) float64 {
	var done, seconds float64
	for _, status := range statuses {
		if len(status.Stale) == 0 {
			done, seconds = done+float64(status.Total-status.Left), seconds+status.Seconds
		}
	}
	if seconds <= 0 {
		return 0
	}
	return done / seconds
}

func (s *Status) readShard(statuses needs.Statuses, last *attempt) ShardStatus {
	left, total := statuses.Work()
	shard := ShardStatus{Progress: Progress{State: Stopped, Done: total - left, Total: total}}
	if last != nil {
		shard.State, shard.Job = s.judge(last)
	}
	if finished(statuses) {
		shard.State, shard.Reason = Finished, ""
		return shard
	}
	if last != nil && last.queued {
		return shard
	}
	var saved time.Time
	for _, status := range statuses {
		if at := modified(status.Path); at.After(saved) {
			saved = at
		}
	}
	// A save after its job's last word is the work of a process that SLURM does not know.
	if time.Since(saved) < silence && (shard.State != Failed || saved.After(modified(shard.Log))) {
		shard.State, shard.Reason = Running, ""
	}
	for _, status := range statuses {
		if status.Damage != nil {
			shard.State, shard.Reason = Failed, status.Path+" is "+status.Damage.Error()
		} else if status.Costly && shard.State == Stopped {
			shard.State, shard.Reason = Failed, status.Path+" was made with other settings"
		}
	}
	return shard
}

// judge gives the state of a job whose work is not finished.
func (s *Status) judge(last *attempt) (State, Job) {
	job := Job{ID: last.id}
	if _, err := os.Stat(last.log); err == nil {
		job.Log = last.log
	}
	switch {
	case last.queued && last.job.pending():
		if last.job.reason != "None" {
			job.Reason = last.job.reason
		}
		return Queued, job
	case last.queued:
		return Running, job
	}
	outcome := readOutcome(last.log)
	if outcome.succeeded || !outcome.ended && !s.queueSeen {
		return Stopped, job
	}
	job.Reason = outcome.reason
	return Failed, job
}

func (s *Status) readCertify() {
	last := s.history.lastCertify()
	if last == nil || s.State == Finished {
		return
	}
	s.Certify = &CertifyStatus{}
	s.Certify.State, s.Certify.Job = s.judge(last)
	if s.State == Sampled && s.Certify.State != Stopped {
		s.State = s.Certify.State
	}
}

// mend is the command that does the work that nothing is doing, if there is any.
func (s *Status) mend() string {
	submitted, idle := len(s.history.submissions) > 0, s.State == Failed || s.State == Sampled
	command := []string{"colep", "run", s.dir}
	for _, run := range s.Runs {
		if len(run.Shards) == 0 {
			return "colep run EXPERIMENT --out " + shell.Join(s.dir)
		}
		idle = idle || slices.ContainsFunc(run.Shards, func(shard ShardStatus) bool { return shard.State == Stopped })
	}
	switch {
	case !idle:
		return ""
	case s.State == Sampled:
		command[1] = "certify"
	case submitted:
		command[1] = "submit"
	}
	if slices.ContainsFunc(s.Runs, func(run RunStatus) bool { return run.costly }) {
		command = append(command, "--resample")
	}
	return shell.Join(command...)
}
