package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"colep/pipeline"
)

func init() { commands = append(commands, predictCommand) }

func predictCommand() *cobra.Command {
	var options pipeline.LoadOptions
	cmd := &cobra.Command{Use: "predict DIR IMAGE...", Short: "Give certified sets for new images, from a finished run", Args: cobra.MinimumNArgs(2)}
	flags := cmd.Flags()
	flags.StringVar(&options.Method, "method", "", "one of the run's methods (default: colep-joint, or else the first certified one)")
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
		for _, path := range args[1:] {
			prediction, err := predictor.PredictFile(cmd.Context(), path)
			if err != nil {
				return err
			}
			if !*asJSON {
				printPrediction(cmd.OutOrStdout(), path, prediction)
				continue
			}
			line := struct {
				Image string `json:"image"`
				*pipeline.Prediction
			}{path, prediction}
			if err := json.NewEncoder(cmd.OutOrStdout()).Encode(line); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func printPrediction(w io.Writer, path string, p *pipeline.Prediction) {
	fmt.Fprintf(w, "%s: {%s}\n  %s, α = %g, radius %g, guarantee: %s\n", path, strings.Join(p.Set, ", "), p.Method, p.Alpha, p.Radius, p.Guarantee)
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
}
