package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"time"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// loginThreads keeps the reading of images from crowding a login node.
const loginThreads = 4

// run is an experiment, or a member of its sweep, with its folder.
type run struct {
	name, dir  string
	experiment *experiment.Experiment
	stored     *folder.Manifest // nil in a new folder
	needs      *needs.Run
	statuses   needs.Statuses
}

// loadRuns reads an experiment file, or the experiments frozen in a folder. Those
// take the SLURM settings of the folder's last submission.
func (p *plan) loadRuns(options Options) error {
	if !p.fromFile {
		return p.loadFrozenRuns(options.Set)
	}
	exp, err := experiment.Load(options.Experiment, options.Set)
	if err != nil {
		return err
	}
	p.members = exp.Members
	if err := folder.CheckKind(p.dir, p.members); err != nil {
		return err
	}
	members := exp.Members
	if len(members) == 0 {
		members = []experiment.Member{{Name: ".", Experiment: exp}}
	}
	for _, member := range members {
		if !reflect.DeepEqual(member.Experiment.Slurm, exp.Slurm) {
			return exp.At("sweep").Errorf("%s has slurm settings of its own, but a sweep is one job array", member.Name)
		}
		r := &run{name: member.Name, dir: filepath.Join(p.dir, member.Name), experiment: member.Experiment}
		// A damaged manifest is replaced, as sampling would replace it.
		r.stored, _ = folder.ReadManifest(r.dir)
		p.runs = append(p.runs, r)
	}
	return nil
}

func (p *plan) loadFrozenRuns(overrides []string) error {
	dirs, err := folder.Runs(p.dir)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		r := &run{name: runName(p.dir, dir), dir: dir}
		if r.stored, err = folder.ReadManifest(dir); err != nil {
			return err
		}
		frozen := *r.stored.Experiment
		if len(p.history.submissions) > 0 {
			frozen.Slurm = p.history.latest().Settings
		}
		if r.experiment, err = frozen.With(overrides); err != nil {
			return err
		}
		p.runs = append(p.runs, r)
	}
	return nil
}

func runName(root, dir string) string {
	name, _ := filepath.Rel(root, dir) // dir lies in root
	return name
}

// survey pins the run's arithmetic, checks its images and models, and reads its
// blocks whole, as only that shows damage.
func (r *run) survey(ctx context.Context, kind string) error {
	if err := errors.Join(folder.Guard(r.dir), folder.GuardPin(r.dir, pinFile)); err != nil {
		return err
	}
	engine, err := r.expectEngine(kind)
	if err != nil {
		return err
	}
	if kind == hardware.CUDA {
		pinned := *r.experiment
		pinned.Precision, pinned.Kernels = engine.Precision, engine.Instructions
		r.experiment = &pinned
	}
	if r.needs, err = worker.Describe(ctx, r.experiment, engine, min(loginThreads, runtime.GOMAXPROCS(0)), r.stored); err != nil {
		return err
	}
	r.needs.Replaces(r.stored)
	if err := r.needs.GuardDraws(r.dir); err != nil {
		return err
	}
	for _, at := range r.needs.Blocks() {
		status, _, err := needs.ReadStatus(r.dir, at, folder.ReadBlock)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		r.statuses = append(r.statuses, status)
	}
	return nil
}

// expectEngine names the engine of the compute nodes. What a login node cannot
// know, a CPU's instruction set, is taken from the folder. In a new one the
// first task settles it, in the pin file.
func (r *run) expectEngine(kind string) (device.Engine, error) {
	exp := r.experiment
	var stored device.Engine
	if r.stored != nil && r.stored.Engine.Kind == kind {
		stored = r.stored.Engine
	}
	if kind == hardware.CUDA {
		if exp.Precision == "bf16" {
			return stored, hardware.ErrBfloat16OnGPU
		}
		options := hardware.Choice{Options: device.Options{Precision: exp.Precision, Kernels: exp.Kernels}, Recorded: stored}.GPUOptions()
		engine := device.Engine{Kind: kind, Instructions: options.Kernels, Precision: options.Precision, Revision: device.Revision(options.Precision)}
		if engine.Instructions == "resident" && engine.Precision != "fp16" {
			return engine, badinput.Errorf("the resident kernels need precision fp16")
		}
		return engine, nil
	}
	own, err := hardware.Open(hardware.Choice{Device: kind, Options: device.Options{Threads: 1, Precision: exp.Precision, Kernels: exp.Kernels}, Recorded: stored})
	if err != nil {
		return stored, err
	}
	defer own.Close()
	engine := own[0].Engine()
	engine.Instructions = cmp.Or(stored.Instructions, engine.Instructions)
	return engine, nil
}

// changed reports whether the folder's manifest describes other work.
func (r *run) changed() bool {
	work := func(m *folder.Manifest) string {
		exp := *m.Experiment
		exp.Slurm = experiment.Slurm{}
		return folder.Digest(exp, m.Engine, m.Models, m.Images.SHA256)
	}
	return r.stored == nil || work(r.stored) != work(r.needs.Manifest)
}

// checkOutputs says why the run in dir has no results for its blocks, if so.
func checkOutputs(dir string, statuses needs.Statuses) error {
	vouched, err := folder.CheckOutputs(dir)
	if err != nil || vouched {
		return err
	}
	// Without a receipt, the times are some evidence.
	results := modified(filepath.Join(dir, folder.ResultsFile))
	if modified(filepath.Join(dir, folder.ManifestFile)).After(results) ||
		slices.ContainsFunc(statuses, func(status needs.Status) bool { return modified(status.Path).After(results) }) {
		return fmt.Errorf("%s: its %s is older than its manifest or its statistics", dir, folder.ResultsFile)
	}
	return nil
}

// modified is the zero time for a missing file.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
