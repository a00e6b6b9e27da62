package slurm

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sirupsen/logrus"

	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

const mostShards = 10_000

// plan is a submission that has been checked, and has changed nothing yet.
type plan struct {
	dir, program, workingDir, device string

	history  *history
	members  []experiment.Member // of an experiment file's sweep
	runs     []*run
	settings experiment.Slurm
	shards   int
	resample bool

	fromFile  bool
	overrides []string

	tasks   []int // to submit
	waiting int   // unfinished shards that are in the queue already
}

func newPlan(ctx context.Context, options Options) (*plan, error) {
	p := &plan{program: options.Program, resample: options.Resample, overrides: options.Set}
	fromFolder, err := p.locate(options)
	if err != nil {
		return nil, err
	}
	p.fromFile = !fromFolder
	if p.history, err = readHistory(p.dir); err != nil {
		return nil, err
	}
	if err := p.loadRuns(options); err != nil {
		return nil, err
	}
	if err := p.settle(options); err != nil {
		return nil, err
	}
	// The queue comes before the blocks, so that a task that ends in between is not repeated.
	if err := p.history.askQueue(ctx); err != nil {
		if !options.DryRun {
			return nil, err
		}
		logrus.Warnf("taking the earlier jobs to have ended: %v", err)
	}
	for _, r := range p.runs {
		if err := r.survey(ctx, p.device); err != nil {
			return nil, err
		}
	}
	if err := p.checkAgainstQueue(); err != nil {
		return nil, err
	}
	return p, p.chooseTasks()
}

func (p *plan) locate(options Options) (fromFolder bool, err error) {
	out := options.Out
	if info, err := os.Stat(options.Experiment); err == nil && info.IsDir() {
		if out != "" && !sameFolder(out, options.Experiment) {
			return false, badinput.Position{File: "--out"}.Errorf("a run folder is continued where it is: leave this flag out")
		}
		out, fromFolder = options.Experiment, true
	}
	if out == "" {
		return false, badinput.Errorf("name the run folder with --out")
	}
	if p.workingDir, err = os.Getwd(); err != nil {
		return false, err
	}
	if p.dir, err = filepath.Abs(out); err != nil {
		return false, err
	}
	// SLURM reads % and \ in the path of a log as patterns.
	if strings.ContainsAny(p.dir, `%\`) || strings.ContainsFunc(p.dir, unicode.IsControl) {
		return false, badinput.Position{File: "--out"}.Errorf("SLURM cannot write logs under %q, which holds %%, \\ or a control character", p.dir)
	}
	return fromFolder, nil
}

// settle fixes the number of shards, the SLURM settings and the device.
func (p *plan) settle(options Options) (err error) {
	if p.shards = options.Shards; p.shards == 0 {
		p.shards = p.history.latest().Shards
	}
	if p.shards < 1 || p.shards > mostShards {
		return badinput.Position{File: "--shards"}.Errorf("give a number of shards from 1 to %d", mostShards)
	}
	if p.settings, err = checkSettings(overlay(p.runs[0].experiment.Slurm, options.Slurm)); err != nil {
		return err
	}
	if err := checkSetup(p.settings.Setup); err != nil {
		return err
	}
	if p.device, err = p.chooseDevice(options.Device); err != nil {
		return err
	}
	if p.device == hardware.CPU {
		p.settings = withoutGPUs(p.settings)
		return nil
	}
	if !asksForGPUs(p.settings) {
		p.settings.GPUs = "1"
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(p.program), "colep-gpu")); err != nil {
		missing := fmt.Errorf("GPU jobs need colep-gpu beside %s: build both with scripts/build-gpu, or add --device cpu", p.program)
		if !options.DryRun {
			return missing
		}
		logrus.Warn(missing)
	}
	return nil
}

// chooseDevice never leaves "auto" to the nodes, where a lost GPU would mean the CPU.
func (p *plan) chooseDevice(name string) (string, error) {
	kind, ordinal, err := hardware.Parse(name)
	if err != nil {
		return "", err
	}
	if ordinal >= 0 {
		return "", badinput.Position{File: "--device"}.Errorf("SLURM chooses the GPUs: write cuda, and their number in --gpus")
	}
	if kind != hardware.Auto {
		return kind, nil
	}
	ranOnGPU := func(r *run) bool { return r.stored != nil && r.stored.Engine.Kind == hardware.CUDA }
	if asksForGPUs(p.settings) || p.settings.GPUs == "" && slices.ContainsFunc(p.runs, ranOnGPU) {
		return hardware.CUDA, nil
	}
	return hardware.CPU, nil
}

// checkAgainstQueue keeps the work of queued jobs as it was submitted.
func (p *plan) checkAgainstQueue() error {
	queued, last := p.history.queuedJobs(), p.history.latest()
	if len(queued) == 0 {
		return nil
	}
	difference := "other settings, images or models"
	if last.Shards != p.shards {
		difference = fmt.Sprintf("%d shards", last.Shards)
	} else if slices.Equal(last.Runs, p.runNames()) && !slices.ContainsFunc(p.runs, (*run).changed) {
		return nil
	}
	return badinput.Position{File: p.dir}.Errorf("jobs with %s are still in the queue. Wait for them, choose another --out, or run: scancel %s",
		difference, strings.Join(queued, " "))
}

func (p *plan) runNames() []string {
	var names []string
	for _, r := range p.runs {
		names = append(names, r.name)
	}
	return names
}

func (p *plan) chooseTasks() error {
	for index, r := range p.runs {
		if err := r.statuses.RefuseStale(r.dir, p.resample); err != nil {
			return err
		}
		// The nodes may have another engine than the folder, which spoils finished shards too.
		all := p.resample && !finished(r.statuses)
		for shard, statuses := range byShard(r.statuses, p.shards) {
			if !all && finished(statuses) {
				continue
			}
			if last := p.history.lastTask(r.name, shard, p.shards); last != nil && last.queued {
				p.waiting++
			} else {
				p.tasks = append(p.tasks, index*p.shards+shard)
			}
		}
	}
	return nil
}

// needsCertify reports whether a new certify job must follow the tasks.
func (p *plan) needsCertify() bool {
	if last := p.history.lastCertify(); len(p.tasks) == 0 && last != nil && last.queued {
		return false
	}
	var dirs []string
	for _, r := range p.runs {
		if r.changed() || !finished(r.statuses) || checkOutputs(r.dir, r.statuses) != nil {
			return true
		}
		dirs = append(dirs, r.dir)
	}
	return folder.CheckSweep(p.dir, dirs) != nil
}

// byShard leaves out the last shards if there are too few blocks for them.
func byShard(statuses needs.Statuses, shards int) []needs.Statuses {
	parts := make([]needs.Statuses, min(shards, len(statuses)))
	for _, status := range statuses {
		parts[status.Number%shards] = append(parts[status.Number%shards], status)
	}
	return parts
}

func finished(statuses needs.Statuses) bool {
	return !slices.ContainsFunc(statuses, func(f needs.Status) bool { return !f.Finished() })
}
