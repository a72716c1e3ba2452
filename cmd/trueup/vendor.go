package main

import (
	"errors"

	"github.com/spf13/cobra"

	"trueup/internal/job"
)

// vendorCommand is how the operator makes a revision.
func vendorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "vendor PATH", Hidden: true, Args: cobra.ExactArgs(1)}
	spec := specFlags(cmd)
	name := cmd.Flags().String("name", "", "the `NAME` that the states are to have")
	out := cmd.Flags().String("out", "", "the new `DIR` to copy them into")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *name == "" || *out == "" {
			return errors.New("give --name and --out")
		}
		spec.Path = args[0]
		return validateAsJSON(job.Vendor(cmd.Context(), *spec, *name, *out))
	}
	return cmd
}
