package reference

import (
	"fmt"
	"strings"
)

const textWidth = 96

// Text renders a page for the terminal.
func (p Page) Text() string {
	var out strings.Builder
	out.WriteString(p.Name + "\n\n")
	for _, paragraph := range p.Paragraphs {
		out.WriteString(Wrap("  ", paragraph) + "\n")
	}
	out.WriteString("Example\n\n")
	for line := range strings.Lines(p.Example) {
		out.WriteString(strings.TrimRight("  "+line, " \n") + "\n")
	}
	section := func(title string, rows []Row) {
		if rows != nil {
			out.WriteString("\n" + title + "\n\n")
		}
		for _, row := range rows {
			facts := row.Type
			if row.Default == "required" {
				facts += "; required"
			} else if row.Default != "" {
				facts += "; default " + row.Default
			}
			fmt.Fprintf(&out, "  %s (%s)\n", row.Name, facts)
			if row.Text != "" {
				out.WriteString(Wrap("      ", row.Text))
			}
		}
	}
	section("Arguments", p.Args)
	section("Outputs", p.Outputs)
	return out.String()
}

// Page renders a term for the terminal.
func (t Term) Page() string {
	if t.Usage != "" {
		return t.Usage + ", a function\n\n" + Wrap("  ", t.Text)
	}
	return t.Name + ", an argument of every resource and module call\n\n" + Wrap("  ", "The resource "+t.Text)
}

// Wrap breaks text into lines that start with prefix.
func Wrap(prefix, text string) string {
	var out, line string
	for _, word := range strings.Fields(text) {
		if line != "" && len(prefix)+len(line)+len(word) >= textWidth {
			out = out + prefix + line[1:] + "\n"
			line = ""
		}
		line += " " + word
	}
	return out + prefix + strings.TrimPrefix(line, " ") + "\n"
}

// Markdown renders the pages as the reference under docs/.
func Markdown(pages []Page) string {
	var out strings.Builder
	out.WriteString("# Resource types\n\n<!-- Made by `make docs` from the comments in states/. -->\n\n" +
		"Every type also takes the [common arguments](language.md#common-arguments). An argument that is left out or null, " +
		"and has no default, is left alone on the machine. `trueup doc TYPE` prints the same text.\n\n| type | declares |\n|---|---|\n")
	for _, p := range pages {
		fmt.Fprintf(&out, "| [`%s`](#%s) | %s |\n", p.Name, p.Name, p.Paragraphs[0])
	}
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, p := range pages {
		fmt.Fprintf(&out, "\n## %s\n\n%s\n\n```hcl\n%s```\n\n| argument | type | default | meaning |\n|---|---|---|---|\n",
			p.Name, strings.Join(p.Paragraphs, "\n\n"), p.Example)
		for _, row := range p.Args {
			fmt.Fprintf(&out, "| `%s` | %s | %s | %s |\n", row.Name, row.Type, cell(row.Default), cell(row.Text))
		}
		if p.Outputs != nil {
			out.WriteString("\n| output | type | meaning |\n|---|---|---|\n")
		}
		for _, row := range p.Outputs {
			fmt.Fprintf(&out, "| `%s` | %s | %s |\n", row.Name, row.Type, cell(row.Text))
		}
	}
	return out.String()
}
