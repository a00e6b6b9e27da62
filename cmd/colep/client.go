package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"colep/internal/certificate"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/models/ensemble"
)

// These hidden commands serve the Python package, which ships with this program.

func init() { commands = append(commands, validateCommand, countOutputsCommand) }

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "validate EXPERIMENT", Short: "Check an experiment whose files need not exist yet", Args: cobra.ExactArgs(1), Hidden: true}
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		if err := exp.Require(experiment.NeedModels, experiment.NeedSplit, experiment.NeedSmoothing); err != nil {
			return err
		}
		_, err := certificate.Resolve(exp)
		return err
	})
}

func countOutputsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "count-outputs MODEL.onnx", Short: "Print the width of a model's first output", Args: cobra.ExactArgs(1), Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			models, err := ensemble.LoadAlone(args[0], extent.Shape{}, 1, 1)
			if err != nil {
				return badinput.Errorf("the classes were not given, and cannot be counted: %w", err)
			}
			defer models.Close()
			_, err = fmt.Fprintln(cmd.OutOrStdout(), models.Models[0].Outputs[0].Width)
			return err
		},
	}
}
