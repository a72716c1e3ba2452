package config

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// To tell "/home/${var.name}" with an empty name from "/home/", an argument is evaluated once more,
// and so is all that it reads, with a lang.Gap in the place of each empty value that goes into a text.

// RangeOf returns where an argument is written, or else the block.
func (r *Resource) RangeOf(arg string) hcl.Range { return r.instance.rangeOf(arg) }

// IsCutShort reports whether an empty value is all that stands for the last name of a path argument,
// which therefore names the directory above.
func (r *Resource) IsCutShort(arg string) bool {
	path, gapped := r.withGaps(arg)
	last := filepath.Base(filepath.Clean(gapped))
	// A function may have made something else of a text with gaps, which then tells nothing.
	isSame := filepath.Clean(lang.CloseGaps(gapped)) == filepath.Clean(path)
	return isSame && strings.Contains(last, lang.Gap) && strings.Trim(lang.CloseGaps(last), ".") == ""
}

// HasGap reports whether an empty value has gone into the text of an argument.
func (r *Resource) HasGap(arg string) bool {
	text, gapped := r.withGaps(arg)
	return gapped != text && lang.CloseGaps(gapped) == text
}

// withGaps returns the text of an argument as it is, and with its gaps. Both are "" if it is not written.
func (r *Resource) withGaps(arg string) (text, gapped string) {
	i := r.instance
	attr := i.block.attr(arg)
	field, _ := resource.Find(r.Type.Args(), arg)
	if attr == nil {
		return "", ""
	}
	_ = i.scope.later(func() { // the first evaluation has reported any fault
		text, _ = keyName(i.arg(field).value)
		v, _ := i.scope.evalWithGaps(attr.Expr, i).Unmark()
		gapped, _ = keyName(v)
	})
	return text, gapped
}

// evalWithGaps returns an unknown value if it fails.
func (s *scope) evalWithGaps(expr hclsyntax.Expression, self *instance) cty.Value {
	e := evaluation{scope: s, self: self}
	var names tree
	for _, ref := range s.references(expr) {
		e.supply(&names, ref)
	}
	for root, branch := range names.branches {
		for name, t := range branch.branches {
			s.addGaps(t, root, name, self)
		}
	}
	ctx := s.functions.NewChild()
	ctx.Variables = names.fields()
	v, diags := lang.Evaluate(lang.WithGaps(expr), ctx)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return v
}

// addGaps replaces the values in t, which root.name has given, by those with gaps.
func (s *scope) addGaps(t *tree, root, name string, self *instance) {
	switch root {
	case "path", "fact":
	case "local":
		s.setWithGaps(t, "local."+name, func() cty.Value { return s.evalWithGaps(s.module.locals[name].Expr, nil) })
	case "var":
		s.setWithGaps(t, "var."+name, func() cty.Value { return s.inputWithGaps(name) })
	case "each":
		var all tree
		s.setWithGaps(&all, blockAddress(self.block.Type, self.block.label())+".for_each", func() cty.Value { return s.eachWithGaps(self.block) })
		if all.whole != nil && all.whole.Type().HasAttribute(self.key) {
			t.set(all.whole.GetAttr(self.key).GetAttr(name))
		}
	default:
		x := s.expand(s.module.named[root][name])
		if x.byKey == nil && len(x.instances) == 1 {
			x.instances[0].addGaps(t)
		}
		for key, instanceTree := range t.branches {
			if inst := x.byKey[key]; inst != nil {
				inst.addGaps(instanceTree)
			}
		}
	}
}

// setWithGaps sets t to a value that is computed once, unless that tells nothing.
func (s *scope) setWithGaps(t *tree, name string, compute func() cty.Value) {
	v := s.named(name+" with gaps", forValue, hcl.Range{}, func() result { return valueOf(compute()) }).value
	if v.IsKnown() && !v.IsNull() {
		t.set(v)
	}
}

// addGaps replaces the instance's attributes in t.
func (i *instance) addGaps(t *tree) {
	for name, leaf := range t.branches {
		switch {
		case i.off || leaf.whole == nil:
		case i.child != nil:
			if output := i.child.module.outputs[name]; output != nil && output.Body.Attributes["value"] != nil {
				i.child.setWithGaps(leaf, "output."+name, func() cty.Value { return i.child.evalWithGaps(output.Body.Attributes["value"].Expr, nil) })
			}
		case i.block.attr(name) != nil && leaf.whole.IsKnown():
			i.scope.setWithGaps(leaf, i.address+"."+name, func() cty.Value { return i.argWithGaps(name) })
		}
	}
}

func (i *instance) argWithGaps(name string) cty.Value {
	v := i.scope.evalWithGaps(i.block.attr(name).Expr, i)
	field, _ := resource.Find(i.block.kind.Args(), name)
	if text, ok := keyName(v); ok && field.Path {
		return cty.StringVal(lang.Abs(i.scope.module.dir, text))
	}
	return v
}

// inputWithGaps returns what the module's call gives a variable.
func (s *scope) inputWithGaps(name string) cty.Value {
	if s.call == nil || s.call.block.attr(name) == nil {
		return cty.DynamicVal
	}
	declared := s.module.variables[name]
	v := s.call.scope.evalWithGaps(s.call.block.attr(name).Expr, s.call)
	if declared.defaults != nil && v.IsKnown() && !v.IsNull() {
		v = declared.defaults.Apply(v)
	}
	v, err := convert.Convert(v, declared.typ)
	if err != nil {
		return cty.DynamicVal
	}
	return v
}

// eachWithGaps returns the `each` of every instance of a block, by the instance's key.
func (s *scope) eachWithGaps(b *block) cty.Value {
	all, _ := s.evalWithGaps(b.attr("for_each").Expr, nil).Unmark()
	if !all.IsKnown() || all.IsNull() || !all.CanIterateElements() {
		return cty.DynamicVal
	}
	byKey := map[string]cty.Value{}
	for key, value := range all.Elements() {
		if !lang.IsMapping(all) {
			key = value
		}
		if text, ok := keyName(key); ok {
			byKey[lang.CloseGaps(text)] = cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal(text), "value": value})
		}
	}
	return cty.ObjectVal(byKey)
}
