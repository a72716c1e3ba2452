package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/report"
	"trueup/internal/resource"
)

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [PATH]",
		Short: "Check the states for errors, and run nothing",
		Long: `Check the states for errors, and run nothing.

It makes every check that apply makes before its first change, with this machine's facts.`,
	}
	source := sourceFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the result as one JSON document")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		states, diags := engine.Load(source(args))
		if *asJSON {
			return validateAsJSON(diags)
		} else if err := diagnose(diags); err != nil {
			return err
		}
		count, noun := len(states.Nodes()), "resources"
		if count == 1 {
			noun = "resource"
		}
		return say(fmt.Sprintf("Valid: %d %s.\n", count, noun))
	}
	return cmd
}

func validateAsJSON(diags []resource.Diagnostic) error {
	finished := resource.NewEvent(resource.RunFinished)
	finished.Report = resource.NewReport("validate")
	finished.Report.Diagnostics = diags
	finished.Report.Conclude()
	reporter := report.Document(os.Stdout, os.Stderr)
	reporter.Event(finished)
	if err := reporter.Close(); err != nil || finished.Report.Success {
		return err
	}
	return exitFailure
}
