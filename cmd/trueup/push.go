package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"trueup/internal/event"
	"trueup/internal/input/secret"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
)

func pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push PATH [[user@]host[:port]…]",
		Short: "Apply the states on other machines, over SSH",
		Long: `Apply the states on other machines, over SSH.

It runs your own ssh, once for each host, and a host needs only a POSIX shell. Without hosts, it
takes all of the inventory's. Ctrl-C lets each host finish its changes in progress; a second ends those too.`,
		Args: cobra.MinimumNArgs(1),
	}
	hosts := addHostFlags(cmd)
	opts := &hosts.opts
	spec := specFlags(cmd)
	shared := addRunFlags(cmd)
	reviewed := addReviewFlags(cmd)
	flags := cmd.Flags()
	plan := flags.Bool("plan", false, "show what would change, and change nothing")
	flags.DurationVar(&opts.RebootTimeout, "reboot-timeout", 10*time.Minute, "how long a host may take to come back from a reboot")
	flags.BoolVar(&opts.NoLoginCheck, "no-login-check", false, "keep changes to sshd, sudo, the firewall and the like without proving that a new login works")
	flags.StringVar(&opts.BeforeHost, "before-host", "", "run `COMMAND` here before a host's first change, with $TRUEUP_HOST")
	flags.StringVar(&opts.AfterHost, "after-host", "", "run `COMMAND` here once a host that was drained has succeeded")

	flags.Lookup("timeout").Usage = "stop and fail a host whose run takes longer than this, such as 30m"

	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		opts.Settings, err = shared.settings(*plan)
		if err != nil {
			return err
		}
		if err := checkHostPaths(opts.Settings.StateDir, opts.Settings.MetricsFile); err != nil {
			return err
		}
		spec.Path = args[0]
		opts.Hosts = args[1:]
		opts.Spec = *spec
		if err := hosts.askForSudo(); err != nil {
			return err
		}
		fleet, err := pushReviewed(*opts, shared, reviewed)
		switch {
		case err != nil:
			return err
		case !fleet.Success:
			return exitFailure
		case shared.detailed && fleet.HasChanges():
			return exitChanges
		}
		return nil
	}
	return cmd
}

func sudoPassword(atTerminal bool) (password []byte, err error) {
	if atTerminal {
		password, err = secret.Ask("Password for sudo: ")
	} else {
		password, _ = bufio.NewReader(os.Stdin).ReadBytes('\n')
		if len(password) == 0 { // it need not end in a newline
			err = errors.New("standard input is empty")
		}
	}
	return append([]byte{}, bytes.TrimRight(password, "\r\n")...), err
}

func pushAndReport(opts push.Options, flags *runFlags, out io.Writer) (*report.Fleet, error) {
	return followFleet(push.Run, opts, flags, out)
}

// followFleet does a command's work on its hosts, and shows the progress and then the report.
func followFleet(do func(context.Context, push.Options) *report.Fleet, opts push.Options, flags *runFlags, out io.Writer) (*report.Fleet, error) {
	progress := report.NewProgress(os.Stderr)
	stream := report.Events(out)
	events := event.NewStream(progress.Event)
	if flags.events {
		events = event.NewStream(stream.Event)
	}
	opts.Events = events.Send
	fleet := do(listen(events), opts)
	progress.Close()
	switch {
	case flags.events:
		return fleet, errors.Join(stream.Close(), report.PushFinished(out, fleet))
	case flags.json:
		return fleet, fleet.WriteJSON(out)
	}
	return fleet, fleet.WriteText(out, os.Stderr, flags.verbose)
}

// pushAgentCommand is what a push starts on a target.
func pushAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    push.AgentCommand + " DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(_ *cobra.Command, args []string) error { return push.Serve(args[0], os.Stdin, os.Stdout) },
	}
}

// pushTerminalCommand is what a push starts on a target whose sudo wants a terminal.
func pushTerminalCommand() *cobra.Command {
	return &cobra.Command{
		Use:                push.TerminalCommand + " DIR COMMAND…",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			code, err := push.WithTerminal(args[0], args[1:])
			if err == nil && code != 0 {
				return exitCode(code)
			}
			return err
		},
	}
}
