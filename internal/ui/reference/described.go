package reference

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"trueup/engine"
)

// ModulePage describes a module that is called by the given source.
func ModulePage(source string, d engine.Description) Page {
	label := path.Base(source)
	if strings.Trim(label, "./") == "" {
		label = "NAME"
	}
	return Page{
		Name: source, Args: inputRows(d.Inputs), Outputs: outputRows(d.Outputs),
		Example: fmt.Sprintf("module %q {\n  source = %q\n%s}\n", label, source, requiredLines(d.Inputs)),
	}
}

// TypePage describes a type that a type block defines.
func TypePage(d engine.Description) Page {
	page := Page{
		Name: d.Name, Args: inputRows(d.Inputs), Outputs: outputRows(d.Outputs),
		Example: fmt.Sprintf("%s \"NAME\" {\n%s}\n", d.Name, requiredLines(d.Inputs)),
	}
	for paragraph := range strings.SplitSeq(cmp.Or(strings.TrimSpace(d.Text), "A type of your own."), "\n\n") {
		page.Paragraphs = append(page.Paragraphs, strings.Join(strings.Fields(paragraph), " "))
	}
	if slices.Contains(d.Commands, "refresh") {
		page.Paragraphs = append(page.Paragraphs, "It is refreshed when something that it watches changes.")
	}
	if slices.Contains(d.Commands, "remove") {
		page.Args = append(page.Args, Row{Name: "ensure", Type: `"present", "absent"`, Default: `"present"`, Text: "Whether it exists."})
	}
	return page
}

func isRequired(p engine.Port) bool { return p.Default == "" && !p.Label }

func requiredLines(inputs []engine.Port) (lines string) {
	for _, p := range inputs {
		if isRequired(p) {
			lines += "  " + p.Name + " = …\n"
		}
	}
	return lines
}

func inputRows(inputs []engine.Port) (rows []Row) {
	for _, p := range inputs {
		// An object's type is too long for one line, and the description names its attributes.
		kind, _, isLong := strings.Cut(cmp.Or(p.Type, "any"), "({")
		if isLong {
			kind += strings.Repeat(")", strings.Count(kind, "("))
		}
		row := Row{Name: p.Name, Type: kind, Default: p.Default, Text: p.Description}
		switch {
		case p.Label:
			row.Type = cmp.Or(p.Type, "string")
			row.Default = "the label"
		case p.Identity:
			row.Type += "; tells things apart"
		case p.Sensitive:
			row.Type += "; sensitive"
		}
		if isRequired(p) {
			row.Default = "required"
		}
		rows = append(rows, row)
	}
	return rows
}

func outputRows(outputs []engine.Port) (rows []Row) {
	for _, p := range outputs {
		rows = append(rows, Row{Name: p.Name, Type: cmp.Or(p.Type, "output"), Text: p.Description})
	}
	return rows
}
