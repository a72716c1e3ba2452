package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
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
	hosts := addFleetFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := shown.settings(*plan)
		if err != nil {
			return err
		}
		if hosts.picksHosts() {
			hosts.opts.Settings = settings
			return undoOnHosts(hosts, &push.UndoErrand{Run: argOr(args, 0, ""), Force: what.Force}, shown)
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

func undoOnHosts(hosts *hostFlags, e *push.UndoErrand, shown *runFlags) error {
	stateDir, err := hosts.stateDir()
	if err != nil {
		return err
	}
	if err := cmp.Or(checkHostPaths(stateDir.Flag), hosts.askForSudo()); err != nil {
		return err
	}
	undo := func(ctx context.Context, opts push.Options) *report.Fleet {
		return push.Undo(ctx, opts, push.Errand{Undo: e, StateDir: stateDir})
	}
	fleet, err := followFleet(undo, hosts.opts, shown, os.Stdout)
	return exitForHosts(fleet.Success, err)
}
