package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/internal/mode/logincheck"
)

// loginTimerCommand is what a push leaves running on a host until a new login has worked. Its output goes to the system's journal.
func loginTimerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    logincheck.TimerCommand + " DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome, err := logincheck.Dir(args[0]).Await(cmd.Context())
			if outcome == nil || err != nil {
				return err
			}
			heading := []string{"No new login has followed a push, so its changes to logins are taken back:"}
			return say(strings.Join(slices.Concat(heading, outcome.Done, outcome.Failed), "\n") + "\n")
		},
	}
}
