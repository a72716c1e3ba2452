package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
)

// timeLimit is the value of --timeout.
type timeLimit time.Duration

// Set implements pflag.Value.
func (l *timeLimit) Set(text string) error {
	limit, err := time.ParseDuration(text)
	if err != nil || limit < 0 {
		return errors.New("it is a time with a unit, such as 90s or 1h30m")
	}
	*l = timeLimit(limit)
	return nil
}

// Type implements pflag.Value.
func (*timeLimit) Type() string { return "duration" }

func (l *timeLimit) String() string {
	if *l == 0 {
		return "0"
	}
	return time.Duration(*l).String()
}

func timeoutFlag(cmd *cobra.Command, limit *time.Duration) {
	cmd.Flags().Var((*timeLimit)(limit), "timeout", "stop and fail if the run takes longer than this, such as 30m")
}
