package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/job"
)

func graphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [PATH]",
		Short: "Print the resources and their edges, as DOT or Mermaid",
		Long: `Print the resources and their edges, as DOT or Mermaid.

Resources are listed in the order that they run. An arrow points from what runs first to what
follows, and is labelled with its reason. A dashed one was inferred.`,
	}
	spec := localSpecFlags(cmd)
	format := cmd.Flags().String("format", "dot", "print `dot` or mermaid")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var draw func([]engine.Node) string
		switch *format {
		case "dot":
			draw = drawDOT
		case "mermaid":
			draw = drawMermaid
		default:
			return fmt.Errorf("--format is dot or mermaid, not %q", *format)
		}
		states, diags := job.Load(cmd.Context(), spec(args))
		if err := diagnose(diags); err != nil {
			return err
		}
		return say(draw(states.Nodes()))
	}
	return cmd
}

func drawDOT(nodes []engine.Node) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var out strings.Builder
	out.WriteString("digraph trueup {\n  rankdir=LR;\n  node [shape=box];\n")
	for _, n := range nodes {
		fmt.Fprintf(&out, "  \"%s\";\n", escape(n.Address))
	}
	for _, n := range nodes {
		for _, edge := range n.After {
			style := ""
			if edge.Inferred {
				style = ", style=dashed"
			}
			fmt.Fprintf(&out, "  \"%s\" -> \"%s\" [label=\"%s\"%s];\n", escape(edge.Address), escape(n.Address), escape(edge.Reason), style)
		}
	}
	return out.String() + "}\n"
}

func drawMermaid(nodes []engine.Node) string {
	escape := strings.NewReplacer(`"`, "#quot;", "#", "#35;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;", "|", "#124;").Replace
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	ids := map[string]int{}
	for i, n := range nodes {
		ids[n.Address] = i + 1
		fmt.Fprintf(&out, "  n%d[\"%s\"]\n", i+1, escape(n.Address))
	}
	for _, n := range nodes {
		for _, edge := range n.After {
			arrow := "-->"
			if edge.Inferred {
				arrow = "-.->"
			}
			fmt.Fprintf(&out, "  n%d %s|\"%s\"| n%d\n", ids[edge.Address], arrow, escape(edge.Reason), ids[n.Address])
		}
	}
	return out.String()
}
