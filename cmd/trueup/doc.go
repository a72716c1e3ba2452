package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/reference"
	"trueup/states"
)

const commonArguments = "Every type also takes require, watch, onchanges, onfail and prereq, each with an _in form; " +
	"when and for_each; onlyif, unless and creates; retry, timeout, tags and parallel."

func docCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "doc [TYPE|functions]",
		Short:     "List the resource types, or describe one",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: []string{"functions"},
	}
	for _, t := range states.Types() {
		cmd.ValidArgs = append(cmd.ValidArgs, t.Name)
	}
	markdown := cmd.Flags().Bool("markdown", false, "print the whole reference as Markdown")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pages, err := reference.Pages(states.Types(), states.Sources())
		switch {
		case err != nil:
			return err
		case *markdown:
			return say(reference.Markdown(pages))
		case len(args) == 0:
			return say(typeList(pages))
		case args[0] == "functions":
			return say(reference.Wrap("", strings.Join(engine.Functions(), " ")))
		}
		for _, page := range pages {
			if page.Name == args[0] {
				return say(page.Text() + "\n" + reference.Wrap("", commonArguments))
			}
		}
		return fmt.Errorf("there is no type %q.%s `trueup doc` lists them, and docs/language.md has the other blocks and the common arguments", args[0], engine.Suggest(args[0], cmd.ValidArgs))
	}
	return cmd
}

func typeList(pages []reference.Page) string {
	var out strings.Builder
	for _, page := range pages {
		fmt.Fprintf(&out, "%-16s %s\n", page.Name, page.Paragraphs[0])
	}
	return out.String() + "\n`trueup doc TYPE` describes one, and `trueup doc functions` lists the functions.\n"
}
