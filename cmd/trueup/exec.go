package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [[user@]host[:port]…] -- COMMAND…",
		Short: "Run a command on other machines, over SSH",
		Long: `Run a command on other machines, over SSH, and show each distinct output once.

One word after -- is shell. Several are a program and its arguments, which no shell reads. Without hosts,
it takes all of the inventory's. Ctrl-C ends the command on each host.`,
		Annotations: map[string]string{takesEmptyArguments: "in the command"},
	}
	hosts := addHostFlags(cmd)
	command := &push.Command{}
	flags := cmd.Flags()
	flags.StringVar(&hosts.opts.Spec.Inventory, "inventory", "", "take hosts from `FILE` (default inventory.hcl in the working directory)")
	asJSON := flags.Bool("json", false, "print one JSON document")
	timeoutFlag(cmd, &command.Timeout)
	flags.Lookup("timeout").Usage = "end the command on a host where it takes longer than this, such as 5m"

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		switch {
		case dash < 0 || dash == len(args):
			return errors.New("give the command after --, as in trueup exec web1 -- uptime")
		case slices.ContainsFunc(args[:dash], isBlank):
			return errors.New("the name of a host is empty; give it a value, or leave it out")
		case isBlank(args[dash]):
			return errors.New("the command is empty")
		}
		hosts.opts.Hosts = args[:dash]
		for _, word := range args[dash:] {
			command.Words = append(command.Words, []byte(word))
		}
		answers, err := hosts.collect(push.Errand{Command: command})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return exitForHosts(answers.Success, answers.WriteJSON(os.Stdout))
		}
		report.Diagnostics(os.Stderr, answers.Diagnostics)
		return exitForHosts(answers.Success, answers.WriteOutput(os.Stdout))
	}
	return cmd
}
