package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"trueup/internal/event"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

// hostValues is what `trueup values --json` prints.
type hostValues struct {
	FormatVersion int              `json:"format_version"`
	Host          string           `json:"host"`
	Groups        []string         `json:"groups"`
	Values        []inventory.Leaf `json:"values"`
}

func valuesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "values HOST [PATH]",
		Short: "Show the values that a host gets, and where each comes from",
		Long: `Show the values that a host gets, and where each comes from. Secrets are not shown.

The inventory is that of --inventory, or inventory.hcl in PATH, which defaults to the working directory.`,
		Args: cobra.RangeArgs(1, 2),
	}
	spec := specFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec.Host = args[0]
		spec.Path = cmp.Or(argOr(args, 1, ""), ".")
		h, leaves, diags := job.Explain(cmd.Context(), *spec)
		if err := diagnose(diags); err != nil {
			return err
		}
		if *asJSON {
			return report.JSON(os.Stdout, hostValues{event.FormatVersion, h.Name, h.Groups, leaves})
		}
		var text strings.Builder
		fmt.Fprintf(&text, "Groups: %s\n\n", cmp.Or(strings.Join(h.Groups, ", "), "none"))
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, leaf := range leaves {
			if leaf.File != "" {
				leaf.Origin += fmt.Sprintf(" (%s:%d)", leaf.File, leaf.Line)
			}
			if leaf.Fault != "" {
				leaf.Value = []byte("(unusable)")
				leaf.Origin += ": " + leaf.Fault
			}
			_, _ = fmt.Fprintf(table, "%s\t= %s\t# %s\n", leaf.Name(), leaf.Value, leaf.Origin) // it writes to memory
		}
		_ = table.Flush()
		return say(text.String())
	}
	return cmd
}
