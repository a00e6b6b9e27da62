package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"colep/internal/fixture"
	"colep/pipeline"
)

func TestMain(m *testing.M) {
	logrus.SetLevel(logrus.ErrorLevel)
	os.Exit(m.Run())
}

// cluster stands in for SLURM's commands, and runs nothing. scripts/test-slurm uses the real ones.
type cluster struct {
	*testing.T
	bin     string
	options Options
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, bin: t.TempDir()}
	c.options = Options{Experiment: fixture.Experiment(t), Out: filepath.Join(t.TempDir(), "run"), Shards: 4, Program: filepath.Join(c.bin, "colep")}
	t.Setenv("PATH", c.bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("FAKE", c.bin)
	// Jobs are numbered by the line of their call.
	c.command("sbatch", `echo "$*" >>"$FAKE/submitted"; grep -c '' "$FAKE/submitted"`)
	c.command("squeue", `cat "$FAKE/queue"`)
	c.command("scancel", `echo "$*" >>"$FAKE/cancelled"`)
	c.queue()
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) command(name, body string) {
	c.must(os.WriteFile(filepath.Join(c.bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o777))
}

// queue takes lines such as "1_0 RUNNING", for jobs of the first submission.
func (c *cluster) queue(jobs ...string) {
	var text strings.Builder
	for _, job := range jobs {
		fmt.Fprintf(&text, "%s|Priority|%s\n", strings.Replace(job, " ", "|", 1), c.path("slurm/0001"))
	}
	c.must(os.WriteFile(filepath.Join(c.bin, "queue"), []byte(text.String()), 0o666))
}

func (c *cluster) path(name string) string { return filepath.Join(c.options.Out, name) }

// calls are the argument lists that sbatch ("submitted") or scancel ("cancelled") has had.
func (c *cluster) calls(name string) []string {
	text, _ := os.ReadFile(filepath.Join(c.bin, name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (c *cluster) try(change func(*Options)) (string, error) {
	options := c.options
	if change != nil {
		change(&options)
	}
	var output strings.Builder
	err := Submit(c.Context(), options, &output)
	return output.String(), err
}

func (c *cluster) submit(change func(*Options)) string {
	c.Helper()
	output, err := c.try(change)
	c.must(err)
	return output
}

func (c *cluster) refused(cause string, change func(*Options)) {
	c.Helper()
	before := len(c.calls("submitted"))
	if _, err := c.try(change); err == nil || !strings.Contains(err.Error(), cause) {
		c.Errorf("want an error about %q, got %v", cause, err)
	}
	if len(c.calls("submitted")) != before {
		c.Errorf("a job was submitted in spite of %q", cause)
	}
}

// sample does what those tasks would.
func (c *cluster) sample(shards ...int) {
	c.Helper()
	for _, shard := range shards {
		c.must(pipeline.Sample(c.Context(), pipeline.Options{Experiment: c.options.Out, Shard: shard, Shards: 4, Device: "cpu", Pin: c.path(pinFile)}))
	}
}

func (c *cluster) certify() {
	c.Helper()
	c.must(pipeline.Certify(c.Context(), pipeline.Options{Out: c.options.Out}))
}

func (c *cluster) contains(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func set(overrides ...string) func(*Options) { return func(o *Options) { o.Set = overrides } }
