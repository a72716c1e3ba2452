package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/mode/bake"
	"trueup/internal/mode/resume"
	"trueup/internal/ui/report"
)

func applyCommand() *cobra.Command {
	return runCommand(false, &cobra.Command{
		Use:   "apply [PATH]",
		Short: "Make the changes that bring this machine to the declared state",
		Long: `Make the changes that bring this machine to the declared state.

PATH is a directory of .hcl files, or one file; the default is the working directory. It may also be
a git URL, as URL//subdir?ref=main, or the URL of an archive with --checksum.
Ctrl-C finishes the changes in progress, stops and reports. A second Ctrl-C ends those too.`,
	})
}

func planCommand() *cobra.Command {
	return runCommand(true, &cobra.Command{
		Use:   "plan [PATH]",
		Short: "Show what apply would change, and change nothing",
		Long: `Show what apply would change, and change nothing.

Probes and guards do run. What depends on a change that has not been made yet is "deferred".`,
	})
}

// runCommand gives apply and plan their flags, which are the same.
func runCommand(plan bool, cmd *cobra.Command) *cobra.Command {
	spec := localSpecFlags(cmd)
	flags := addRunFlags(cmd)
	reviewed := addReviewFlags(cmd)
	cmd.Flags().BoolVar(&flags.RetryRolledBack, "retry-rolled-back", false, "try a fetched revision again that was rolled back here")
	if !plan {
		cmd.Flags().BoolVar(&flags.UndoOnFailure, "undo-on-failure", false, "if a resource fails, put the run's files back as trueup undo does")
	}
	var root string
	if plan {
		cmd.Flags().StringVar(&root, "root", "", "plan a bake of the image in `DIR`; bake --plan takes all of a bake's flags")
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := flags.settings(plan)
		switch {
		case err != nil:
			return err
		case root != "" && reviewed.isGiven():
			return errors.New("a bake cannot be held to a plan, so --root takes neither --out nor --expect")
		case root != "":
			return bakeAndReport(bakeStates(spec(args)), bake.Options{Settings: settings, Root: root}, flags, "")
		}
		result, err := runReviewed(spec(args), settings, flags, reviewed)
		if err == nil && flags.detailed && result.HasChanges() {
			return exitChanges
		}
		return err
	}
	return cmd
}

// run runs the states here, and reboots the machine if the run stopped for that.
func run(spec job.Spec, settings engine.Settings, reporter report.Reporter) (*event.Report, error) {
	result, err := follow(reporter, settings.Timeout, func(ctx context.Context, send func(event.Event)) *event.Report {
		return job.Run(ctx, spec, settings, engine.Hooks{Events: send, BeforeReboot: resume.Arrange(spec, settings)})
	})
	if result.Reboot != "" {
		err = errors.Join(err, resume.Reboot())
	}
	return result, exitFor(result, err)
}
