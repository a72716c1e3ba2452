package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"trueup/internal/lang"
)

func version() string { return fmt.Sprintf("%s (%s/%s)", lang.Release(), runtime.GOOS, runtime.GOARCH) }

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return say("trueup " + version() + "\n") },
	}
}
