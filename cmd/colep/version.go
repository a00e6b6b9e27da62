package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"colep/internal/run/folder"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, versionCommand) }

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the format of run folders that it writes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "colep version", describeVersion())
			return err
		},
	}
}

// describeVersion gives the tag or commit that go build found in the clone.
func describeVersion() string {
	name := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		name = build.Main.Version
	}
	return fmt.Sprintf("%s (run folder format %d, %s, %s/%s)", name, folder.RunFormat, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
