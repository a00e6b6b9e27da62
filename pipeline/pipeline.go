// Package pipeline runs experiments, and answers for new images from a finished run.
//
// Sample is the costly stage: it streams noisy copies through the models and
// stores small statistics per image in a run folder. Certify calibrates on
// those, and needs neither images nor models. Either may be stopped at any
// moment and run again. Both log through logrus's standard logger.
package pipeline

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"

	"colep/internal/device"
	"colep/internal/device/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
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
	return eachRun(options, func(exp *experiment.Experiment, dir string) error {
		if err := sample(ctx, exp, dir, options); err != nil {
			return err
		}
		return certify(ctx, dir, Options{Table: options.Table, Threads: options.Threads})
	})
}

// Sample makes the statistics that the run folder lacks. When ctx ends it saves
// what it has, and returns the cause.
func Sample(ctx context.Context, options Options) error {
	if options.Shard < 0 || options.Shard >= max(1, options.Shards) {
		return badinput.Errorf("the shard must be I/N with I from 0 to N − 1")
	}
	return eachRun(options, func(exp *experiment.Experiment, dir string) error { return sample(ctx, exp, dir, options) })
}

// Certify writes the results of the run or sweep in options.Out. It refuses
// statistics that are missing, damaged or made with other settings.
func Certify(ctx context.Context, options Options) error {
	dirs, err := folder.Runs(options.Out)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := certify(ctx, dir, options); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) choice() hardware.Choice {
	return hardware.Choice{Device: o.Device, Options: device.Options{Threads: o.Threads, Batch: o.Batch}}
}

func eachRun(options Options, visit func(exp *experiment.Experiment, dir string) error) error {
	if info, err := os.Stat(options.Experiment); err == nil && info.IsDir() {
		return eachStoredRun(options, visit)
	}
	if options.Out == "" {
		return badinput.Errorf("name the run folder with Options.Out")
	}
	exp, err := experiment.Load(options.Experiment, options.Set)
	if err != nil {
		return err
	}
	if err := folder.RecordSweep(options.Out, exp.Members); err != nil {
		return err
	}
	if len(exp.Members) == 0 {
		return visit(exp, options.Out)
	}
	for i, member := range exp.Members {
		logrus.Infof("run %d of %d: %s", i+1, len(exp.Members), member.Name)
		if err := visit(member.Experiment, filepath.Join(options.Out, member.Name)); err != nil {
			return err
		}
	}
	return nil
}

func eachStoredRun(options Options, visit func(exp *experiment.Experiment, dir string) error) error {
	dirs, err := folder.Runs(options.Experiment)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		manifest, err := folder.ReadManifest(dir)
		if err != nil {
			return err
		}
		exp, err := manifest.Experiment.With(options.Set)
		if err != nil {
			return err
		}
		if member, err := filepath.Rel(options.Experiment, dir); err == nil && options.Out != "" {
			dir = filepath.Join(options.Out, member)
		}
		if err := visit(exp, dir); err != nil {
			return err
		}
	}
	return nil
}
