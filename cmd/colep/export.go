package main

import (
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
)

func init() { commands = append(commands, exportCommand) }

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export EXPERIMENT --out DIR", Short: "Write the prepared images as NumPy files, for training", Args: cobra.ExactArgs(1)}
	out := cmd.Flags().String("out", "", "the `folder` to write to")
	partFlag := cmd.Flags().String("part", "training", "training or test")
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		part := strings.ToLower(*partFlag)
		if part != "training" && part != "test" {
			return badFlag("part", "%q is neither training nor test", *partFlag)
		}
		exported, err := dataset.Export(cmd.Context(), exp, part == "training", *out)
		if err != nil {
			return err
		}
		for _, warning := range exported.Warnings {
			logrus.Warn(warning)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %d %s images to %s\n", exported.Images, part, *out)
		return err
	})
}
