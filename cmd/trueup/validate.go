package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [PATH]",
		Short: "Check the states for errors, and run nothing",
		Long: `Check the states for errors, and run nothing.

It makes every check that apply makes before its first change, with this machine's facts.`,
	}
	spec := localSpecFlags(cmd)
	anywhere := cmd.Flags().Bool("unknown-facts", false, "check them as push does: for any machine, and with the values of each host of the inventory")
	asJSON := cmd.Flags().Bool("json", false, "print the result as one JSON document")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		load := job.Load
		if *anywhere {
			load = job.LoadAnywhere
		}
		states, diags := load(cmd.Context(), spec(args))
		if *asJSON {
			return validateAsJSON(diags)
		}
		if err := diagnose(diags); err != nil {
			return err
		}
		count := len(states.Nodes())
		noun := "resources"
		if count == 1 {
			noun = "resource"
		}
		return say(fmt.Sprintf("Valid: %d %s.\n", count, noun))
	}
	return cmd
}

func validateAsJSON(diags []diag.Diagnostic) error {
	return exitFor(follow(report.Document(os.Stdout, os.Stderr), 0, func(context.Context, func(event.Event)) *event.Report {
		result := event.NewReport("validate")
		result.Prepend(diags)
		return result
	}))
}
