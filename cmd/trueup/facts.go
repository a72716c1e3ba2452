package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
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
	hosts := addFleetFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if name := argOr(args, 0, ""); hosts.picksHosts() {
			rows := func(a report.Answer) [][]string { return factRows(name, a.Facts) }
			return hosts.ask(push.Errand{Facts: []string{name}}, *asJSON, report.Table{Columns: []string{"FACT", "VALUE"}, Rows: rows})
		}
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

// factRows returns the name and the value of each fact within one. A string is bare, and a list is JSON.
func factRows(name string, value json.RawMessage) (rows [][]string) {
	var inner map[string]json.RawMessage
	var text *string
	switch {
	case json.Unmarshal(value, &inner) == nil && len(inner) > 0:
		for _, key := range slices.Sorted(maps.Keys(inner)) {
			rows = append(rows, factRows(strings.TrimPrefix(name+"."+key, "."), inner[key])...)
		}
		return rows
	case json.Unmarshal(value, &text) == nil && text != nil:
		return [][]string{{name, *text}}
	}
	return [][]string{{name, string(value)}}
}
