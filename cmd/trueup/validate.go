package main

import (
	"context"
	"errors"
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

It makes every check that apply makes before its first change, with this machine's facts.
With --all-hosts it checks the states for each host of the inventory, and connects to none.`,
	}
	spec := localSpecFlags(cmd)
	anywhere := cmd.Flags().Bool("unknown-facts", false, "check them as push does: for any machine, and with the values of each host of the inventory")
	allHosts := cmd.Flags().Bool("all-hosts", false, "as --unknown-facts, and it is an error if there is no inventory")
	noSecrets := cmd.Flags().Bool("no-secrets", false, "with either of those, decrypt nothing, and take the values of secrets for unknown")
	asJSON := cmd.Flags().Bool("json", false, "print the result as one JSON document")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given := spec(args)
		given.NoSecrets = *noSecrets
		var (
			count int
			diags []diag.Diagnostic
		)
		switch {
		case *allHosts && given.Host != "":
			return errors.New("give --all-hosts or --host; --unknown-facts --host NAME checks one host")
		case *allHosts || *anywhere:
			count, diags = job.CheckAnywhere(cmd.Context(), given, *allHosts)
		case *noSecrets:
			return errors.New("--no-secrets needs --all-hosts or --unknown-facts")
		default:
			count, diags = checkHere(cmd.Context(), given)
		}
		if *asJSON {
			return validateAsJSON(diags)
		}
		if err := diagnose(diags); err != nil {
			return err
		}
		noun := "resources"
		if count == 1 {
			noun = "resource"
		}
		return say(fmt.Sprintf("Valid: %d %s.\n", count, noun))
	}
	return cmd
}

// checkHere returns how many resources the states have on this machine.
func checkHere(ctx context.Context, spec job.Spec) (int, []diag.Diagnostic) {
	states, diags := job.Load(ctx, spec)
	if states == nil {
		return 0, diags
	}
	return len(states.Nodes()), diags
}

func validateAsJSON(diags []diag.Diagnostic) error {
	return exitFor(follow(report.Document(os.Stdout, os.Stderr), 0, func(context.Context, func(event.Event)) *event.Report {
		result := event.NewReport("validate")
		result.Prepend(diags)
		return result
	}))
}
