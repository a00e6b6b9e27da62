package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"colep/internal/certificate"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/inspect"
	"colep/internal/network/plan"
)

func init() { commands = append(commands, benchCommand, doctorCommand, countGPUsCommand) }

func benchCommand() *cobra.Command {
	var options inspect.BenchOptions
	var asJSON bool
	var size string
	cmd := &cobra.Command{
		Use:   "bench MODEL.onnx",
		Short: "Time noise, forward passes and statistics for one model",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if options.Image, err = parseSize(size); err != nil {
				return err
			}
			if err := checkBenchOptions(options); err != nil {
				return err
			}
			speed, err := inspect.Bench(cmd.Context(), args[0], options)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(speed)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s on %s: %.0f draws a second\n", speed.Model, speed.Device, speed.DrawsPerSecond)
			return err
		},
	}
	addDeviceFlags(cmd, &options.Device, &options.Threads)
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&size, "size", "", "the image's `HxW` (3 channels) or HxWxC, if the model leaves it open")
	flags.Float64Var(&options.Seconds, "seconds", 3, "how long to measure, at least")
	flags.IntVar(&options.Copies, "copies", 1, "run this many copies of the model on each draw")
	flags.IntVar(&options.Batch, "batch", 0, "the most draws in flight at once (default: the device's choice)")
	flags.StringVar(&options.Precision, "precision", "", "fp32, the CPU's bf16, or a GPU's fp16 (default: fp32, but fp16 on a GPU)")
	flags.StringVar(&options.Kernels, "kernels", "", "a GPU's kernels: resident (the default in fp16) or general")
	return cmd
}

func checkBenchOptions(options inspect.BenchOptions) error {
	const mostCopies = 256
	if !(options.Seconds > 0) {
		return badFlag("seconds", "%g is not above 0", options.Seconds)
	}
	if options.Copies < 1 || options.Copies > mostCopies {
		return badFlag("copies", "%d is not between 1 and %d", options.Copies, mostCopies)
	}
	if err := cmp.Or(
		certificate.OneOf("--precision", cmp.Or(options.Precision, "fp32"), "bf16", "fp16", "fp32"),
		certificate.OneOf("--kernels", cmp.Or(options.Kernels, "general"), "general", "resident"),
	); err != nil {
		return &badinput.Error{Err: err}
	}
	return nil
}

var sizePattern = regexp.MustCompile(`^([1-9]\d{0,3})[xX×]([1-9]\d{0,3})(?:[xX×]([1-9]))?$`)

func parseSize(text string) (plan.Shape, error) {
	if text == "" {
		return plan.Shape{}, nil
	}
	parts := sizePattern.FindStringSubmatch(text)
	if parts == nil {
		return plan.Shape{}, badFlag("size", "%q is not HxW or HxWxC", text)
	}
	height, _ := strconv.Atoi(parts[1])
	width, _ := strconv.Atoi(parts[2])
	channels, _ := strconv.Atoi(cmp.Or(parts[3], "3"))
	return plan.Shape{H: height, W: width, C: channels}, nil
}

func doctorCommand() *cobra.Command {
	var choice hardware.Choice
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "List the devices, and check their kernels against a float64 reference",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return inspect.Doctor(choice, cmd.OutOrStdout()) },
	}
	addDeviceFlags(cmd, &choice.Device, &choice.Threads)
	return cmd
}

// countGPUsCommand is how colep asks colep-gpu whether to hand over.
func countGPUsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "count-gpus",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			count, err := hardware.CountGPUs()
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), count)
			}
			return err
		},
	}
}
