// Package pipeline runs experiments, and answers for new images from a finished run.
//
// Sample is the costly stage: it streams noisy copies through the models and
// stores small statistics per image in a run folder. Certify calibrates on
// those, and needs neither images nor models. Either may be stopped at any
// moment and run again, and changes nothing if it refuses its input at the start.
// Both log through logrus's standard logger.
package pipeline

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/results"
	"colep/internal/run/folder"
)

// ErrBadInput matches, by errors.Is, every error that the caller's files,
// settings or images caused, as opposed to a failure of the machine.
var ErrBadInput = badinput.Err

// Options say what to run, and where.
type Options struct {
	// Experiment is an experiment file, or a run folder, which stands for the
	// experiment that it was made from. Certify does not read it.
	Experiment string
	// Set holds overrides of the form key.path=value.
	Set []string
	// Out is the run folder. If Experiment is one, that is the default.
	Out string

	// Device is "auto" (the default), "cpu", "cuda" or "cuda:N". Only a program
	// built with the tag gpu sees GPUs.
	Device string
	// Threads and Batch limit the CPU threads and the draws in flight; 0 leaves
	// them to the device. Neither changes a result.
	Threads, Batch int

	// Shard of Shards, counted from 0, is the part that Sample does. With
	// Shards 0 it does all.
	Shard, Shards int
	// Resample lets Sample replace statistics that were made with other settings.
	Resample bool
	// Pin, if set, is a file in which the first shard records its engine, images
	// and models. A later shard that differs fails before it samples.
	Pin string

	// Table, if set, receives the results as text.
	Table io.Writer
}

// Run samples and certifies the experiment, or each member of its sweep.
func Run(ctx context.Context, options Options) error {
	options.Shard, options.Shards = 0, 0
	runs, err := listRuns(options)
	if err != nil {
		return err
	}
	var experiments []any
	for _, r := range runs {
		experiments = append(experiments, r.experiment)
	}
	sweep := sweepMark(len(runs), experiments...)
	var members []results.Member
	err = sampleEach(ctx, runs, options, func(dir string, sampled *folder.Manifest) error {
		stored, err := sampled.AsStored()
		if err != nil {
			return err
		}
		done, err := certify(ctx, dir, stored, Options{Threads: options.Threads})
		if err != nil {
			return err
		}
		members = append(members, done.member)
		return done.publish(ctx, sweep)
	})
	if err != nil {
		return err
	}
	return options.writeTable(members)
}

// Sample makes the statistics that the run folder lacks. When ctx ends it saves
// what it has, and returns the cause.
func Sample(ctx context.Context, options Options) error {
	if options.Shard < 0 || options.Shard >= max(1, options.Shards) {
		return badinput.Errorf("the shard must be I/N with I from 0 to N − 1")
	}
	runs, err := listRuns(options)
	if err != nil {
		return err
	}
	return sampleEach(ctx, runs, options, func(dir string, sampled *folder.Manifest) error { return sampled.Write(dir) })
}

// Certify writes the results of the run or sweep in options.Out, and stores options.Set
// there. It refuses statistics that are missing, damaged or made with other settings.
func Certify(ctx context.Context, options Options) error {
	dirs, err := folder.Runs(options.Out)
	if err != nil {
		return err
	}
	var ready []*certified
	for _, dir := range dirs {
		stored, err := folder.ReadManifest(dir)
		if err != nil {
			return err
		}
		done, err := certify(ctx, dir, stored, options)
		if err != nil {
			return err
		}
		defer done.outputs.Discard()
		ready = append(ready, done)
	}
	var members []results.Member
	for _, done := range ready {
		if err := done.publish(ctx, sweepMark(len(dirs), options.Set)); err != nil {
			return err
		}
		members = append(members, done.member)
	}
	return options.writeTable(members)
}

// writeTable writes one table for a whole sweep. A lone run needs no name in it.
func (o Options) writeTable(members []results.Member) error {
	if o.Table == nil {
		return nil
	}
	if len(members) == 1 {
		members[0].Name = ""
	}
	return results.WriteTable(o.Table, members)
}

// sweepMark tells the runs that a command has certified from those that it has not reached.
func sweepMark(runs int, settings ...any) string {
	if runs == 1 {
		return ""
	}
	return folder.Digest(settings...)
}

func (o Options) choice() hardware.Choice {
	return hardware.Choice{Device: o.Device, Options: device.Options{Threads: o.Threads, Batch: o.Batch}}
}

// listedRun is an experiment, or a member of its sweep, with its folder.
type listedRun struct {
	experiment *experiment.Experiment
	out        string
	member     string // blank if there is no sweep
	fromFile   bool
}

func (r listedRun) dir() string { return filepath.Join(r.out, r.member) }

func listRuns(options Options) ([]listedRun, error) {
	if info, err := os.Stat(options.Experiment); err == nil && info.IsDir() {
		return listStoredRuns(options)
	}
	if options.Out == "" {
		return nil, badinput.Errorf("name the run folder with Options.Out")
	}
	exp, err := experiment.Load(options.Experiment, options.Set)
	if err != nil {
		return nil, err
	}
	if len(exp.Members) == 0 {
		return []listedRun{{exp, options.Out, "", true}}, nil
	}
	var runs []listedRun
	for _, member := range exp.Members {
		runs = append(runs, listedRun{member.Experiment, options.Out, member.Name, true})
	}
	return runs, nil
}

func listStoredRuns(options Options) ([]listedRun, error) {
	dirs, err := folder.Runs(options.Experiment)
	if err != nil {
		return nil, err
	}
	var runs []listedRun
	for _, dir := range dirs {
		manifest, err := folder.ReadManifest(dir)
		if err != nil {
			return nil, err
		}
		r := listedRun{out: cmp.Or(options.Out, options.Experiment)}
		if r.experiment, err = manifest.Experiment.With(options.Set); err != nil {
			return nil, err
		}
		if name, err := filepath.Rel(options.Experiment, dir); err == nil && name != "." {
			r.member = name
		}
		runs = append(runs, r)
	}
	return runs, nil
}

// sweepOf lists the runs that are members of a sweep: all, or none.
func sweepOf(runs []listedRun) (members []experiment.Member) {
	for _, r := range runs {
		if r.member != "" {
			members = append(members, experiment.Member{Name: r.member, Experiment: r.experiment})
		}
	}
	return members
}
