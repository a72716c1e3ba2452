package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/job"
	"trueup/internal/ui/reference"
	"trueup/modules"
	"trueup/states"
)

const commonArguments = "Every type also takes require, watch, onchanges, onfail and prereq, each with an _in form; " +
	"require_any; when and for_each; onlyif, unless and creates; retry, timeout, tags, shared, backup and parallel."

func docCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doc [NAME|./MODULE|builtin/NAME|functions]",
		Short: "List the resource types and built-in modules, or describe one",
		Long: `List the resource types and built-in modules, or describe one.

NAME is a type, a function or a common argument. The types of the module in the working directory count too.
A module of your own is named by a path with a slash, or by its URL.`,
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
			return say(typeList(withOwnTypes(cmd.Context(), pages), sources))
		case strings.ContainsAny(args[0], "/.:"):
			return describeModule(cmd.Context(), args[0])
		case args[0] == "functions":
			return say(reference.Wrap("", strings.Join(engine.Functions(), " ")))
		}
		return describeName(args[0], withOwnTypes(cmd.Context(), pages))
	}
	return cmd
}

// withOwnTypes adds the types of the module in the working directory, in place of any built-in ones of their names.
func withOwnTypes(ctx context.Context, pages []reference.Page) []reference.Page {
	own, _ := job.Describe(ctx, ".") // there need be no module here, and `trueup doc .` reports its faults
	for _, t := range own.Types {
		pages = slices.DeleteFunc(pages, func(page reference.Page) bool { return page.Name == t.Name })
		pages = append(pages, reference.TypePage(t))
	}
	return pages
}

// describeName prints all that goes by a name: file is a type and a function.
func describeName(name string, pages []reference.Page) error {
	terms, err := reference.Terms()
	if err != nil {
		return err
	}
	var texts, names []string
	for _, page := range pages {
		names = append(names, page.Name)
		if page.Name == name {
			texts = append(texts, page.Text()+"\n"+reference.Wrap("", commonArguments))
		}
	}
	for _, term := range terms {
		names = append(names, term.Name)
		if term.Name == name {
			texts = append(texts, term.Page())
		}
	}
	if texts == nil {
		return fmt.Errorf("there is no type, function or common argument %q.%s `trueup doc` lists the types; for a module, write ./%s",
			name, diag.Suggest(name, names), name)
	}
	return say(strings.Join(texts, "\n"))
}

func describeModule(ctx context.Context, source string) error {
	module, diags := job.Describe(ctx, source)
	if err := diagnose(diags); err != nil {
		return err
	}
	text := reference.ModulePage(source, module).Text()
	for _, t := range module.Types {
		text += "\nThe type " + reference.TypePage(t).Text()
	}
	return say(text)
}

func typeList(pages []reference.Page, sources []string) string {
	var out strings.Builder
	for _, page := range pages {
		fmt.Fprintf(&out, "%-21s %s\n", page.Name, page.Paragraphs[0])
	}
	return out.String() + "\nModules: " + strings.Join(sources, ", ") + "\n\n`trueup doc NAME` describes one, and `trueup doc functions` lists the functions.\n"
}
