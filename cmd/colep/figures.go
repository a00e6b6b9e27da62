package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"colep/internal/input/badinput"
	"colep/internal/output/figures"
	"colep/internal/results"
	"colep/internal/run/folder"
)

func init() { commands = append(commands, figuresCommand) }

func figuresCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "figures DIR... --out DIR",
		Short: "Draw tables and figures across runs and sweeps",
		Long: "Draw a table of coverage and set size, curves against radius and draws, and the COLEP paper's tables and figures,\n" +
			"as SVG, PDF and PNG, with their numbers in CSV and LaTeX.\n" +
			"Each DIR is a certified run or a sweep. Seeds are averaged, and each data set gets a panel.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if out == "" {
				return badFlag("out", "name the folder for the figures")
			}
			runs, err := readRuns(args)
			if errors.Is(err, badinput.Err) {
				return err
			} else if err != nil {
				return &badinput.Error{Err: err}
			}
			summary, err := figures.Write(cmd.Context(), out, runs, runtime.GOMAXPROCS(0))
			if errors.Is(err, figures.ErrUnjoinable) {
				return &badinput.Error{Err: err}
			}
			if err != nil {
				return err
			}
			for _, reason := range summary.Skipped {
				fmt.Fprintln(cmd.OutOrStdout(), "skipped", reason)
			}
			if len(summary.Drawn) == 0 {
				return badinput.Errorf("these runs allow none of the figures")
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s to %s\n", strings.Join(summary.Drawn, ", "), out)
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the folder for the figures")
	_ = cmd.MarkFlagRequired("out")
	return cmd
}

// readRuns fails on an unfinished member of a sweep, whose absence would go unseen in an average.
func readRuns(folders []string) ([]figures.Run, error) {
	var runs []figures.Run
	for _, given := range folders {
		if info, err := os.Stat(given); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%s is not a folder; name the folder of a run or of a sweep", given)
		}
		dirs, err := folder.Runs(given)
		if err != nil {
			return nil, err
		}
		for _, dir := range dirs {
			var found results.Results
			if err := folder.ReadOutput(dir, folder.ResultsFile, &found); err != nil {
				return nil, err
			}
			runs = append(runs, figures.Run{Source: dir, Results: &found})
		}
		if err := folder.CheckSweep(given, dirs); err != nil {
			return nil, err
		}
	}
	return runs, nil
}
