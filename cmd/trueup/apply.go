package main

import (
	"cmp"
	"errors"
	"os"
	"sync"

	"github.com/spf13/cobra"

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
Ctrl-C finishes the changes in hand, stops and reports. A second Ctrl-C ends those too.`,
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
	cmd.Flags().BoolVar(&flags.RetryRolledBack, "retry-rolled-back", false, "try a fetched revision again that was rolled back here")
	var root string
	if plan {
		cmd.Flags().StringVar(&root, "root", "", "plan a bake of the image in `DIR`; bake --plan takes all of a bake's flags")
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := flags.settings(plan)
		switch {
		case err != nil:
			return err
		case cmd.Flags().Changed("root") && root == "":
			return errEmptyRoot
		case root != "":
			return bakeAndReport(new(spec(args)), bake.Options{Settings: settings, Root: root}, flags, "")
		}
		settings.StateDir = cmp.Or(settings.StateDir, os.Getenv("TRUEUP_STATE_DIR"))
		result, err := run(spec(args), settings, flags.reporter())
		if err == nil && flags.detailed && result.HasChanges() {
			return exitChanges
		}
		return err
	}
	return cmd
}

// run runs the states here, and reboots the machine if the run stopped for that.
func run(spec job.Spec, settings job.Settings, reporter report.Reporter) (*event.Report, error) {
	events := untilOver(reporter.Event)
	ctx, interrupts := job.Listen(func() { events(stopping()) })
	result := job.Run(ctx, spec, settings, job.Controls{Stop: interrupts.Stop, Events: events, BeforeReboot: resume.Arrange(spec, settings)})
	err := reporter.Close()
	if result.Reboot != "" {
		err = errors.Join(err, resume.Reboot())
	}
	if err == nil && !result.Success {
		err = exitFailure
	}
	return result, err
}

func stopping() event.Event {
	note := event.New(event.Progress)
	note.Message = "stopping after the changes in hand; interrupt again to end those too"
	return note
}

// untilOver lets events come from anywhere, and drops any that come after a run's last.
func untilOver(take func(event.Event)) func(event.Event) {
	var (
		mu   sync.Mutex
		over bool
	)
	return func(e event.Event) {
		mu.Lock()
		defer mu.Unlock()
		if !over {
			take(e)
			over = e.Type == event.RunFinished
		}
	}
}
