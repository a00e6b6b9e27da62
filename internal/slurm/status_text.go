package slurm

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"colep/internal/progress"
)

// mostFailures is how many failed shards are described. They often share one cause.
const mostFailures = 8

// WriteText writes a row for each run, then what has failed and how to mend it.
func (s *Status) WriteText(w io.Writer) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "run\tstate\tdone\tdraws/s\ttime left\tshards")
	for _, run := range s.Runs {
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.label(run), run.cells(), run.describeShards())
	}
	if len(s.Runs) > 1 {
		fmt.Fprintf(table, "all\t%s\t\n", s.cells())
	}
	_ = table.Flush() // a Builder takes all
	failures := 0
	for _, run := range s.Runs {
		for _, shard := range run.Shards {
			if shard.State != Failed {
				continue
			}
			if failures++; failures <= mostFailures {
				shard.describe(&text, fmt.Sprintf("Shard %d/%d of %s", shard.Shard, run.division, s.label(run)), Failed)
			}
		}
	}
	if failures > mostFailures {
		fmt.Fprintf(&text, "\n%d more shards failed; --json lists them all.\n", failures-mostFailures)
	}
	if certify := s.Certify; certify != nil && certify.State != Stopped {
		certify.describe(&text, "Certify", certify.State)
	}
	for _, doubt := range s.Doubts {
		fmt.Fprintf(&text, "\n%s\n", doubt)
	}
	if s.Mend != "" {
		fmt.Fprintf(&text, "\nTo carry on, run: %s\n", s.Mend)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (s *Status) label(run RunStatus) string {
	if run.Name == "." {
		return filepath.Clean(s.dir)
	}
	return run.Name
}

func (p Progress) cells() string {
	rate, left := "-", "-"
	if p.Rate != nil {
		rate, left = fmt.Sprintf("%.0f", *p.Rate), progress.Duration(*p.SecondsLeft)
	}
	return fmt.Sprintf("%s\t%d%%\t%s\t%s", p.State, 100*p.Done/max(1, p.Total), rate, left)
}

// describeShards groups the shards, as in "0-2 running; 3 queued (Priority)".
func (r RunStatus) describeShards() string {
	var labels []string
	groups := map[string][]int{}
	for _, shard := range r.Shards {
		label := string(shard.State)
		if shard.State == Queued && shard.Reason != "" {
			label += " (" + shard.Reason + ")"
		}
		if groups[label] == nil {
			labels = append(labels, label)
		}
		groups[label] = append(groups[label], shard.Shard)
	}
	for i, label := range labels {
		labels[i] = ranges(groups[label]) + " " + label
	}
	return strings.Join(labels, "; ")
}

func (j Job) describe(text *strings.Builder, subject string, state State) {
	if j.ID != "" {
		subject += " (job " + j.ID + ")"
	}
	fmt.Fprintf(text, "\n%s: %s", subject, state)
	if j.Reason != "" {
		text.WriteString(": " + j.Reason)
	}
	if j.Log != "" {
		text.WriteString("\n  log: " + j.Log)
	}
	text.WriteString("\n")
}
