package slurm

import (
	"cmp"
	"slices"
)

// State is how a shard, a run or a whole folder stands.
type State string

// The states.
const (
	Failed   State = "failed"  // a job ended and left work, or a block is damaged or stale
	Running  State = "running" // also certifying
	Queued   State = "queued"
	Stopped  State = "stopped" // work is left, and nothing is known to be doing it
	Sampled  State = "sampled" // only certify is left, and is not queued
	Finished State = "finished"
)

// urgency orders the states. A whole takes the most urgent state of its parts.
var urgency = []State{Failed, Running, Queued, Stopped, Sampled, Finished}

func mostUrgent(a, b State) State {
	return urgency[min(slices.Index(urgency, a), slices.Index(urgency, b))]
}

// Progress counts draws: passes of all the models over one image.
type Progress struct {
	State State `json:"state"`
	Done  int64 `json:"draws_done"`
	Total int64 `json:"draws_total"`
	// Rate is that of the running shards together. It and SecondsLeft are null
	// while none runs, or before the first save.
	Rate        *float64 `json:"draws_per_second"`
	SecondsLeft *float64 `json:"seconds_left"`

	slowest float64 // the most seconds that a running shard has left
}

// add takes in a part. The time left is that of all the work at the present rate,
// and no less than that of the slowest shard.
func (p *Progress) add(part Progress) {
	p.State, p.Done, p.Total = mostUrgent(p.State, part.State), p.Done+part.Done, p.Total+part.Total
	if part.Rate != nil {
		p.Rate, p.slowest = new(*part.Rate+*cmp.Or(p.Rate, new(0.0))), max(p.slowest, part.slowest)
	}
	if p.Rate != nil {
		p.SecondsLeft = new(max(p.slowest, float64(p.Total-p.Done) / *p.Rate))
	}
}

// Job is the last SLURM job that had a piece of work, and what went wrong with it.
type Job struct {
	ID     string `json:"job,omitempty"`
	Log    string `json:"log,omitempty"`
	Reason string `json:"reason,omitempty"` // why it waits, or why it failed
}

// ShardStatus is the state of one shard.
type ShardStatus struct {
	Shard int `json:"shard"`
	Progress
	Job
}

// RunStatus is the state of one run.
type RunStatus struct {
	Name string `json:"name"` // "." for a single run
	Progress
	Shards []ShardStatus `json:"shards"`

	division int // the N of I/N
	costly   bool
}

// CertifyStatus is the state of the certify job.
type CertifyStatus struct {
	State State `json:"state"`
	Job
}

// Status is the state of a run folder or a sweep.
type Status struct {
	Format int `json:"format"`
	Progress
	Runs    []RunStatus    `json:"runs"`
	Certify *CertifyStatus `json:"certify"`          // null if none was submitted, or all is finished
	Doubts  []string       `json:"doubts,omitempty"` // why results that are there do not count
	Mend    string         `json:"mend,omitempty"`

	dir       string
	history   *history
	queueSeen bool
}
