package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// checkModule looks for names that do not exist, without evaluating anything. That way a misspelling
// is found also in a block that is off on this machine, or in a branch that is not taken.
func (l *loader) checkModule(m *module) {
	if m.broken {
		return
	}
	for _, attr := range m.locals {
		l.checkExpr(m, attr.Expr, false)
	}
	checkBody := func(body *hclsyntax.Body, hasEach bool) {
		for name, attr := range body.Attributes {
			l.checkExpr(m, attr.Expr, hasEach && name != "for_each")
		}
	}
	for _, v := range m.variables {
		for _, rule := range v.Body.Blocks {
			checkBody(rule.Body, false)
		}
	}
	for _, b := range m.outputs {
		checkBody(b.Body, false)
	}
	if m.settings != nil {
		checkBody(m.settings.Body, false)
	}
	for _, t := range m.defines {
		l.checkCommands(m, t)
	}
	for _, b := range m.blocks {
		checkBody(b.Body, b.attr("for_each") != nil)
		l.checkInstancesDiffer(b)
	}
}

// checkInstancesDiffer refuses a for_each whose instances would all be the thing that the label names.
func (l *loader) checkInstancesDiffer(b *block) {
	if b.kind == nil || b.attr("for_each") == nil || len(b.kind.Args()) == 0 || !b.kind.Args()[0].Label {
		return
	}
	for _, field := range b.kind.Args() {
		if attr := b.attr(field.Name); attr != nil && l.usesEach(attr.Expr) {
			return
		}
	}
	l.errorf(b.attr("for_each").Range(), "Instances that are all the same",
		"No argument uses each, so every instance would declare the same %s. Add %s = each.key.", b.Type, b.kind.Args()[0].Name)
}

func (l *loader) usesEach(expr hclsyntax.Expression) bool {
	return slices.ContainsFunc(l.references(expr), func(r reference) bool { return r[0].name == "each" })
}

func (l *loader) checkExpr(m *module, expr hclsyntax.Expression, hasEach bool) {
	var faults hcl.Diagnostics
	for _, ref := range l.references(expr) {
		if problem := l.checkReference(m, ref, hasEach); problem != "" {
			faults = append(faults, lang.Errorf(ref.rng(), "Unknown reference", "%s", problem)...)
		}
	}
	faults = append(faults, hclsyntax.VisitAll(expr, l.checkCall)...)
	if faults != nil {
		l.report(faults)
		l.faulty[expr] = true
	}
}

func (l *loader) checkCall(node hclsyntax.Node) hcl.Diagnostics {
	call, ok := node.(*hclsyntax.FunctionCallExpr)
	if !ok || l.files.HasFunction(call.Name) {
		return nil
	}
	hint := diag.Suggest(call.Name, l.files.FunctionNames())
	return lang.Errorf(call.NameRange, "Unknown function", "There is no function %q.%s", call.Name, hint)
}

// checkReference returns what is wrong with ref, or "".
func (l *loader) checkReference(m *module, ref reference, hasEach bool) string {
	root := ref[0].name
	name, named := ref.literal(1)
	if m.isInventory(root) {
		return l.inventory.check(l, ref)
	}
	if m.ofType && !slices.Contains([]string{"var", "fact", "path"}, root) {
		return "A type's validation can read its arguments, as var.NAME, facts and the inventory."
	}
	switch root {
	case "var":
		if named && m.variables[name] == nil && m.ofType {
			return diag.NotAmong("This type has no argument", name, maps.Keys(m.variables))
		}
		if named && m.variables[name] == nil {
			return diag.NotAmong("This module has no variable", name, maps.Keys(m.variables))
		}
	case "local":
		if named && m.locals[name] == nil {
			return diag.NotAmong("This module has no local", name, maps.Keys(m.locals))
		}
	case "path":
		if named && name != "module" && name != "root" {
			return "There are only path.module and path.root."
		}
	case "each":
		if !hasEach {
			return "each exists only in a block that has for_each, and not in for_each itself."
		}
		if named && name != "key" && name != "value" {
			return "There are only each.key and each.value."
		}
	case "fact":
		return l.facts.check(ref)
	default:
		if root != "module" && m.types.byName[root] == nil {
			roots := slices.AppendSeq([]string{"var", "local", "fact", "path", "each", "module", inventoryRoot}, maps.Keys(m.types.byName))
			hint := diag.Suggest(root, roots)
			switch {
			case m.variables[root] != nil:
				hint = " Did you mean var." + root + "?"
			case m.locals[root] != nil:
				hint = " Did you mean local." + root + "?"
			case len(ref) == 1 && l.files.Interpolated(ref.rng()):
				hint = lang.EscapeHint
			case len(ref) == 1:
				hint = fmt.Sprintf(" If it is text, put it in quotes: %q.", root)
			}
			return fmt.Sprintf("Nothing is called %q here.%s", root, hint)
		}
		if named {
			return checkBlockReference(m, ref)
		}
	}
	return ""
}

func checkBlockReference(m *module, ref reference) string {
	root := ref[0].name
	label := ref[1].name
	b := m.named[root][label]
	if b == nil {
		var sameType, likely []string
		for _, other := range m.blocks {
			address := blockAddress(other.Type, other.label())
			if other.Type == root {
				sameType = append(sameType, other.label())
			}
			// service.cron.timer is how people first try to name service["cron.timer"].
			if other.label() == label || (other.Type == root && strings.HasPrefix(other.label(), label+".")) {
				likely = append(likely, address)
			}
		}
		if near := diag.Nearest(label, sameType); near != "" {
			likely = append(likely, blockAddress(root, near))
		}
		problem := blockAddress(root, label) + " is not declared in this module."
		if len(likely) > 0 {
			problem += " Did you mean " + likely[0] + "?"
		}
		return problem
	}

	position := 2
	if b.attr("for_each") != nil {
		position = 3
	}
	name, named := ref.literal(position)
	switch {
	case !named:
	case b.kind != nil && !slices.Contains(attributeNames(b.kind), name):
		return diag.NotAmong(blockAddress(root, label)+" has no argument or output", name, slices.Values(attributeNames(b.kind)))
	case b.callee != nil && b.callee.outputs[name] == nil:
		return diag.NotAmong(blockAddress(root, label)+" has no output", name, maps.Keys(b.callee.outputs))
	}
	return ""
}

// attributeNames lists what can be read from a resource.
func attributeNames(t *resource.Type) []string {
	args := slices.DeleteFunc(slices.Clone(t.Args()), func(f resource.Field) bool { return f.Watches })
	return append(resource.Names(t.Outputs()), resource.Names(args)...)
}
