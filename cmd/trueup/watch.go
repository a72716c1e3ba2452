package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"trueup/internal/job"
	"trueup/internal/mode/watch"
)

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [PATH]",
		Short: "Apply, and stay to repair what drifts",
		Long: `Apply, and stay to repair what drifts.

It learns of changes from inotify, systemd and the package database, and repairs them at once. An edit of the
states is taken up by the next full run: after --interval, on SIGHUP, or when someone applies them.
It waits for a pause, a package manager and any other run, and leaves alone what an undo or a rollback took back.`,
	}
	spec := localSpecFlags(cmd)
	shared := &runFlags{}
	opts := watch.Options{Interval: 30 * time.Minute, NewReporter: shared.reporter}
	flags := cmd.Flags()
	plan := flags.Bool("plan", false, "only report drift, and change nothing")
	flags.Var((*timeLimit)(&opts.Interval), "interval", "the time between two full runs")
	flags.Var((*timeLimit)(&opts.Splay), "splay", "add a random delay of up to this to each interval")
	flags.StringArrayVar(&opts.ExitOnChange, "exit-on-change", nil, "exit with 0 once `FILE` has changed, such as the watch's own unit")
	flags.StringVar(&shared.StateDir, "state-dir", "", "keep the journal and backups in `DIR` (default $TRUEUP_STATE_DIR, /var/lib/trueup or ~/.local/state/trueup)")
	flags.StringVar(&shared.MetricsFile, "metrics-file", "", "write the results to `FILE`, for Prometheus' textfile collector")
	flags.BoolVar(&shared.allowRestart, "allow-restart", false, `also restart services that have restart = "manual"`)
	flags.BoolVar(&shared.allowReboot, "allow-reboot", false, "reboot if a reboot block calls for it in a full run")
	flags.BoolVar(&shared.events, "events", false, "print each event as a line of JSON")
	flags.BoolVarP(&shared.verbose, "verbose", "v", false, "also list the resources that had nothing to do")
	flags.Var((*timeLimit)(&shared.Timeout), "timeout", "stop and fail a full run or a repair that takes longer than this, such as 30m")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if opts.Interval == 0 {
			return errors.New("--interval must be more than zero")
		}
		opts.Spec = spec(args)
		opts.Settings, err = shared.settings(*plan)
		for i := 0; i < len(opts.ExitOnChange) && err == nil; i++ {
			opts.ExitOnChange[i], err = filepath.Abs(opts.ExitOnChange[i])
		}
		if err != nil {
			return err
		}
		var ctx context.Context
		ctx, opts.RunNow = listenAsDaemon()
		err = watch.Run(ctx, opts)
		if errors.Is(err, watch.ErrReported) {
			return exitFailure
		}
		return err
	}
	return cmd
}

// listenAsDaemon returns a context that signals stop, and a channel for each SIGHUP. From a terminal, that one stops it too.
func listenAsDaemon() (context.Context, <-chan struct{}) {
	isDaemon := signal.Ignored(syscall.SIGHUP) || !term.IsTerminal(int(os.Stderr.Fd()))
	if isDaemon {
		signal.Ignore(syscall.SIGHUP)
	}
	ctx, _ := job.Listen(context.Background(), func() {})
	if !isDaemon {
		return ctx, nil
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	asked := make(chan struct{})
	go func() {
		for range signals {
			asked <- struct{}{}
		}
	}()
	return ctx, asked
}
