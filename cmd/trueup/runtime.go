package main

import (
	"os"

	"github.com/spf13/cobra"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h := host.NewReader()
		defer h.Close()
		chain := report.Chain{Parts: []kubelet.Part{}}
		if k, err := kubelet.Read(cmd.Context(), h, systemd.FullName(*unit), *flagsFile); err != nil {
			chain.Problems = []string{err.Error()}
		} else {
			chain.Parts, chain.Problems = k.Inspect(cmd.Context())
		}
		if err := chain.Write(os.Stdout, *asJSON); err != nil || len(chain.Problems) == 0 {
			return err
		}
		return exitFailure
	}
	return cmd
}
