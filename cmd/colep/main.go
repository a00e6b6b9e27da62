// Command colep gives label sets that hold the true label with a chosen
// probability, even under an ℓ2 attack.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"colep/internal/input/badinput"
	"colep/internal/shell"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
)

const (
	exitFailure  = 1
	exitBadInput = 2
)

// commands is filled by each command's file.
var commands []func() *cobra.Command

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGUSR1)
	// A second Ctrl-C ends the process at once; a scheduler's second signal does not.
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
	code := execute(ctx)
	stop()
	os.Exit(code)
}

func execute(ctx context.Context) int {
	var quiet, parsed bool
	root := &cobra.Command{
		Use:   "colep",
		Short: "Certifiably robust conformal prediction, with logic rules",
		Long: "colep gives label sets that hold the true label with probability 1 − α, even under an ℓ2 attack.\n" +
			"Start with: colep demo",
		Version:       describeVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			logrus.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, TimestampFormat: "15:04:05", DisableQuote: true})
			if quiet {
				logrus.SetLevel(logrus.WarnLevel)
			}
			err := cmd.ValidateRequiredFlags()
			parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().BoolVarP(&quiet, "quiet", "q", false, "log only warnings, and show no progress")
	for _, command := range commands {
		cmd := command()
		addCompletions(cmd)
		root.AddCommand(cmd)
	}
	stdout := &watchedWriter{w: os.Stdout}
	root.SetOut(stdout)
	cmd, err := root.ExecuteContextC(ctx)
	if stdout.err != nil {
		fmt.Fprintln(os.Stderr, "colep:", stdout.err)
		return exitFailure
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "colep:", withFlags(err.Error()))
	if !parsed {
		fmt.Fprintf(os.Stderr, "usage: %s (see %s --help)\n", cmd.UseLine(), cmd.CommandPath())
		return exitBadInput
	}
	if fault, ok := errors.AsType[*badinput.Error](err); ok {
		if fault.Remedy != nil {
			fmt.Fprintln(os.Stderr, "To mend this, run:", shell.Join(fault.Remedy...))
		}
		return exitBadInput
	}
	return exitFailure
}

// watchedWriter keeps its first error, so that no command succeeds with its output lost.
type watchedWriter struct {
	w   io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.w.Write(p)
	}
	return n, w.err
}

// badFlag is an error about a flag's value.
func badFlag(name, format string, args ...any) error {
	return badinput.Position{File: "--" + name}.Errorf(format, args...)
}
