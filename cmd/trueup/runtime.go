package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"trueup/internal/clients/kubelet"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
)

func runtimeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runtime",
		Short: "Show kubelet, its proxy and its container runtime as they are live",
		Long: `Show kubelet, its proxy and its container runtime as they are live, and what is wrong between them.

It changes nothing. The exit code is 1 if anything is wrong.`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	unit := cmd.Flags().String("unit", "kubelet", "kubelet's `UNIT`")
	flagsFile := cmd.Flags().String("flags-file", "", "the environment `FILE` with kubelet's flags, if its unit does not lead to it")
	hosts := addFleetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if hosts.picksHosts() {
			if err := checkHostPaths(*flagsFile); err != nil {
				return err
			}
			table := report.Table{Columns: []string{"CHAIN", "PROBLEMS"}, Rows: chainRows}
			return hosts.ask(push.Errand{Runtime: &push.RuntimeErrand{Unit: *unit, FlagsFile: *flagsFile}}, *asJSON, table)
		}
		chain := report.NewChain(kubelet.InspectUnit(cmd.Context(), *unit, *flagsFile))
		if err := chain.Write(os.Stdout, *asJSON); err != nil || len(chain.Problems) == 0 {
			return err
		}
		return exitFailure
	}
	return cmd
}

func chainRows(a report.Answer) [][]string {
	var parts []string
	for _, p := range a.Parts {
		parts = append(parts, strings.TrimSpace(p.Name+" "+p.Version))
	}
	return [][]string{{cmp.Or(strings.Join(parts, " > "), "-"), cmp.Or(strings.Join(a.Problems, "; "), "-")}}
}
