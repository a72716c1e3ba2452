package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Some values are unknown although no resource will ever give them: the facts and files of a machine
// that we cannot see, the facts of the machines that an image will become, and values that were left
// out of an image. Each is read from an instance that stands for it. In an argument that shapes the
// graph, a value that waits for a resource is an error, but one of these is not: a run skips the block.

// machineFacts are those that differ between the clones of one image.
var machineFacts = []string{"hostname", "fqdn", "cpu", "memory", "network", "virtual", "reboot_required", "inventory_name", "cloud"}

func (l *loader) differsBetweenClones(name string) bool {
	group, _, _ := strings.Cut(name, ".")
	return l.Host != nil && l.Host.IsImage() && slices.Contains(machineFacts, group)
}

// unknowable returns an unknown value that reads what the name stands for.
func (l *loader) unknowable(name string) result {
	if l.standIns[name] == nil {
		l.standIns[name] = &instance{off: true, standsIn: true, address: name}
	}
	return result{value: cty.DynamicVal, reads: []*instance{l.standIns[name]}}
}

// guess marks a value that is unknown because it reads another machine's files.
func (l *loader) guess(r result) result {
	if l.Elsewhere != nil && !r.failed && !l.files.Memo.IsWhollyKnown(r.value) && waitsFor(r.reads) == "" {
		r.reads = union(r.reads, l.unknowable("the other machine").reads)
	}
	return r
}

// unknowables names those among reads that no resource will give.
func unknowables(reads []*instance) string {
	var names []string
	for _, i := range reads {
		if i.standsIn {
			names = append(names, i.address)
		}
	}
	return strings.Join(names, ", ")
}

func (r result) isUnknowable() bool { return unknowables(r.reads) != "" }

// runsInPart reports whether the states are to be run although some values are unknowable.
func (l *loader) runsInPart() bool {
	return l.Elsewhere == nil && ((l.Host != nil && l.Host.IsImage()) || len(l.Inputs.Withheld) > 0)
}

// markUnshaped has a run skip an instance whose place in the graph cannot be told. If that is because
// of an error, nothing will run anyway.
func (i *instance) markUnshaped() {
	if !i.scope.runsInPart() {
		return
	}
	for _, r := range i.members() {
		r.Off = true
		r.Unshaped = true
		r.Early = nil
	}
}

// Variables lists the names of the root module's variables.
func (c *Config) Variables() []string { return slices.Sorted(maps.Keys(c.root.module.variables)) }

// Sensitive lists the root module's variables that have been given a value with a secret in it.
func (c *Config) Sensitive() (names []string) {
	if c.root == nil {
		return nil
	}
	for _, name := range c.Variables() {
		if in, given := c.root.inputs[name]; given && (c.root.module.variables[name].sensitive || lang.IsSensitive(in.value)) {
			names = append(names, name)
		}
	}
	return names
}

// GivenValues spells out the values that the root module has been given, secrets included, and the machine's groups.
func (c *Config) GivenValues() []string {
	texts := []string{strings.Join(c.Groups(), " ")}
	for _, name := range c.Variables() {
		if in, given := c.root.inputs[name]; given {
			value, _ := in.value.UnmarkDeep()
			texts = append(texts, name, value.GoString())
		}
	}
	return texts
}

// MayName reports whether an unshaped resource, once it has its shape, may name path or something
// below it in arg, the argument that its label stands for.
func (r *Resource) MayName(arg, path string) bool {
	b := r.instance.block
	if !slices.ContainsFunc(b.kind.Args(), func(f resource.Field) bool { return f.Label && f.Name == arg }) {
		return false
	}
	start := b.label()
	isWhole := true
	if attr := b.attr(arg); attr != nil {
		start, isWhole = literalStart(attr.Expr)
	}
	if isWhole {
		return strings.HasPrefix(start+"/", path+"/")
	}
	return strings.HasPrefix(path, start) || strings.HasPrefix(start, path+"/")
}

// literalStart returns the text that an expression's value must start with, and whether that is all of it.
func literalStart(expr hclsyntax.Expression) (start string, isWhole bool) {
	template, ok := expr.(*hclsyntax.TemplateExpr)
	if !ok {
		return "", false
	}
	for _, part := range template.Parts {
		literal, ok := part.(*hclsyntax.LiteralValueExpr)
		if !ok || literal.Val.Type() != cty.String {
			return start, false
		}
		start += literal.Val.AsString()
	}
	return start, true
}
