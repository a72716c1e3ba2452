package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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
	var opts push.Options
	spec := specFlags(cmd)
	shared := addRunFlags(cmd)
	reviewed := addReviewFlags(cmd)
	flags := cmd.Flags()
	plan := flags.Bool("plan", false, "show what would change, and change nothing")
	askSudo := flags.Bool("ask-sudo-pass", false, "ask once for sudo's password, or read it from standard input")
	flags.StringArrayVar(&opts.Limits, "limit", nil, "only the hosts that match `GLOB,GROUP,!GLOB`")
	flags.StringVarP(&opts.SSH.Config, "ssh-config", "F", "", "give ssh this configuration `FILE`")
	flags.StringArrayVarP(&opts.SSH.Identities, "identity-file", "i", nil, "give ssh this private key `FILE`")
	flags.StringArrayVarP(&opts.SSH.Options, "ssh-option", "o", nil, "give ssh this `OPTION`")
	flags.BoolVar(&opts.SSH.NoSudo, "no-sudo", false, "run as the user who logs in")
	flags.DurationVar(&opts.SSH.ConnectTimeout, "connect-timeout", 30*time.Second, "how long a login may take")
	flags.DurationVar(&opts.RebootTimeout, "reboot-timeout", 10*time.Minute, "how long a host may take to come back from a reboot")
	flags.IntVar(&opts.Parallel, "parallel", 20, "run on `N` hosts at a time")
	flags.Var(&opts.Batch, "batch", "finish `N` or N% of the hosts before the next ones begin")
	flags.Var(&opts.MaxFailures, "max-failures", "begin no more hosts once more than `N` or N% have failed (default 0 with --batch)")
	flags.StringVar(&opts.BeforeHost, "before-host", "", "run `COMMAND` here before a host's first change, with $TRUEUP_HOST")
	flags.StringVar(&opts.AfterHost, "after-host", "", "run `COMMAND` here once a host that had changes has succeeded")

	flags.Lookup("timeout").Usage = "stop and fail a host whose run takes longer than this, such as 30m"

	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		opts.Settings, err = shared.settings(*plan)
		if err != nil {
			return err
		}
		for _, file := range []string{opts.Settings.StateDir, opts.Settings.MetricsFile} {
			if file != "" && !path.IsAbs(file) {
				return fmt.Errorf("%s is a path on the hosts, so it must be a whole one", file)
			}
		}
		spec.Path = args[0]
		opts.Hosts = args[1:]
		opts.MayAsk = term.IsTerminal(int(os.Stdin.Fd()))
		opts.Spec = *spec
		if *askSudo {
			opts.SSH.SudoPassword, err = sudoPassword(opts.MayAsk)
			if err != nil {
				return fmt.Errorf("read sudo's password: %w", err)
			}
		}
		fleet, err := pushReviewed(opts, shared, reviewed)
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
	progress := report.NewProgress(os.Stderr)
	stream := report.Events(out)
	events := event.NewStream(progress.Event)
	if flags.events {
		events = event.NewStream(stream.Event)
	}
	opts.Events = events.Send
	fleet := push.Run(listen(events), opts)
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
