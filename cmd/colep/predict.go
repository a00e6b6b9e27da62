package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"colep/pipeline"
)

func init() { commands = append(commands, predictCommand) }

func predictCommand() *cobra.Command {
	var options pipeline.LoadOptions
	cmd := &cobra.Command{
		Use:   "predict DIR IMAGE...",
		Short: "Give certified sets for new images, from a finished run",
		Long: "Give certified sets for new images, from a finished run.\n" +
			"IMAGE is an image file, a folder of them, or an .npy or .npz array.\n" +
			"A run on recorded outputs takes .npy files of images × draws × outputs instead.",
	}
	flags := cmd.Flags()
	pipe := flags.Bool("pipe", false, "take no IMAGE, and answer a program over standard input and output (see docs/predict.md)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *pipe {
			return cobra.ExactArgs(1)(cmd, args)
		}
		return cobra.MinimumNArgs(2)(cmd, args)
	}
	flags.StringVar(&options.Method, "method", "", "one of the run's methods (default: its best certified one, with rules only if colep tune kept them)")
	radius := flags.Float64("radius", 0, "one of the run's radii (default: the largest)")
	alpha := flags.Float64("alpha", 0, "one of the run's values of α (default: the first)")
	seed := flags.Uint64("seed", 0, "fix the noise; an attacker who knows it defeats the guarantee (default: fresh and secret)")
	asJSON := flags.Bool("json", false, "print a line of JSON per image")
	flags.StringVar(&options.ModelDir, "models", "", "the `folder` of the model files, if they have moved")
	flags.BoolVar(&options.AllowOtherEngine, "allow-other-engine", false, "answer, uncertified, even if this machine's arithmetic is not the run's")
	addDeviceFlags(cmd, &options.Device, &options.Threads)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("radius") {
			options.Radius = radius
		}
		if flags.Changed("alpha") {
			options.Alpha = alpha
		}
		if flags.Changed("seed") {
			options.Seed = seed
		}
		predictor, err := pipeline.Load(args[0], options)
		if err != nil {
			return err
		}
		defer predictor.Close()
		if *pipe {
			return predictor.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		}
		write := printPrediction
		if *asJSON {
			write = printPredictionJSON
		}
		var bad []error
		for _, path := range args[1:] {
			err := predictor.PredictEach(cmd.Context(), path, func(name string, p *pipeline.Prediction) error { return write(cmd.OutOrStdout(), name, p) })
			if bad = append(bad, err); err != nil && !errors.Is(err, pipeline.ErrBadInput) {
				return err
			}
		}
		return errors.Join(bad...)
	}
	return cmd
}

func printPredictionJSON(out io.Writer, name string, p *pipeline.Prediction) error {
	return json.NewEncoder(out).Encode(struct {
		Image string `json:"image"`
		*pipeline.Prediction
	}{name, p})
}

func printPrediction(out io.Writer, name string, p *pipeline.Prediction) error {
	w, guarantee := bufio.NewWriter(out), p.Guarantee
	if p.Tries > 1 {
		guarantee += fmt.Sprintf(" for %d tries", p.Tries)
	}
	fmt.Fprintf(w, "%s: {%s}\n  %s, α = %g, radius %g, guarantee: %s\n", name, strings.Join(p.Set, ", "), p.Method, p.Alpha, p.Radius, guarantee)
	for _, caveat := range p.Caveats {
		fmt.Fprintf(w, "  %s\n", caveat)
	}
	for _, reason := range p.Reasons {
		verdict := "dropped"
		if reason.Kept {
			verdict = "kept"
		}
		fmt.Fprintf(w, "  %s %s: %.3f before the rules, %.3f after\n", verdict, reason.Class, reason.Before, reason.After)
		for _, effect := range reason.Rules {
			fmt.Fprintf(w, "    %+.3f  %s\n", effect.Change, effect.Rule)
		}
	}
	return w.Flush()
}
