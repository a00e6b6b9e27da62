package main

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"colep/internal/hardware"
)

func addSetFlag(cmd *cobra.Command, overrides *[]string) {
	cmd.Flags().StringArrayVar(overrides, "set", nil, "override a setting, as `key.path=value` in YAML (repeatable)")
}

// addDeviceFlags also makes the command hand over to colep-gpu when a GPU is
// wanted and present.
func addDeviceFlags(cmd *cobra.Command, device *string, threads *int) {
	const mostThreads = 4096
	cmd.Flags().StringVar(device, "device", hardware.Auto, "auto, cpu, cuda (every visible GPU) or cuda:N")
	cmd.Flags().IntVar(threads, "threads", 0, "CPU threads (default: all that the process may use)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *threads < 0 || *threads > mostThreads {
			return badFlag("threads", "%d is not between 1 and %d", *threads, mostThreads)
		}
		kind, _, err := hardware.Parse(*device)
		if err != nil || kind == hardware.CPU {
			return err
		}
		if err := hardware.HandOver(); err != nil && kind == hardware.CUDA {
			return fmt.Errorf("--device %s: %w", *device, err)
		} else if err != nil {
			logrus.Infof("using the CPU: %v", err)
		}
		return nil
	}
}
