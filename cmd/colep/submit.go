package main

import (
	"os"

	"github.com/spf13/cobra"

	"colep/internal/hardware"
	"colep/internal/slurm"
)

func init() { commands = append(commands, submitCommand) }

func submitCommand() *cobra.Command {
	var options slurm.Options
	cmd := &cobra.Command{
		Use:   "submit EXPERIMENT --out DIR --shards N",
		Short: "Sample and attack as a SLURM job array, then certify",
		Long: "Sample and attack as a SLURM job array, then certify. Only what is neither finished nor queued is submitted.\n" +
			"EXPERIMENT is an experiment file, or a run folder to continue as it was last submitted.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("shards") && options.Shards < 1 {
				return badFlag("shards", "%d is not above 0", options.Shards)
			}
			options.Experiment = args[0]
			if options.Program, err = os.Executable(); err != nil {
				return err
			}
			return slurm.Submit(cmd.Context(), options, cmd.OutOrStdout())
		},
	}
	addSetFlag(cmd, &options.Set)
	flags, settings := cmd.Flags(), &options.Slurm
	flags.StringVar(&options.Out, "out", "", "the run folder, which the nodes must share")
	flags.IntVar(&options.Shards, "shards", 0, "tasks for each run (default: as last submitted)")
	flags.StringVar(&options.Device, "device", hardware.Auto, "cpu, cuda, or auto: cuda if GPUs are asked for or the folder was sampled on one")
	flags.BoolVar(&options.Resample, "resample", false, "replace statistics that were made with other settings")
	flags.BoolVar(&options.DryRun, "dry-run", false, "print the scripts and their work; write and submit nothing")
	flags.StringVar(&settings.Partition, "partition", "", "the SLURM partition")
	flags.StringVar(&settings.Account, "account", "", "the account to charge")
	flags.StringVar(&settings.GPUs, "gpus", "", "GPUs for each task, such as 1 or a100:1")
	flags.StringVar(&settings.Time, "time", "", "each task's time limit, such as 4:00:00; it is requeued before that")
	flags.IntVar(&settings.Throttle, "throttle", 0, "the most tasks that run at once")
	flags.StringArrayVar(&settings.Setup, "setup", nil, "a bash `line` that each job runs first (repeatable)")
	flags.StringArrayVar(&settings.Flags, "sbatch-flag", nil, "any other `flag` of sbatch, as in --sbatch-flag=--mem=16G (repeatable)")
	flags.StringArrayVar(&settings.CertifyFlags, "certify-flag", nil, "a `flag` of sbatch for the certify job alone (repeatable)")
	return cmd
}
