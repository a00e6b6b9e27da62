package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/run/attacked"
)

func init() { commands = append(commands, exportCommand) }

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export EXPERIMENT --out DIR",
		Short: "Write the prepared or the attacked images as NumPy files",
		Long: "Write the prepared or the attacked images as NumPy files.\n" +
			"With --part attacked, EXPERIMENT is a run folder, and each of its attacks gives a file for attack.images.",
		Args: cobra.ExactArgs(1),
	}
	out := cmd.Flags().String("out", "", "the `folder` to write to")
	partFlag := cmd.Flags().String("part", "training", "training, test or attacked")
	var overrides []string
	addSetFlag(cmd, &overrides)
	cobra.CheckErr(cmd.MarkFlagRequired("out"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch part := strings.ToLower(*partFlag); part {
		case "training", "test":
			return exportPrepared(cmd, args[0], overrides, part, *out)
		case "attacked":
			files, err := attacked.Export(cmd.Context(), args[0], overrides, *out)
			for _, file := range files {
				fmt.Fprintf(cmd.OutOrStdout(), "wrote %d attacked images to %s\n", file.Images, filepath.Join(*out, file.Name))
			}
			return err
		}
		return badFlag("part", "%q is neither training nor test nor attacked", *partFlag)
	}
	return cmd
}

func exportPrepared(cmd *cobra.Command, file string, overrides []string, part, out string) error {
	exp, err := experiment.Load(file, overrides)
	if err != nil {
		return err
	}
	exported, err := dataset.Reading{Models: ensemble.Fit(exp)}.Export(cmd.Context(), exp, part == "training", out)
	if err != nil {
		return err
	}
	for _, warning := range exported.Warnings {
		logrus.Warn(warning)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %d %s images to %s\n", exported.Images, part, out)
	return err
}
