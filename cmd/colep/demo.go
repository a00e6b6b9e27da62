package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"colep/internal/demo"
	"colep/internal/input/badinput"
	"colep/pipeline"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand() *cobra.Command {
	var options pipeline.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Certify an embedded Fashion-MNIST example, and leave its files to copy from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Experiment, err = demo.Write(filepath.Join(options.Out, "example")); errors.Is(err, fs.ErrExist) {
				return &badinput.Error{Err: err}
			} else if err != nil {
				return err
			}
			options.Table = cmd.OutOrStdout()
			if err := pipeline.Run(cmd.Context(), options); err != nil {
				return err
			}
			_, err = fmt.Fprintf(options.Table, "\nOpen %s, or start your own experiment from %s.\n", filepath.Join(options.Out, "report.html"), options.Experiment)
			return err
		},
	}
	cmd.Flags().StringVar(&options.Out, "out", "colep-demo", "the run folder")
	addRunFlags(cmd, &options)
	return cmd
}
