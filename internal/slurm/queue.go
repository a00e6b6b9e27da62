package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"
)

// job is a line of squeue: a job, or a task of an array, that has not ended.
type job struct{ state, reason, workingDir string }

func (j job) pending() bool { return j.state != "RUNNING" && j.state != "COMPLETING" }

var (
	// A login script may set defaults for SLURM's commands. These would hide jobs,
	// or stand for the flags that colep needs for itself.
	disturbingVariables = regexp.MustCompile(`^(SQUEUE_|SCANCEL_|SBATCH_(WAIT|ERROR|OUTPUT|OPEN_MODE|SIGNAL|ARRAY_INX|NO_REQUEUE)=)`)
	// These would give GPUs to a job that needs none.
	resourceVariables = regexp.MustCompile(`^SBATCH_\w*(GRES|TRES|GPU)\w*=`)
)

func warnOfIgnoredResources() {
	for _, variable := range os.Environ() {
		if resourceVariables.MatchString(variable) {
			logrus.Warnf("ignoring %s: ask for such resources in slurm.gpus or slurm.flags", variable)
		}
	}
}

// call runs one of SLURM's commands in dir, and returns its standard output.
func call(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		return disturbingVariables.MatchString(variable) || resourceVariables.MatchString(variable)
	})
	output, err := cmd.Output()
	said := strings.TrimSpace(complaints.String())
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("this machine has no SLURM: %w", err)
	case err != nil:
		return "", fmt.Errorf("%s failed (%w): %s", name, err, said)
	case said != "":
		logrus.Warn(said)
	}
	return string(output), nil
}

func (s *submission) onCluster(args ...string) []string {
	if s.Cluster == "" {
		return args
	}
	return append(args, "--clusters="+s.Cluster)
}

// askQueue finds each submission's jobs. It lists the user's jobs, as squeue
// fails on the id of one that it has forgotten.
func (h *history) askQueue(ctx context.Context) error {
	answers := map[string]map[string]job{}
	for _, s := range h.submissions {
		args := s.onCluster("--noheader", "--all", "--array", "--user="+strconv.Itoa(s.User), "--format=%i|%T|%r|%Z")
		question := strings.Join(args, " ")
		if answers[question] == nil {
			output, err := call(ctx, "", "squeue", args...)
			if err != nil {
				return err
			}
			answers[question] = parseQueue(output)
		}
		s.jobs = map[string]job{}
		for id, job := range answers[question] {
			// Ids are reused, and a copy of a run folder has the ids of the original.
			if (id == s.Certify || strings.HasPrefix(id, s.Array+"_")) && sameFolder(job.workingDir, s.dir) {
				s.jobs[id] = job
			}
		}
	}
	return nil
}

func parseQueue(output string) map[string]job {
	jobs := map[string]job{}
	for line := range strings.Lines(output) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "|", 4); len(fields) == 4 {
			jobs[fields[0]] = job{fields[1], fields[2], fields[3]}
		}
	}
	return jobs
}

func sameFolder(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

var jobIDPattern = regexp.MustCompile(`(?m)^(\d+)(?:;(\S+))?$`)

// enqueue saves a script in the submission's folder and submits it from there.
// The flags are given again because variables such as SBATCH_PARTITION overrule
// a script's own.
func (s *submission) enqueue(ctx context.Context, batch script) (id string, err error) {
	if err := os.WriteFile(filepath.Join(s.dir, batch.name), []byte(batch.text), 0o666); err != nil {
		return "", err
	}
	// An interrupt must not lose the id of a job that SLURM has accepted.
	output, err := call(context.WithoutCancel(ctx), s.dir, "sbatch", slices.Concat(batch.flags, []string{"--parsable", batch.name})...)
	if err != nil {
		return "", err
	}
	parts := jobIDPattern.FindStringSubmatch(output)
	if parts == nil {
		return "", fmt.Errorf("sbatch gave no job id, but said %q", output)
	}
	s.Cluster = parts[2]
	return parts[1], nil
}

// cancelCertify withdraws a certify job that a later one replaces.
func (s *submission) cancelCertify(ctx context.Context) {
	if job, queued := s.jobs[s.Certify]; queued && job.pending() {
		if _, err := call(ctx, "", "scancel", s.onCluster(s.Certify)...); err != nil {
			logrus.Warnf("the earlier certify job %s stays in the queue, and may fail harmlessly: %v", s.Certify, err)
		}
	}
}
