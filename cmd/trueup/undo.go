package main

import (
	"context"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/states"
)

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo [RUN]",
		Short: "Put back the files that a run altered, and refresh their watchers",
		Long: `Put back the files that a run altered, and refresh their watchers.

RUN is an id from trueup history, or its start. Without one, it is the latest run that did anything
and has not been undone; if that altered no file, nothing is restored. An undo that was cut off is
finished. The next apply makes the changes again, unless the states change or the machine is paused.`,
		Args: cobra.MaximumNArgs(1),
	}
	what := engine.Undoing{Types: states.Types(), Afterwards: states.AfterUndo}
	shown := &runFlags{verbose: true} // what cannot be undone is among the skipped
	stateDir := historyDirFlag(cmd)
	flags := cmd.Flags()
	plan := flags.Bool("plan", false, "show what would change, and change nothing")
	flags.BoolVar(&what.Force, "force", false, "also restore a file that has changed since, and what a damaged record still lists")
	flags.BoolVar(&shown.allowRestart, "allow-restart", false, `also restart services that have restart = "manual"`)
	flags.BoolVar(&shown.json, "json", false, "print the report as one JSON document")
	timeoutFlag(cmd, &shown.Timeout)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := shown.settings(*plan)
		if err != nil {
			return err
		}
		what.Dir, err = stateDir()
		if err != nil {
			return err
		}
		what.Run = argOr(args, 0, "")
		return exitFor(follow(shown.reporter(), settings.Timeout, func(ctx context.Context, send func(event.Event)) *event.Report {
			return engine.Undo(ctx, what, settings, engine.Hooks{Events: send})
		}))
	}
	return cmd
}
