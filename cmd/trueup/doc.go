package main

import (
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/ui/reference"
	"trueup/modules"
	"trueup/states"
)

const commonArguments = "Every type also takes require, watch, onchanges, onfail and prereq, each with an _in form; " +
	"when and for_each; onlyif, unless and creates; retry, timeout, tags and parallel."

func docCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "doc [TYPE|builtin/NAME|functions]",
		Short:     "List the resource types and built-in modules, or describe one",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: []string{"functions"},
	}
	for _, t := range states.Types() {
		cmd.ValidArgs = append(cmd.ValidArgs, t.Name)
	}
	sources, _ := engine.BuiltinSources(modules.Files()) // they are embedded
	cmd.ValidArgs = append(cmd.ValidArgs, sources...)
	markdown := cmd.Flags().Bool("markdown", false, "print the whole reference as Markdown")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pages, err := reference.Pages()
		switch {
		case err != nil:
			return err
		case *markdown:
			return say(reference.Markdown(pages))
		case len(args) == 0:
			return say(typeList(pages, sources))
		case strings.HasPrefix(args[0], "builtin/"):
			return describeModule(args[0])
		case args[0] == "functions":
			return say(reference.Wrap("", strings.Join(engine.Functions(), " ")))
		}
		for _, page := range pages {
			if page.Name == args[0] {
				return say(page.Text() + "\n" + reference.Wrap("", commonArguments))
			}
		}
		return fmt.Errorf("there is no type %q.%s `trueup doc` lists them, and docs/language.md has the other blocks and the common arguments", args[0], diag.Suggest(args[0], cmd.ValidArgs))
	}
	return cmd
}

func describeModule(source string) error {
	variables, outputs, err := engine.Describe(engine.Source{Path: source, Types: states.Types(), Builtin: modules.Files()})
	if err != nil {
		return err
	}
	page := reference.Page{Name: source, Example: fmt.Sprintf("module %q {\n  source = %q\n}\n", path.Base(source), source)}
	for _, v := range variables {
		// An object's type is too long for one line, and the description names its attributes.
		kind, _, isLong := strings.Cut(v.Type, "({")
		if isLong {
			kind += strings.Repeat(")", strings.Count(kind, "("))
		}
		page.Args = append(page.Args, reference.Row{Name: v.Name, Type: kind, Default: v.Default, Text: v.Description})
	}
	for _, o := range outputs {
		page.Outputs = append(page.Outputs, reference.Row{Name: o.Name, Type: "output", Text: o.Description})
	}
	return say(page.Text())
}

func typeList(pages []reference.Page, sources []string) string {
	var out strings.Builder
	for _, page := range pages {
		fmt.Fprintf(&out, "%-16s %s\n", page.Name, page.Paragraphs[0])
	}
	return out.String() + "\nModules: " + strings.Join(sources, ", ") + "\n\n`trueup doc NAME` describes one, and `trueup doc functions` lists the functions.\n"
}
