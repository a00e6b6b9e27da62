package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"colep/internal/certificate"
	"colep/internal/hardware"
)

var (
	anyFile = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	folders = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

func filesEndingIn(extensions ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// argumentCompletions go by the names in a command's usage line.
var argumentCompletions = map[string]cobra.CompletionFunc{
	"EXPERIMENT":        filesEndingIn("yaml", "yml", "json"),
	"MODEL.onnx":        filesEndingIn("onnx"),
	"PROBABILITIES.csv": filesEndingIn("csv"),
	"DIR":               folders,
	"IMAGE":             anyFile,
}

// flagCompletions hold for every command. Other flags complete to nothing.
var flagCompletions = map[string]cobra.CompletionFunc{
	"out":       folders,
	"models":    folders,
	"upper":     filesEndingIn("csv"),
	"pin":       anyFile,
	"device":    words(hardware.Auto, hardware.CPU, hardware.CUDA),
	"precision": words("bf16", "fp16", "fp32"),
	"kernels":   words("general", "resident"),
	"reasoning": words(certificate.Mixture, certificate.Joint, certificate.None),
	"bounds":    words(certificate.Exact, certificate.Theorem1),
	"part":      words("training", "test", "attacked"),
	"method":    words(certificate.Names()...),
	"set": cobra.FixedCompletions([]string{
		"attack.limit=", "attack.steps=", "conformal.alpha=", "conformal.methods=", "conformal.radii=", "data.limit=", "data.path=",
		"knowledge.weight=", "precision=", "seed=", "smoothing.draws=", "smoothing.keep_draws=", "smoothing.sigma=",
		"split.calibration=", "split.repeats=",
	}, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
}

// addCompletions tells the scripts of colep completion what a command's words are.
func addCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := flagCompletions[flag.Name]
		if complete == nil {
			complete = cobra.NoFileCompletions
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // fails only for a flag that has its own
	})
	names := strings.Fields(cmd.Use)[1:]
	if end := slices.IndexFunc(names, func(name string) bool { return name == ">" || strings.HasPrefix(name, "--") }); end >= 0 {
		names = names[:end]
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, given []string, partial string) ([]cobra.Completion, cobra.ShellCompDirective) {
		for i, name := range names {
			name, repeats := strings.CutSuffix(name, "...")
			if complete := argumentCompletions[name]; complete != nil && (i == len(given) || repeats && i < len(given)) {
				return complete(cmd, given, partial)
			}
		}
		return cobra.NoFileCompletions(cmd, given, partial)
	}
}
