package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Assert checks the test's assertions, and returns a diagnostic for each that does not hold.
func (t *Trial) Assert() hcl.Diagnostics {
	l := t.loader
	l.diags = nil
	declared := t.root.asTested()
	for _, b := range t.block.Body.Blocks {
		condition := b.Body.Attributes["condition"].Expr
		reported := len(l.diags)
		ctx := t.contextFor(b, declared)
		holds, diags := lang.Evaluate(condition, ctx)
		l.report(diags)
		holds, _ = holds.UnmarkDeep()
		switch {
		case l.diags[reported:].HasErrors():
		case !holds.IsKnown():
			l.errorf(condition.Range(), "An assertion cannot be decided", "It depends on an output that only a run gives. Give that in the test's outputs.%s%s",
				t.valuesIn(condition, ctx), t.lackingOutputs())
		case holds.Type() != cty.Bool || holds.IsNull():
			l.errorf(condition.Range(), "Invalid condition", "A condition must be true or false.")
		case holds.False():
			l.errorf(condition.Range(), "Assertion failed", "%s%s", t.message(b, ctx), t.valuesIn(condition, ctx))
		}
	}
	return l.diags
}

// lackingOutputs names the resources whose outputs the module reads, and the test does not give.
func (t *Trial) lackingOutputs() string {
	var addresses []string
	for _, r := range t.Resources {
		if r.Read && r.outputs == nil {
			addresses = append(addresses, r.Address)
		}
	}
	if addresses == nil {
		return ""
	}
	return "\nThe module reads outputs of " + strings.Join(addresses, ", ") + "."
}

// contextFor adds to what the module declares the facts and paths that an assert names.
func (t *Trial) contextFor(assert *hclsyntax.Block, declared map[string]cty.Value) *hcl.EvalContext {
	e := evaluation{scope: t.root}
	var names tree
	for _, attr := range assert.Body.Attributes {
		for _, ref := range e.references(attr.Expr) {
			if ref[0].name == "fact" || ref[0].name == "path" || (t.root.module.isInventory(ref[0].name) && t.isValid(ref)) {
				e.supply(&names, ref)
			}
		}
	}
	ctx := t.root.functions.NewChild()
	ctx.Variables = names.fields()
	maps.Copy(ctx.Variables, declared)
	return ctx
}

func (t *Trial) message(assert *hclsyntax.Block, ctx *hcl.EvalContext) string {
	text := "The condition is false."
	if attr := assert.Body.Attributes["error_message"]; attr != nil {
		v, diags := lang.Evaluate(attr.Expr, ctx)
		t.loader.report(diags)
		_ = resource.DecodeInto(&text, t.Secrets.Redact(v)) // a message that is no string leaves the general one
	}
	return text
}

// valuesIn lists what a condition has read, a line each.
func (t *Trial) valuesIn(condition hclsyntax.Expression, ctx *hcl.EvalContext) string {
	const maxShown = 400
	var lines []string
	for _, traversal := range condition.Variables() {
		v, diags := traversal.TraverseAbs(ctx)
		if diags.HasErrors() {
			continue
		}
		shown := "not known"
		v = t.Secrets.Redact(v)
		if v.IsWhollyKnown() {
			encoded, _ := lang.EncodeJSON(v) // what has no JSON is shown as nothing
			shown = string(encoded)
		}
		if len(shown) > maxShown {
			shown = strings.ToValidUTF8(shown[:maxShown], "") + "…"
		}
		if line := "\n" + t.Files.Text(traversal.SourceRange()) + " is " + shown; !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}

// asTested returns all that a module instance declares, by the names that an assert has for it.
func (s *scope) asTested() map[string]cty.Value {
	all := map[string]cty.Value{}
	for blockType, blocks := range s.module.named {
		byLabel := map[string]cty.Value{}
		for label, b := range blocks {
			byLabel[label] = s.blockAsTested(b)
		}
		all[blockType] = cty.ObjectVal(byLabel)
	}
	if s.isOff() {
		return all
	}
	all["var"] = objectOf(s.module.variables, func(name string) result { return s.variable(name, forValue) })
	all["local"] = objectOf(s.module.locals, func(name string) result { return s.local(name, forValue) })
	all["output"] = objectOf(s.module.outputs, s.output)
	return all
}

func objectOf[T any](declared map[string]T, value func(name string) result) cty.Value {
	fields := map[string]cty.Value{}
	for name := range declared {
		fields[name] = value(name).value
	}
	return cty.ObjectVal(fields)
}

func (s *scope) blockAsTested(b *block) cty.Value {
	x := s.expand(b)
	if b.attr("for_each") == nil {
		return x.instances[0].asTested()
	}
	return objectOf(x.byKey, func(key string) result { return valueOf(x.byKey[key].asTested()) })
}

// asTested returns a resource's arguments and outputs, with its when, tags and edges. Of a module call it
// returns the outputs, and what the module declares.
func (i *instance) asTested() cty.Value {
	fields := map[string]cty.Value{}
	var names []string
	if i.child != nil {
		fields = i.child.asTested()
		names = i.wholeNames()
	} else {
		names = attributeNames(i.block.kind)
		fields["tags"] = stringsVal(i.resource.Tags)
		for via, addresses := range i.resource.edgeTargets() {
			fields[via] = stringsVal(addresses)
		}
	}
	for _, name := range names {
		fields[name] = i.attribute(name).value
		if i.child == nil && !i.off && !fields[name].IsKnown() { // an output may have an argument's name
			if field, isArg := resource.Find(i.block.kind.Args(), name); isArg && i.block.attr(name) != nil {
				fields[name] = i.arg(field).value
			}
		}
	}
	fields["when"] = cty.BoolVal(!i.off)
	return cty.ObjectVal(fields)
}

// edgeTargets returns the addresses that each kind of edge leads to, from whichever end it was written.
func (r *Resource) edgeTargets() map[string][]string {
	targets := map[string][]string{}
	for _, kind := range edgeKinds {
		targets[string(kind)] = nil
	}
	for _, field := range r.Type.Args() {
		if field.Watches {
			targets[field.Name] = nil
		}
	}
	for _, edge := range r.Edges {
		via := edge.Via
		if _, isOwn := targets[via]; !isOwn {
			via = string(edge.Kind)
		}
		if edge.Other != nil && !slices.Contains(targets[via], edge.Other.Address) {
			targets[via] = append(targets[via], edge.Other.Address)
		}
	}
	return targets
}

// stringsVal returns a tuple, which equals a list that is written out.
func stringsVal(texts []string) cty.Value {
	items := make([]cty.Value, len(texts))
	for i, text := range texts {
		items[i] = cty.StringVal(text)
	}
	return cty.TupleVal(items)
}

// isValid reports a reference to the inventory that an assert has written wrongly.
func (t *Trial) isValid(ref reference) bool {
	problem := t.loader.inventory.check(t.loader, ref)
	if problem != "" {
		t.loader.errorf(ref.rng(), "Unknown reference", "%s", problem)
	}
	return problem == ""
}
