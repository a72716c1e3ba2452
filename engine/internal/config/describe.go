package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/diag"
)

// Description is what a module or a type takes and gives, in written order.
type Description struct {
	// Name and Text are a type's. Commands names those of its commands that it has, of remove and refresh.
	Name, Text string
	Commands   []string

	Inputs, Outputs []Port
	// Types are those that a module defines or brings in.
	Types []Description
}

// Port is a variable, an argument or an output. Type and Default are as they were written.
type Port struct {
	Name, Type, Default, Description string
	Label, Identity, Sensitive       bool
}

// Describe reads the declarations of the module at opts.Path, and evaluates nothing.
func Describe(opts Options) (Description, []diag.Diagnostic) {
	l := newLoader(opts)
	m, err := l.library(opts.Path)
	if err != nil {
		return Description{}, diag.Failure("No module to describe", err)
	}
	if l.diags.HasErrors() {
		return Description{}, l.files.Export(l.diags)
	}
	d := Description{Inputs: l.inputPorts(m)}
	for _, b := range slices.SortedFunc(maps.Values(m.outputs), byPlace) {
		d.Outputs = append(d.Outputs, l.port(b))
	}
	for _, name := range slices.Sorted(maps.Keys(m.offers)) {
		d.Types = append(d.Types, l.describeType(m.offers[name]))
	}
	return d, nil
}

func (l *loader) describeType(t *userType) Description {
	d := Description{Name: t.def.Name, Text: l.port(t.Block).Description, Inputs: l.inputPorts(t.arguments)}
	for _, name := range []string{"remove", "refresh"} {
		if t.Body.Attributes[name] != nil {
			d.Commands = append(d.Commands, name)
		}
	}
	for _, b := range t.Body.Blocks {
		if b.Type == "output" {
			d.Outputs = append(d.Outputs, l.port(b))
		}
	}
	return d
}

func (l *loader) inputPorts(m *module) (ports []Port) {
	for _, v := range slices.SortedFunc(maps.Values(m.variables), func(a, b *variable) int { return byPlace(a.Block, b.Block) }) {
		port := l.port(v.Block)
		port.Label = v.label
		port.Identity = v.identity
		port.Sensitive = v.sensitive
		if v.sensitive && v.fallback != nil && port.Default != "null" {
			port.Default = "hidden"
		}
		ports = append(ports, port)
	}
	return ports
}

func (l *loader) port(b *hclsyntax.Block) Port {
	port := Port{Name: b.Labels[0]}
	if attr := b.Body.Attributes["type"]; attr != nil {
		port.Type = l.files.Text(attr.Expr.Range())
	}
	if attr := b.Body.Attributes["default"]; attr != nil {
		port.Default = l.files.Text(attr.Expr.Range())
	}
	if attr := b.Body.Attributes["description"]; attr != nil {
		v, _ := attr.Expr.Value(nil) // a description that is no constant is left out
		port.Description, _ = keyName(v)
	}
	return port
}

func byPlace(a, b *hclsyntax.Block) int {
	return cmp.Or(cmp.Compare(a.TypeRange.Filename, b.TypeRange.Filename), a.TypeRange.Start.Byte-b.TypeRange.Start.Byte)
}
