package main

import (
	"math"

	"github.com/spf13/cobra"

	"colep/internal/input/experiment"
	"colep/internal/tune"
)

func init() { commands = append(commands, tuneCommand) }

func tuneCommand() *cobra.Command {
	var options tune.Options
	cmd := &cobra.Command{
		Use:   "tune EXPERIMENT > TUNED.yaml",
		Short: "Fit rule weights, shares and temperatures on the tuning split, and print the tuned experiment",
		Args:  cobra.ExactArgs(1),
	}
	addDeviceFlags(cmd, &options.Device, &options.Threads)
	cmd.Flags().StringVar(&options.Method, "method", "", "the method to make small sets for (default: colep-quorum, or else one that reasons)")
	cmd.Flags().Float64Var(&options.Radius, "radius", 0, "the radius to tune for (default: the largest)")
	cmd.Flags().IntVar(&options.Draws, "draws", 256, "the most noisy copies of each tuning image")
	cmd.Flags().IntVar(&options.Steps, "steps", tune.DefaultSteps, "gradient steps in each fit")
	cmd.Flags().BoolVar(&options.TieWeights, "tie-weights", false, "scale each circuit's weights by one factor, instead of fitting each rule's")
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		switch {
		case options.Draws < 1:
			return badFlag("draws", "%d is not above 0", options.Draws)
		case options.Steps < 1:
			return badFlag("steps", "%d is not above 0", options.Steps)
		case !(options.Radius >= 0) || math.IsInf(options.Radius, 1):
			return badFlag("radius", "%g is not a radius", options.Radius)
		}
		return tune.Tune(cmd.Context(), exp, options, cmd.OutOrStdout())
	})
}
