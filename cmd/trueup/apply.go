package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/report"
	"trueup/internal/resource"
	"trueup/internal/resume"
)

func applyCommand() *cobra.Command {
	return runCommand(false, &cobra.Command{
		Use:   "apply [PATH]",
		Short: "Make the changes that bring this machine to the declared state",
		Long: `Make the changes that bring this machine to the declared state.

PATH is a directory of .hcl files, or one file; the default is the working directory.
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
	opts := engine.Options{Plan: plan}
	source, flags := sourceFlags(cmd), cmd.Flags()
	flags.StringArrayVar(&opts.Targets, "target", nil, "run only the resource or module at `ADDRESS`, and what it depends on")
	flags.StringSliceVar(&opts.Tags, "tag", nil, "run only the resources with `TAG`, and what they depend on")
	flags.StringVar(&opts.StateDir, "state-dir", "", "keep the journal and backups in `DIR` (default $TRUEUP_STATE_DIR, /var/lib/trueup or ~/.local/state/trueup)")
	flags.StringArrayVar(&opts.Forget, "forget", nil, "drop the refresh that is owed to `ADDRESS`")
	var (
		allowRestart = flags.Bool("allow-restart", false, `also restart services that have restart = "manual"`)
		allowReboot  = flags.Bool("allow-reboot", false, "reboot if a reboot block calls for it, and go on afterwards")
		asJSON       = flags.Bool("json", false, "print the report as one JSON document")
		asEvents     = flags.Bool("events", false, "print each event as a line of JSON")
		verbose      = flags.BoolP("verbose", "v", false, "also list the resources that had nothing to do")
		detailed     = flags.Bool("detailed-exitcode", false, "exit with 2 if there are changes, made or pending")
	)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var reporter report.Reporter
		switch {
		case *asJSON && *asEvents:
			return errors.New("give --json or --events, not both; the last event holds the document")
		case *asJSON:
			reporter = report.Document(os.Stdout, os.Stderr)
		case *asEvents:
			reporter = report.Events(os.Stdout)
		default:
			reporter = report.Text(os.Stdout, os.Stderr, *verbose)
		}
		opts.StateDir = cmp.Or(opts.StateDir, os.Getenv("TRUEUP_STATE_DIR"))
		if *allowRestart {
			opts.Allow = append(opts.Allow, resource.AllowRestart)
		}
		if *allowReboot {
			opts.Allow = append(opts.Allow, resource.AllowReboot)
		}
		result, err := run(source(args), opts, reporter)
		switch {
		case err != nil:
			return err
		case *detailed && result.Summary.Changed+result.Summary.Deferred+len(result.Owed) > 0:
			return exitChanges
		}
		return nil
	}
	return cmd
}

// run runs the engine, and reboots the machine if the run stopped for that.
func run(src engine.Source, opts engine.Options, reporter report.Reporter) (*resource.Report, error) {
	opts.BeforeReboot = resume.Arrange(src, opts)
	result := runUntilSignalled(src, opts, reporter)
	err := reporter.Close()
	if result.Reboot != "" {
		err = errors.Join(err, resume.Reboot())
	}
	if err == nil && !result.Success {
		err = exitFailure
	}
	return result, err
}

// runUntilSignalled lets the changes in hand finish at the first signal, and ends them at the second.
func runUntilSignalled(src engine.Source, opts engine.Options, reporter report.Reporter) *resource.Report {
	var (
		mu   sync.Mutex
		over bool
	)
	opts.Events = func(e resource.Event) {
		mu.Lock()
		defer mu.Unlock()
		if !over {
			reporter.Event(e)
			over = e.Type == resource.RunFinished
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stop := make(chan struct{})
	opts.Stop = stop

	// A reader that goes away, as in "trueup apply | head", must not kill us in mid-change.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		close(stop)
		note := resource.NewEvent(resource.Progress)
		note.Message = "stopping after the changes in hand; interrupt again to end those too"
		opts.Events(note)
		for second := range signals {
			if second != syscall.SIGHUP { // a terminal that closes may send more than one
				cancel(errors.New("interrupted twice"))
				signal.Stop(signals)
			}
		}
	}()
	return engine.Run(ctx, src, opts)
}
