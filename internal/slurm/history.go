package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"colep/internal/atomicfile"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
)

const (
	// historyFolder holds a numbered folder for each submission, with its scripts and logs.
	historyFolder = "slurm"
	recordFile    = "submission.json"
	pinFile       = "pin.json"
)

// submission is the record of one call of Submit.
type submission struct {
	Format   int              `json:"format"`
	Runs     []string         `json:"runs"` // relative to the folder; "." for a single run
	Shards   int              `json:"shards"`
	Tasks    []int            `json:"tasks"` // shard I of run R is task R × Shards + I
	Settings experiment.Slurm `json:"settings"`
	User     int              `json:"user"`
	Cluster  string           `json:"cluster,omitempty"`
	Array    string           `json:"array_job,omitempty"`
	Certify  string           `json:"certify_job,omitempty"`

	dir  string
	jobs map[string]job // those in the queue, by id
}

func (s *submission) write() error { return atomicfile.WriteJSON(filepath.Join(s.dir, recordFile), s) }

func (s *submission) taskID(task int) string { return fmt.Sprint(s.Array, "_", task) }

// history is a folder's submissions, the newest first.
type history struct {
	submissions []*submission
	next        string // the folder for a new one
}

func readHistory(dir string) (*history, error) {
	root := filepath.Join(dir, historyFolder)
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	h, highest := &history{}, 0
	for _, entry := range slices.Backward(entries) {
		number, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		highest = max(highest, number)
		s := &submission{dir: filepath.Join(root, entry.Name())}
		switch err := folder.ReadVersioned(filepath.Join(s.dir, recordFile), s); {
		case errors.Is(err, fs.ErrNotExist): // stopped before sbatch answered
		case err != nil:
			return nil, err
		case s.Shards < 1 || s.Shards > mostShards:
			return nil, fmt.Errorf("%s is damaged: it has %d shards", filepath.Join(s.dir, recordFile), s.Shards)
		default:
			h.submissions = append(h.submissions, s)
		}
	}
	h.next = filepath.Join(root, fmt.Sprintf("%04d", highest+1))
	return h, nil
}

// latest is blank if there has been no submission.
func (h *history) latest() *submission {
	if len(h.submissions) == 0 {
		return &submission{}
	}
	return h.submissions[0]
}

// attempt is the last job that was given some work.
type attempt struct {
	id, log string
	job     job
	queued  bool // pending or running
}

func (s *submission) attempt(id, log string) *attempt {
	job, queued := s.jobs[id]
	return &attempt{id, filepath.Join(s.dir, log), job, queued}
}

// lastTask is nil if that shard was never submitted.
func (h *history) lastTask(run string, shard, shards int) *attempt {
	for _, s := range h.submissions {
		index := slices.Index(s.Runs, run)
		if task := index*shards + shard; index >= 0 && s.Shards == shards && slices.Contains(s.Tasks, task) {
			return s.attempt(s.taskID(task), taskLog(strconv.Itoa(task)))
		}
	}
	return nil
}

// lastCertify is nil if the latest submission has no certify job.
func (h *history) lastCertify() *attempt {
	if s := h.latest(); s.Certify != "" {
		return s.attempt(s.Certify, certifyLog)
	}
	return nil
}

// queuedArrays are the arrays that still have tasks in the queue.
func (h *history) queuedArrays() []string {
	var ids []string
	for _, s := range h.submissions {
		if slices.ContainsFunc(s.Tasks, func(task int) bool { return s.attempt(s.taskID(task), "").queued }) {
			ids = append(ids, s.Array)
		}
	}
	return ids
}

// queuedJobs are those arrays, and the certify jobs in the queue.
func (h *history) queuedJobs() []string {
	ids := h.queuedArrays()
	for _, s := range h.submissions {
		if s.attempt(s.Certify, "").queued {
			ids = append(ids, s.Certify)
		}
	}
	return ids
}
