package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"colep/pipeline"
)

func init() { commands = append(commands, runCommand, sampleCommand, certifyCommand) }

func addRunFlags(cmd *cobra.Command, options *pipeline.Options) {
	addSetFlag(cmd, &options.Set)
	addDeviceFlags(cmd, &options.Device, &options.Threads)
	cmd.Flags().IntVar(&options.Batch, "batch", 0, "the most draws in flight at once (default: the device's choice)")
	cmd.Flags().BoolVar(&options.Resample, "resample", false, "replace statistics that were made with other settings")
}

func runCommand() *cobra.Command {
	var options pipeline.Options
	cmd := &cobra.Command{
		Use:   "run EXPERIMENT --out DIR",
		Short: "Sample, attack and certify; picks up what DIR already holds",
		Long:  "Sample, attack and certify; picks up what DIR already holds.\nEXPERIMENT is an experiment file, or a run folder to continue.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Experiment, options.Table = args[0], cmd.OutOrStdout()
			return pipeline.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.Out, "out", "", "the run folder")
	addRunFlags(cmd, &options)
	return cmd
}

func sampleCommand() *cobra.Command {
	var options pipeline.Options
	var shard string
	cmd := &cobra.Command{
		Use:   "sample EXPERIMENT --out DIR",
		Short: "Do the costly stage, or one shard of it",
		Long:  "Do the costly stage, or one shard of it.\nEXPERIMENT is an experiment file, or a run folder to continue.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			index, count, _ := strings.Cut(shard, "/")
			var indexErr, countErr error
			options.Shard, indexErr = strconv.Atoi(index)
			options.Shards, countErr = strconv.Atoi(count)
			if indexErr != nil || countErr != nil || options.Shard < 0 || options.Shard >= options.Shards {
				return badFlag("shard", "%q is not I/N with I from 0 to N − 1", shard)
			}
			options.Experiment = args[0]
			return pipeline.Sample(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.Out, "out", "", "the run folder")
	cmd.Flags().StringVar(&shard, "shard", "0/1", "do part `I/N`, counted from 0")
	cmd.Flags().StringVar(&options.Pin, "pin", "", "fail unless the engine, images and models match this `file`, which the first shard writes")
	addRunFlags(cmd, &options)
	return cmd
}

func certifyCommand() *cobra.Command {
	var options pipeline.Options
	cmd := &cobra.Command{
		Use:   "certify DIR",
		Short: "Calibrate, and write sets, results and the report from stored statistics",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Out, options.Table = args[0], cmd.OutOrStdout()
			return pipeline.Certify(cmd.Context(), options)
		},
	}
	addSetFlag(cmd, &options.Set)
	cmd.Flags().IntVar(&options.Threads, "threads", 0, "CPU threads (default: all that the process may use)")
	return cmd
}
