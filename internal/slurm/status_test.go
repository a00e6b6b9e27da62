package slurm

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"colep/internal/run/folder"
	"colep/pipeline"
)

func (c *cluster) status(parts ...string) *Status {
	c.Helper()
	status, err := ReadStatus(c.Context(), c.options.Out)
	c.must(err)
	var text strings.Builder
	c.must(status.WriteText(&text))
	c.contains(strings.Join(strings.Fields(text.String()), " "), parts...)
	return status
}

func (c *cluster) log(name string, lines ...string) {
	c.must(os.WriteFile(c.path("slurm/0001/"+name), []byte(strings.Join(lines, "\n")+"\n"), 0o666))
}

func TestStatusFollowsASubmission(t *testing.T) {
	c := newCluster(t)
	c.submit(nil)
	c.queue("1_0 PENDING", "1_1 PENDING", "1_2 PENDING", "1_3 PENDING", "2 PENDING")
	if status := c.status("queued 0% - - 0-3 queued (Priority)", "Certify (job 2): queued"); status.Mend != "" {
		t.Errorf("nothing is wrong, but it says to run %s", status.Mend)
	}

	// Shard 1 is one block of 32 images × 201 passes: at 2 s, 3216 a second.
	c.sample(1)
	path := c.path("statistics/clean/block-000001.npz")
	block, err := folder.ReadBlock(path)
	c.must(err)
	block.Seconds = 2
	c.must(block.Write(path))
	c.queue("1_0 RUNNING", "1_3 RUNNING", "2 PENDING")
	c.log("task-2.log", startedMark+"a", "colep: an earlier start's fault", startedMark+"b", "colep: the disk is full", "  more", endedMark+"1")
	status := c.status("failed 22% 6432 3.4 s 0,3 running; 1 finished; 2 failed",
		"Shard 2/4", "(job 1_2): failed: the disk is full log: "+c.path("slurm/0001/task-2.log"), "run: colep submit "+c.options.Out)
	if want := 44 * 201 / 3216.0; !(math.Abs(*status.Runs[0].Shards[0].SecondsLeft-want) < 1e-9) {
		t.Errorf("shard 0 has %g s left, not %g", *status.Runs[0].Shards[0].SecondsLeft, want)
	}
	encoded, err := json.Marshal(status)
	c.must(err)
	c.contains(string(encoded), `{"format":1,"state":"failed","draws_done":6432,"draws_total":28140,"draws_per_second":6432,`, `"job":"1_2"`)

	c.log("task-0.log", startedMark+"a", "sampling: 3%")
	c.queue()
	c.status("its node failed", "cancelled before it started")
	// With no queue to ask, only a log's last word shows a failure.
	c.command("squeue", "exit 1")
	c.status("0,3 stopped; 1 finished; 2 failed")
	c.command("squeue", "")

	c.sample(0, 2, 3)
	c.log(certifyLog, startedMark+"a", "colep: no results", endedMark+"2")
	c.status("sampled 100%", "Certify (job 2): failed: no results", "run: colep submit")
	c.certify()
	if status := c.status("finished 100%"); status.Mend != "" || status.Certify != nil {
		t.Errorf("a finished run still reports %q, %v", status.Mend, status.Certify)
	}
}

func TestStatusWithoutSLURM(t *testing.T) {
	c := newCluster(t)
	if _, err := ReadStatus(t.Context(), c.options.Out); err == nil {
		t.Error("a missing folder has a status")
	}
	t.Setenv("PATH", "")
	options := pipeline.Options{Experiment: c.options.Experiment, Out: c.options.Out, Shards: 2}
	c.must(pipeline.Sample(t.Context(), options))
	c.status("stopped 54% - - 0 finished; 1 stopped", "run: colep run "+c.options.Out)

	options.Shard = 1
	c.must(pipeline.Sample(t.Context(), options))
	c.status("sampled 100%", "run: colep certify")
	c.certify()
	c.status("finished")

	c.must(os.Remove(c.path("statistics/clean/block-000003.npz")))
	c.status("0 finished; 1 running")
	long := time.Now().Add(-2 * silence)
	c.must(os.Chtimes(c.path("statistics/clean/block-000001.npz"), long, long))
	c.status("0 finished; 1 stopped")
	c.must(os.Truncate(c.path("statistics/clean/block-000002.npz"), 50))
	c.status("Shard 0/2", "block-000002.npz is damaged")
}

func TestStatusOfASweepThatWasCutShort(t *testing.T) {
	c := newCluster(t)
	c.must(pipeline.Run(t.Context(), pipeline.Options{Experiment: c.options.Experiment, Out: c.options.Out, Set: []string{"sweep.seeds=[1, 2]"}}))
	c.must(os.RemoveAll(filepath.Join(c.options.Out, "seed-2")))
	c.status("seed-1 finished 100%", "seed-2 stopped 0%", "all stopped 50%", "colep run EXPERIMENT --out")
}
