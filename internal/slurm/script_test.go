package slurm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// runTask runs the written script as SLURM would, with a shell script for colep.
func (c *cluster) runTask(colep string, variables ...string) (log string, code int) {
	c.command("colep", colep)
	task := exec.Command("bash", c.path("slurm/0001/sample.sbatch"))
	task.Dir = c.bin
	task.Env = slices.Concat(os.Environ(), []string{"SLURM_JOB_ID=9", "SLURM_ARRAY_JOB_ID=1", "SLURM_ARRAY_TASK_ID=2"}, variables)
	output, _ := task.CombinedOutput()
	return string(output), task.ProcessState.ExitCode()
}

func TestPathsStayText(t *testing.T) {
	c := newCluster(t)
	c.options.Out = filepath.Join(c.options.Out, "it's \"a\" $(echo b) `echo c` *;é")
	c.options.Slurm.Setup = []string{"export GREETING='from set-up'"}
	c.submit(nil)
	log, _ := c.runTask(`printf '[%s]' "$GREETING" "$@"`, "SLURM_CPUS_ON_NODE=3")
	c.contains(log, "[from set-up][sample]["+c.options.Out+"][--shard][2/4][--device][cpu][--threads][3][--pin]["+c.path(pinFile)+"]", endedMark+"0")
}

func TestAFailedSetupLineEndsTheTask(t *testing.T) {
	c := newCluster(t)
	c.options.Slurm.Setup = []string{"false", "true"}
	c.submit(nil)
	if log, code := c.runTask("exit 0"); code == 0 {
		t.Errorf("the task went on:\n%s", log)
	}
}

func TestWhenATaskRequeuesItself(t *testing.T) {
	// This colep has the batch script signalled, and stops when the signal is passed on.
	const signalled = `trap 'exit "$STATUS"' USR1 TERM; kill -s "$SIGNAL" $PPID; for i in $(seq 2000); do sleep 0.01; done; exit 99`
	for name, test := range map[string]struct {
		signal, job, restarts, status string
		requeued                      bool
	}{
		"time limit":              {"USR1", "RUNNING PreemptTime=None", "0", "1", true},
		"finished just in time":   {"USR1", "RUNNING PreemptTime=None", "0", "0", false},
		"too many restarts":       {"USR1", "RUNNING PreemptTime=None", "100", "1", false},
		"scancel":                 {"TERM", "COMPLETING PreemptTime=None", "0", "1", false},
		"preempted and cancelled": {"TERM", "COMPLETING PreemptTime=2026-01-01T00:00:00", "0", "1", true},
		"preempted and requeued":  {"TERM", "PENDING PreemptTime=2026-01-01T00:00:00", "0", "1", false},
		"an error":                {"0", "RUNNING PreemptTime=None", "0", "2", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.submit(nil)
			// Any id but the task's may be the array's, which shows the other tasks too.
			c.command("scontrol", `if [ "$1" = show ]; then [ "$3" = 1_2 ] || echo "JobState=RUNNING PreemptTime=2026"; echo "JobState=$JOB"; else echo "$*" >>"$FAKE/requeued"; fi`)
			colep := signalled
			if test.signal == "0" {
				colep = `exit "$STATUS"`
			}
			log, _ := c.runTask(colep, "SIGNAL="+test.signal, "JOB="+test.job, "SLURM_RESTART_COUNT="+test.restarts, "STATUS="+test.status)
			c.contains(log, endedMark+test.status+"\n")
			if requeued := slices.Equal(c.calls("requeued"), []string{"requeue 1_2"}); requeued != test.requeued {
				t.Errorf("scontrol had %q:\n%s", c.calls("requeued"), log)
			}
		})
	}
}
