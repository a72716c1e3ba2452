package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/resource"
)

// HasTagWhileOff reports whether a block that is off spells out a tag.
func (c *Config) HasTagWhileOff(tag string) bool {
	return slices.ContainsFunc(c.Resources, func(r *Resource) bool {
		for i := r.instance; i != nil && r.Off; i = i.scope.call {
			if tags, _ := writtenTags(i.block.attr("tags")); slices.Contains(tags, tag) {
				return true
			}
		}
		return false
	})
}

// writtenTags returns the tags that are spelt out in an argument, which may be nil, and whether those are all.
func writtenTags(attr *hclsyntax.Attribute) (tags []string, isAll bool) {
	if attr == nil {
		return nil, true
	}
	list, isList := attr.Expr.(*hclsyntax.TupleConsExpr)
	if !isList {
		return nil, false
	}
	isAll = true
	for _, item := range list.Exprs {
		v, diags := item.Value(nil)
		tag, isText := keyName(v)
		if diags.HasErrors() || !isText {
			isAll = false
			continue
		}
		tags = append(tags, tag)
	}
	return tags, isAll
}

// Tags returns those of the blocks that are on or may be. isAll is false if some cannot be known.
func (c *Config) Tags() (tags []string, isAll bool) {
	defer c.loader.keepQuiet()()
	found := tagSearch{isAll: true}
	found.addScope(c.root)
	return found.tags, found.isAll
}

type tagSearch struct {
	tags  []string
	isAll bool
}

func (t *tagSearch) addScope(s *scope) {
	for _, b := range s.module.blocks {
		if b.callee == nil && b.attr("tags") == nil {
			continue
		}
		x := s.expand(b)
		if x.status != known {
			t.addWritten(b)
		}
		for _, inst := range x.instances {
			if !inst.off {
				t.addInstance(inst)
			}
		}
	}
}

func (t *tagSearch) addInstance(i *instance) {
	if attr := i.block.attr("tags"); attr != nil {
		var tags []string
		v, _ := i.scope.eval(attr.Expr, i, forValue).value.UnmarkDeep()
		if !v.IsWhollyKnown() || resource.DecodeInto(&tags, v) != nil {
			t.isAll = false
		}
		t.tags = append(t.tags, tags...)
	}
	if i.child != nil {
		t.addScope(i.child)
	}
}

func (t *tagSearch) addWritten(b *block) {
	tags, isAll := writtenTags(b.attr("tags"))
	t.tags = append(t.tags, tags...)
	t.isAll = t.isAll && isAll
	if b.callee != nil {
		for _, inner := range b.callee.blocks {
			t.addWritten(inner)
		}
	}
}

// MayDeclare reports whether the steps of an address lead to a block or an instance, or would if what
// is off or unknown were on, with any keys.
func (c *Config) MayDeclare(steps []string) (found bool) {
	_ = c.loader.later(func() { found = mayDeclare(c.root.module, c.root, steps) }) // the load has reported any fault
	return found
}

// mayDeclare takes a nil scope for a module whose instances are not known.
func mayDeclare(m *module, s *scope, steps []string) bool {
	if len(steps) < 2 {
		return len(steps) == 0 || m.named[steps[0]] != nil
	}
	b := m.named[steps[0]][cty.NormalizeString(steps[1])]
	if b == nil {
		return false
	}
	steps = steps[2:]
	if len(steps) == 0 {
		return true
	}
	x := &expansion{}
	if s != nil {
		x = s.expand(b)
	}
	var inst *instance
	switch {
	case x.byKey != nil:
		inst = x.byKey[steps[0]]
		if inst == nil {
			return false
		}
		steps = steps[1:]
	case b.attr("for_each") != nil:
		steps = steps[1:]
	case len(x.instances) == 1:
		inst = x.instances[0]
	}
	if b.callee == nil {
		return len(steps) == 0
	}
	if inst == nil {
		return mayDeclare(b.callee, nil, steps)
	}
	return mayDeclare(b.callee, inst.child, steps)
}
