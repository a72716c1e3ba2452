package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// lens is a way to evaluate an argument once more, and all that it reads, so that the value shows how it came about.
type lens string

const (
	// showGaps puts a lang.Gap in the place of each empty value that goes into a text. That tells
	// "/home/${var.name}" with an empty name from "/home/".
	showGaps lens = "with gaps"
	// showPrivate marks what is computed from a private file. The value itself has no such mark, since
	// it may go where a sensitive one may not.
	showPrivate lens = "with private files marked"
)

// eval returns an unknown value if it fails.
func (l lens) eval(s *scope, expr hclsyntax.Expression, self *instance) cty.Value {
	e := evaluation{scope: s, self: self}
	var names tree
	for _, ref := range s.references(expr) {
		e.supply(&names, ref)
	}
	for root, branch := range names.branches {
		for name, t := range branch.branches {
			l.replace(s, t, root, name, self)
		}
	}
	ctx := s.files.MarkingFunctions(s.module.dir).NewChild()
	if l == showGaps {
		ctx = s.functions.NewChild()
		expr = lang.WithGaps(expr)
	}
	ctx.Variables = names.fields()
	v, diags := lang.Evaluate(expr, ctx)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return v
}

// replace puts what the lens shows in the place of the values in t, which root.name has given.
func (l lens) replace(s *scope, t *tree, root, name string, self *instance) {
	if s.module.isInventory(root) {
		return
	}
	switch root {
	case "path", "fact":
	case "local":
		l.set(s, t, "local."+name, func() cty.Value { return l.eval(s, s.module.locals[name].Expr, nil) })
	case "var":
		l.set(s, t, "var."+name, func() cty.Value { return l.input(s, name) })
	case "each":
		var all tree
		l.set(s, &all, blockAddress(self.block.Type, self.block.label())+".for_each", func() cty.Value { return l.each(s, self.block) })
		if all.whole != nil && all.whole.Type().HasAttribute(self.key) {
			t.set(all.whole.GetAttr(self.key).GetAttr(name))
		}
	default:
		x := s.expand(s.module.named[root][name])
		if x.byKey == nil && len(x.instances) == 1 {
			l.replaceAttributes(x.instances[0], t)
		}
		for key, instanceTree := range t.branches {
			if inst := x.byKey[key]; inst != nil {
				l.replaceAttributes(inst, instanceTree)
			}
		}
	}
}

// set sets t to a value that is computed once, unless that tells nothing.
func (l lens) set(s *scope, t *tree, name string, compute func() cty.Value) {
	v := s.named(name+" "+string(l), forValue, hcl.Range{}, func() result { return valueOf(compute()) }).value
	if v.IsKnown() && !v.IsNull() {
		t.set(v)
	}
}

func (l lens) replaceAttributes(i *instance, t *tree) {
	for name, leaf := range t.branches {
		switch {
		case i.off || leaf.whole == nil:
		case i.child != nil:
			if output := i.child.module.outputs[name]; output != nil && output.Body.Attributes["value"] != nil {
				l.set(i.child, leaf, "output."+name, func() cty.Value { return l.eval(i.child, output.Body.Attributes["value"].Expr, nil) })
			}
		case i.block.attr(name) != nil && leaf.whole.IsKnown():
			l.set(i.scope, leaf, i.address+"."+name, func() cty.Value { return l.arg(i, name) })
		}
	}
}

func (l lens) arg(i *instance, name string) cty.Value {
	v := l.eval(i.scope, i.block.attr(name).Expr, i)
	field, _ := resource.Find(i.block.kind.Args(), name)
	if text, ok := keyName(v); ok && field.Path {
		return cty.StringVal(lang.Abs(i.scope.module.dir, text))
	}
	return v
}

// input returns what the module's call gives a variable.
func (l lens) input(s *scope, name string) cty.Value {
	if s.call == nil || s.call.block.attr(name) == nil {
		return cty.DynamicVal
	}
	declared := s.module.variables[name]
	v := l.eval(s.call.scope, s.call.block.attr(name).Expr, s.call)
	if declared.defaults != nil && v.IsKnown() && !v.IsNull() {
		v = declared.defaults.Apply(v)
	}
	v, err := convert.Convert(v, declared.typ)
	if err != nil {
		return cty.DynamicVal
	}
	return v
}

// each returns the `each` of every instance of a block, by the instance's key.
func (l lens) each(s *scope, b *block) cty.Value {
	all, marks := l.eval(s, b.attr("for_each").Expr, nil).Unmark()
	if !all.IsKnown() || all.IsNull() || !all.CanIterateElements() {
		return cty.DynamicVal
	}
	byKey := map[string]cty.Value{}
	for key, value := range all.Elements() {
		if !lang.IsMapping(all) {
			key = value
		}
		if text, ok := keyName(key); ok {
			byKey[lang.CloseGaps(text)] = cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal(text), "value": value.WithMarks(marks)})
		}
	}
	return cty.ObjectVal(byKey)
}

// withPrivateMarks returns the value of an argument with a mark on each part that is computed from a
// private file, and one such file. That is "" if there is none.
func (i *instance) withPrivateMarks(name string, v cty.Value) (marked cty.Value, file string) {
	attr := i.block.attr(name)
	if attr == nil || !i.scope.files.HasReadPrivate() {
		return v, ""
	}
	shown := showPrivate.eval(i.scope, attr.Expr, i)
	_, marks := i.scope.files.Memo.UnmarkDeep(shown)
	file = lang.PrivateFileAmong(marks)
	if file == "" {
		return v, ""
	}
	_, places := shown.UnmarkDeepWithPaths()
	return v.MarkWithPaths(places), file
}
