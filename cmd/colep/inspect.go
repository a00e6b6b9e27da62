package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"colep/internal/certificate"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/inspect"
	"colep/internal/run/folder"
)

func init() { commands = append(commands, checkCommand, inferCommand, reasonCommand) }

// experimentCommand is a command whose first argument is an experiment file.
func experimentCommand(cmd *cobra.Command, run func(exp *experiment.Experiment, args []string) error) *cobra.Command {
	var overrides []string
	addSetFlag(cmd, &overrides)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		exp, err := loadExperiment(args[0], overrides)
		if err != nil {
			return err
		}
		return run(exp, args[1:])
	}
	return cmd
}

// loadExperiment takes a run folder for the experiment that it was made from.
func loadExperiment(path string, overrides []string) (*experiment.Experiment, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return experiment.Load(path, overrides)
	}
	if runs, err := folder.Runs(path); err == nil && runs[0] != path {
		return nil, badinput.Position{File: path}.Errorf("this folder holds a sweep: name one of its runs, such as %s", runs[0])
	}
	manifest, err := folder.ReadManifest(path)
	if err != nil {
		return nil, err
	}
	return manifest.Experiment.With(overrides)
}

func checkCommand() *cobra.Command {
	var choice hardware.Choice
	cmd := &cobra.Command{Use: "check EXPERIMENT", Short: "Validate an experiment, and show its models' accuracy and its cost", Args: cobra.ExactArgs(1)}
	addDeviceFlags(cmd, &choice.Device, &choice.Threads)
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		if len(exp.Members) == 0 {
			return inspect.Check(cmd.Context(), exp, choice, cmd.OutOrStdout())
		}
		for i, member := range exp.Members {
			fmt.Fprintf(cmd.OutOrStdout(), "\n== run %d of %d: %s\n", i+1, len(exp.Members), member.Name)
			if err := inspect.Check(cmd.Context(), member.Experiment, choice, cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	})
}

func inferCommand() *cobra.Command {
	var choice hardware.Choice
	cmd := &cobra.Command{Use: "infer EXPERIMENT", Short: "Print the noiseless class and concept probabilities as CSV", Args: cobra.ExactArgs(1)}
	addDeviceFlags(cmd, &choice.Device, &choice.Threads)
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		return inspect.Infer(cmd.Context(), exp, choice, cmd.OutOrStdout())
	})
}

func reasonCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reason EXPERIMENT PROBABILITIES.csv", Short: "Correct probabilities with the rules, or bound them", Args: cobra.ExactArgs(2)}
	upper := cmd.Flags().String("upper", "", "a CSV `file` of upper ends; PROBABILITIES.csv then holds the lower ends")
	reasoningFlag := cmd.Flags().String("reasoning", certificate.Mixture, "mixture, joint or none")
	boundsFlag := cmd.Flags().String("bounds", certificate.Exact, "exact or theorem1, with --upper")
	return experimentCommand(cmd, func(exp *experiment.Experiment, args []string) error {
		reasoning, bounds := strings.ToLower(*reasoningFlag), strings.ToLower(*boundsFlag)
		if err := cmp.Or(
			certificate.OneOf("--reasoning", reasoning, certificate.Mixture, certificate.Joint, certificate.None),
			certificate.OneOf("--bounds", bounds, certificate.Exact, certificate.Theorem1),
		); err != nil {
			return &badinput.Error{Err: err}
		}
		return inspect.Reason(exp, args[0], *upper, reasoning, bounds, cmd.OutOrStdout())
	})
}
