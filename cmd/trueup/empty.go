package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An empty value mostly comes from a shell variable that is not set. It must not pass for a flag or
// an argument that was left out, since that means all resources, this machine or the working directory.

// takesEmptyArguments is the annotation of a command whose arguments may be empty.
const takesEmptyArguments = "takes empty arguments"

// commaLists are the flags that take lists with commas, beside those that pflag splits itself.
var commaLists = []string{"limit", "sls"}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// isBlankItem also holds for an exclusion of nothing, as in --limit '!'.
func isBlankItem(item string) bool { return isBlank(strings.TrimPrefix(item, "!")) }

// refuseEmpty checks a command line that has been parsed for cmd. It parses it again, because a
// flag that is repeated keeps no trace of an empty value.
func refuseEmpty(cmd *cobra.Command, line, args []string) error {
	if cmd.DisableFlagParsing || cmd.Hidden { // a hidden command's line is written by a program of ours
		return nil
	}
	if i := slices.IndexFunc(args, isBlank); i >= 0 && cmd.Annotations[takesEmptyArguments] == "" {
		return fmt.Errorf("argument %d is empty; give it a value, or leave it out: %s", i+1, cmd.UseLine())
	}
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	return flags.ParseAll(line, func(flag *pflag.Flag, value string) error {
		isList := flag.Value.Type() == "stringSlice" || slices.Contains(commaLists, flag.Name)
		switch {
		case isBlank(value):
			return fmt.Errorf("--%s is empty; give it a value, or leave the flag out", flag.Name)
		case isList && slices.ContainsFunc(strings.Split(value, ","), isBlankItem):
			return fmt.Errorf("--%s %s has an empty item; give it a value, or leave it out", flag.Name, value)
		}
		return nil
	})
}
