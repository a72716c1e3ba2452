package main

import (
	"bytes"
	"encoding/json"

	"github.com/spf13/cobra"

	"trueup/engine"
)

func factsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "facts [NAME]",
		Short: "Print what states can know about this machine",
		Long: `Print what states can know about this machine, as JSON.

With a NAME such as os or os.id, print only that. A lone string is printed bare, unless --json is given.`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON for a lone string too")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		facts, diags := engine.Facts(argOr(args, 0, ""))
		if err := diagnose(diags); err != nil {
			return err
		}
		var text string
		if !*asJSON && facts[0] == '"' && json.Unmarshal(facts, &text) == nil {
			return say(text + "\n")
		}
		var indented bytes.Buffer
		if err := json.Indent(&indented, facts, "", "  "); err != nil {
			return err
		}
		return say(indented.String() + "\n")
	}
	return cmd
}
