// Package slurm runs experiments as SLURM job arrays, and reports on them.
//
// The run folder is the only record of what is done. SLURM is asked just what is
// still in its queue, so nothing here needs accounting.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"colep/internal/atomicfile"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/shell"
)

// Options say what to submit.
type Options struct {
	Experiment string // an experiment file, or a run folder to continue
	Set        []string
	Out        string
	Shards     int // for each run; 0 is as in the last submission
	Device     string
	Slurm      experiment.Slurm // over the experiment's own
	Resample   bool
	DryRun     bool
	Program    string // the path of colep
}

// Submit queues the shards that are neither finished nor queued, and a certify
// job after them. It writes what it did to w.
func Submit(ctx context.Context, options Options, w io.Writer) error {
	if _, err := exec.LookPath("sbatch"); err != nil && !options.DryRun {
		return errors.New("sbatch was not found: run this on a login node of the cluster, or add --dry-run to see the scripts")
	}
	warnOfIgnoredResources()
	p, err := newPlan(ctx, options)
	switch {
	case err != nil:
		return err
	case len(p.tasks) == 0 && !p.needsCertify():
		if queued := p.history.queuedJobs(); len(queued) > 0 {
			_, err = fmt.Fprintf(w, "Nothing to submit: the rest of the work is in the queue, as jobs %s.\n", strings.Join(queued, ", "))
		} else {
			_, err = fmt.Fprintf(w, "Nothing to submit: %s is finished.\n", p.dir)
		}
		return err
	case options.DryRun:
		return p.print(w)
	}
	return p.submit(ctx, w)
}

func (p *plan) submit(ctx context.Context, w io.Writer) (err error) {
	s := &submission{
		Format: folder.Format, Runs: p.runNames(), Shards: p.shards, Tasks: p.tasks, Settings: p.settings, User: os.Getuid(),
		dir: p.history.next,
	}
	if err := os.MkdirAll(filepath.Dir(s.dir), 0o777); err != nil {
		return err
	}
	if err := os.Mkdir(s.dir, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another colep submit has just made %s; see colep status", s.dir)
	} else if err != nil {
		return err
	}
	// Only sbatch knows whether it takes the settings, and its jobs may start at once.
	restore := p.remember()
	defer func() {
		if err != nil && s.Array == "" && s.Certify == "" {
			err = errors.Join(err, restore())
		}
	}()
	if err := p.freeze(); err != nil {
		return err
	}
	p.describe(w)
	arrays := p.history.queuedArrays()
	if len(p.tasks) > 0 {
		if err := p.submitArray(ctx, s); err != nil {
			return err
		}
		arrays = append(arrays, s.Array)
		fmt.Fprintf(w, "Submitted job array %s, tasks %s.\n", s.Array, ranges(p.tasks))
	}
	batch, err := p.certifyScript(arrays)
	if err != nil {
		return err
	}
	if s.Certify, err = s.enqueue(ctx, batch); err != nil {
		return fmt.Errorf("the certify job, which asks for no GPU, was refused: %w\nSubmit again with --certify-flag, which repeats no other job, "+
			"or run colep certify once sampling has ended", err)
	}
	if err := s.write(); err != nil {
		return err
	}
	for _, earlier := range p.history.submissions {
		earlier.cancelCertify(ctx)
	}
	_, err = fmt.Fprintf(w, "Submitted certify job %s. Scripts and logs are in %s.\nFollow it with: %s\n", s.Certify, s.dir, shell.Join("colep", "status", p.dir))
	return err
}

// freeze writes the manifests, from which the jobs take the experiment. While
// jobs are queued these are known to be the same, and the pins stay.
func (p *plan) freeze() error {
	if len(p.history.queuedJobs()) > 0 {
		return nil
	}
	if len(p.members) > 0 {
		if err := folder.RecordSweep(p.dir, p.members); err != nil {
			return err
		}
	}
	for _, r := range p.runs {
		if err := os.Remove(filepath.Join(r.dir, pinFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if r.changed() {
			if p.fromFile {
				r.needs.WarnOfChanges(r.dir, p.overrides)
			}
			if err := r.needs.Write(r.dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// remember returns a function that puts back the files that freeze replaces or removes.
func (p *plan) remember() (restore func() error) {
	paths := []string{filepath.Join(p.dir, folder.SweepFile)}
	for _, r := range p.runs {
		paths = append(paths, filepath.Join(r.dir, folder.ManifestFile), filepath.Join(r.dir, pinFile))
	}
	texts := map[string][]byte{}
	for _, path := range paths {
		if text, err := atomicfile.Read(path); err == nil {
			texts[path] = text
		}
	}
	return func() (err error) {
		for path, text := range texts {
			err = errors.Join(err, atomicfile.Update(path, text))
		}
		return err
	}
}

func (p *plan) submitArray(ctx context.Context, s *submission) error {
	batch, err := p.sampleScript()
	if err != nil {
		return err
	}
	if s.Array, err = s.enqueue(ctx, batch); err == nil {
		return s.write()
	}
	if strings.Contains(err.Error(), "job array specification") {
		return fmt.Errorf("%w\nThe last task is number %d, which must be below MaxArraySize (scontrol show config): use fewer shards", err, p.tasks[len(p.tasks)-1])
	}
	return fmt.Errorf("%w\nThe script is %s", err, filepath.Join(s.dir, batch.name))
}

func (p *plan) describe(w io.Writer) {
	fmt.Fprintf(w, "%d shard(s) to sample on %s in %s", len(p.tasks), p.device, p.runs[0].needs.Engine.Precision)
	if p.waiting > 0 {
		fmt.Fprintf(w, "; %d more in the queue already", p.waiting)
	}
	fmt.Fprintln(w, ".")
}

// print shows the work of each task, and the scripts.
func (p *plan) print(w io.Writer) error {
	p.describe(w)
	arrays := p.history.queuedArrays()
	var scripts []script
	if len(p.tasks) > 0 {
		if err := p.printTasks(w); err != nil {
			return err
		}
		batch, err := p.sampleScript()
		if err != nil {
			return err
		}
		scripts, arrays = append(scripts, batch), append(arrays, "ARRAY_JOB_ID")
	}
	batch, err := p.certifyScript(arrays)
	if err != nil {
		return err
	}
	for _, batch := range append(scripts, batch) {
		fmt.Fprintf(w, "\n==> %s <==\n%s", filepath.Join(p.history.next, batch.name), batch.text)
	}
	return nil
}

func (p *plan) printTasks(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\ntask\trun\tshard\tclean blocks\tattack blocks\tdraws left")
	var all int64
	for _, task := range p.tasks {
		r, shard := p.runs[task/p.shards], task%p.shards
		unfinished := r.statuses.Where(func(f needs.Status) bool { return f.Number%p.shards == shard && !f.Finished() })
		attacks := len(unfinished.Where(func(f needs.Status) bool { return f.Set.Attack != nil }))
		left, _ := unfinished.Work()
		all += left
		fmt.Fprintf(table, "%d\t%s\t%d/%d\t%d\t%d\t%d\n", task, filepath.Base(r.dir), shard, p.shards, len(unfinished)-attacks, attacks, left)
	}
	fmt.Fprintf(table, "all\t\t\t\t\t%d\n", all)
	return table.Flush()
}
