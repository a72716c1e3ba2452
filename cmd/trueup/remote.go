package main

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/mode/push"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// hostFlags say which hosts to reach, how, and how many at a time.
type hostFlags struct {
	opts    push.Options
	askSudo bool
	// set has only these flags, and cmd all of the command's.
	set *pflag.FlagSet
	cmd *cobra.Command
}

// addHostFlags adds those that push shares with every other command that reaches hosts.
func addHostFlags(cmd *cobra.Command) *hostFlags {
	f := &hostFlags{set: pflag.NewFlagSet("", pflag.ContinueOnError), cmd: cmd}
	opts := &f.opts
	flags := f.set
	flags.BoolVar(&f.askSudo, "ask-sudo-pass", false, "ask once for sudo's password, or read it from standard input")
	flags.StringArrayVar(&opts.Limits, "limit", nil, "only the hosts that match `GLOB,GROUP,!GLOB`")
	flags.StringVarP(&opts.SSH.Config, "ssh-config", "F", "", "give ssh this configuration `FILE`")
	flags.StringArrayVarP(&opts.SSH.Identities, "identity-file", "i", nil, "give ssh this private key `FILE`")
	flags.StringArrayVarP(&opts.SSH.Options, "ssh-option", "o", nil, "give ssh this `OPTION`")
	flags.BoolVar(&opts.SSH.NoSudo, "no-sudo", false, "run as the user who logs in")
	flags.DurationVar(&opts.SSH.ConnectTimeout, "connect-timeout", 30*time.Second, "how long a login may take")
	flags.IntVar(&opts.Parallel, "parallel", 20, "run on `N` hosts at a time")
	flags.Var(&opts.Batch, "batch", "finish `N` or N% of the hosts before the next ones begin")
	flags.Var(&opts.MaxFailures, "max-failures", "begin no more hosts once more than `N` or N% have failed (default 0 in batches)")
	cmd.Flags().AddFlagSet(flags)
	return f
}

// addFleetFlags lets a command that is about this machine answer for the hosts of an inventory.
func addFleetFlags(cmd *cobra.Command) *hostFlags {
	f := addHostFlags(cmd)
	cmd.Flags().StringVar(&f.opts.Spec.Inventory, "inventory", "", "act on the hosts of the inventory `FILE`, and not on this machine")
	cmd.Flags().Lookup("limit").Usage = "act on the hosts of the inventory that match `GLOB,GROUP,!GLOB`, and not on this machine"
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		f.set.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && !f.picksHosts() {
				err = fmt.Errorf("--%s is for other hosts; pick them with --limit or --inventory", flag.Name)
			}
		})
		return err
	}
	return f
}

func (f *hostFlags) picksHosts() bool { return f.opts.Limits != nil || f.opts.Spec.Inventory != "" }

// askForSudo reads sudo's password if it is to be given.
func (f *hostFlags) askForSudo() (err error) {
	f.opts.MayAsk = term.IsTerminal(int(os.Stdin.Fd()))
	if !f.askSudo {
		return nil
	}
	f.opts.SSH.SudoPassword, err = sudoPassword(f.opts.MayAsk)
	if err != nil {
		return fmt.Errorf("read sudo's password: %w", err)
	}
	return nil
}

// checkHostPaths refuses relative paths, which have nothing to start at on a host.
func checkHostPaths(files ...string) error {
	for _, file := range files {
		if file != "" && !path.IsAbs(file) {
			return fmt.Errorf("%s is a path on the hosts, so it must be a whole one", file)
		}
	}
	return nil
}

// stateDir returns where the hosts keep their runs: in --state-dir, or else where the states that are
// beside the inventory or in the working directory say.
func (f *hostFlags) stateDir() (statedir.Choice, error) {
	choice := statedir.Choice{Flag: f.cmd.Flags().Lookup("state-dir").Value.String()}
	if choice.Flag != "" {
		return choice, nil
	}
	for _, dir := range []string{filepath.Dir(f.opts.Spec.Inventory), "."} {
		states := engine.Inspect(job.NewSource(dir))
		if states.StateDirUnknown || states.StateDirVaries {
			return choice, fmt.Errorf("the state_dir of the states in %s is not a plain absolute path, or cannot be read; name the hosts' with --state-dir", dir)
		}
		if states.StateDir != "" || dir == "." {
			choice.Declared = states.StateDir
			break
		}
	}
	return choice, nil
}

// ask gives the hosts an errand, and prints their answers in a table or as JSON.
func (f *hostFlags) ask(e push.Errand, asJSON bool, table report.Table) error {
	answers, err := f.collect(e)
	switch {
	case err != nil:
		return err
	case asJSON:
		return exitForHosts(answers.Success, answers.WriteJSON(os.Stdout))
	}
	report.Diagnostics(os.Stderr, answers.Diagnostics)
	return exitForHosts(answers.Success, answers.WriteTable(os.Stdout, table))
}

func (f *hostFlags) collect(e push.Errand) (*report.Answers, error) {
	if err := cmp.Or(checkHostPaths(e.StateDir.Flag), f.askForSudo()); err != nil {
		return nil, err
	}
	progress := report.NewLiveProgress(os.Stderr)
	defer progress.Close()
	events := event.NewStream(progress.Event)
	f.opts.Events = events.Send
	ctx, _ := job.Listen(f.cmd.Context(), func() { events.Send(event.NewProgress("stopping")) })
	return push.Ask(ctx, f.opts, f.cmd.Name(), e), nil
}

// exitForHosts returns err, or else the exit code of a command that has not succeeded on all hosts.
func exitForHosts(success bool, err error) error {
	if err == nil && !success {
		return exitFailure
	}
	return err
}
