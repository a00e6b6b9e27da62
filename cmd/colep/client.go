package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/models/ensemble"
	"colep/internal/network/onnx"
	"colep/internal/predict"
	"colep/internal/run/folder"
	"colep/internal/run/worker"
	"colep/internal/tune"
)

// This file serves the Python package, which ships with this program.

func init() {
	commands = append(commands, validateCommand, chooseSigmaCommand, countOutputsCommand, readMetadataCommand, readExperimentCommand, saveCommand)
	if client, err := strconv.Atoi(os.Getenv("COLEP_PARENT")); err == nil && client > 0 {
		signal.Ignore(syscall.SIGPIPE) // a log that nobody reads must not cost the last save
		go endWith(client, os.Getppid())
	}
}

// endWith stops this process once the client has gone. A pipe from it would be kept
// open by its forks, and Linux's own signal comes when the starting thread ends.
func endWith(client, parent int) {
	const interval, timeToSave = 200 * time.Millisecond, 20 * time.Second
	for os.Getppid() == parent && syscall.Kill(client, 0) != syscall.ESRCH { //nolint:errorlint // it returns a bare Errno
		time.Sleep(interval)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	time.Sleep(timeToSave)
	os.Exit(exitFailure)
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "validate EXPERIMENT DIR", Short: "Check an experiment whose recordings are stand-ins of two draws", Args: cobra.ExactArgs(2), Hidden: true}
	return experimentCommand(cmd, func(exp *experiment.Experiment, out []string) error {
		if err := cmp.Or(folder.CheckKind(out[0], exp.Members), folder.Guard(out[0])); err != nil {
			return err
		}
		if err := exp.Require(experiment.NeedModels, experiment.NeedSplit, experiment.NeedSmoothing); err != nil {
			return err
		}
		if _, err := certificate.Resolve(exp); err != nil {
			return err
		}
		logrus.SetLevel(logrus.ErrorLevel) // the run will give the warnings
		_, err := worker.Describe(cmd.Context(), worker.ForStandIns(exp), device.Engine{}, 1, nil)
		return err
	})
}

// chooseSigmaCommand prints a line of JSON for each recording that it wants in place of the
// stand-ins, and waits for one in reply. Its last line is the choice.
func chooseSigmaCommand() *cobra.Command {
	var choice hardware.Choice
	cmd := &cobra.Command{Use: "choose-sigma EXPERIMENT", Short: "Choose σ, asking for any recordings that it takes", Args: cobra.ExactArgs(1), Hidden: true}
	addDeviceFlags(cmd, &choice.Device, &choice.Threads)
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		say, replies := json.NewEncoder(cmd.OutOrStdout()).Encode, json.NewDecoder(cmd.InOrStdin())
		chosen, err := tune.ChooseSigma(cmd.Context(), exp, choice, func(sigma float64, images []int, draws int) error {
			if err := say(map[string]any{"sigma": sigma, "inputs": images, "draws": draws}); err != nil {
				return err
			}
			return replies.Decode(&struct{}{})
		})
		if err != nil {
			return err
		}
		return say(map[string]any{"sigma": chosen.Smoothing.Sigma, "tuned_on": chosen.TunedOn})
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

func readMetadataCommand() *cobra.Command {
	return &cobra.Command{
		Use: "read-metadata MODEL.onnx KEY", Short: "Print an entry of a model's metadata", Args: cobra.ExactArgs(2), Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			contents, err := onnx.ReadContents(args[0])
			if err != nil {
				return badinput.Errorf("%w", err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), contents.Metadata[args[1]])
			return err
		},
	}
}

func readExperimentCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "read-experiment DIR", Short: "Print a run's experiment as JSON, with its files where they are now", Args: cobra.ExactArgs(1), Hidden: true}
	return experimentCommand(cmd, func(exp *experiment.Experiment, _ []string) error {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(exp)
	})
}

func saveCommand() *cobra.Command {
	options := predict.LoadOptions{}
	cmd := &cobra.Command{
		Use: "save DIR EMPTY-DIR", Short: "Copy what one calibration needs to predict", Args: cobra.ExactArgs(2), Hidden: true,
		RunE: func(_ *cobra.Command, args []string) error { return predict.Save(args[0], args[1], options) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Method, "method", "", "")
	flags.StringVar(&options.ModelDir, "models", "", "")
	options.Radius, options.Alpha = flags.Float64("radius", 0, ""), flags.Float64("alpha", 0, "")
	return cmd
}
