package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// adviceOnRepeat is "" for a flag whose last value may replace the others, as a limit's does.
func adviceOnRepeat(name string) string {
	switch name {
	case "inventory":
		return "put the inventories in one directory, and give that"
	case "before-host", "after-host":
		return "join the commands with &&"
	case "pillar":
		return "put the values in one mapping"
	case "host", "checksum", "expect", "ssh-config", "saltenv", "pillarenv":
		return "give only one"
	}
	return ""
}

// refuseRepeated checks a command line that has been parsed for cmd, for a value that a later one has replaced.
func refuseRepeated(cmd *cobra.Command, line []string) error {
	if cmd.DisableFlagParsing || cmd.Hidden || cmd.Name() == "salt-call" { // Salt's own takes the last
		return nil
	}
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	return flags.ParseAll(line, func(flag *pflag.Flag, value string) error {
		advice := adviceOnRepeat(flag.Name)
		if last := flag.Value.String(); advice != "" && flag.Value.Type() == "string" && value != last {
			return fmt.Errorf("--%s is given more than once, and takes one value; %s", flag.Name, advice)
		}
		return nil
	})
}
