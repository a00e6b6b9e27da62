package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"colep/internal/demo"
	"colep/internal/input/badinput"
	"colep/internal/shell"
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
			example := filepath.Join(options.Out, "example")
			if _, missing := os.Lstat(example); errors.Is(missing, fs.ErrNotExist) {
				defer func() {
					if errors.Is(err, badinput.Err) { // a refusal leaves the folder as it was
						_ = os.RemoveAll(example)
					}
				}()
			}
			if options.Experiment, err = demo.Write(example); errors.Is(err, fs.ErrExist) {
				return &badinput.Error{Err: err}
			} else if err != nil {
				return err
			}
			options.Table = cmd.OutOrStdout()
			if err := pipeline.Run(cmd.Context(), options); err != nil {
				return err
			}
			_, err = fmt.Fprintf(options.Table, "\nSee the sets and figures:  open %s in a browser\nGet certified sets:        %s\nUse your model and data:   edit a copy of %s, then colep run COPY --out runs/mine\n",
				filepath.Join(options.Out, "report.html"), shell.Join("colep", "predict", options.Out, filepath.Join(example, "images.npz"))+" | less", options.Experiment)
			return err
		},
	}
	cmd.Flags().StringVar(&options.Out, "out", "colep-demo", "the run folder")
	addRunFlags(cmd, &options)
	return cmd
}
