package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// link draws the written edges. It follows declare, so that a module's resources are all known.
func (s *scope) link() {
	for _, b := range s.module.blocks {
		for _, inst := range s.expand(b).instances {
			if inst.off {
				continue
			}
			if inst.link() != known {
				inst.markUnshaped()
			}
			if inst.child != nil {
				inst.child.link()
			}
		}
	}
}

// link returns the status of the instance's edge arguments.
func (i *instance) link() status {
	linked := i.linkTo(RequireAny, i.block.laterAttr(string(RequireAny)))
	for _, kind := range edgeKinds {
		if kind != Watch || !i.switchesWatch() {
			linked = max(linked, i.linkTo(kind, i.block.attr(string(kind))))
		}
		linked = max(linked, i.linkFrom(kind, i.block.attr(string(kind)+"_in")))
	}
	if i.block.kind != nil {
		for _, field := range i.block.kind.Args() {
			if field.Watches {
				linked = max(linked, i.linkTo(Watch, i.block.attr(field.Name)))
			}
		}
	}
	for _, read := range i.reads {
		connect(i, Edge{Kind: Require, Via: ViaReference, Range: i.block.DefRange()}, read)
	}
	return linked
}

// switchesWatch reports whether a module call's `watch` is a bool for the module's own variable of that
// name, as builtin/pull has. References draw edges as on any call.
func (i *instance) switchesWatch() bool {
	attr := i.block.attr(string(Watch))
	if attr == nil || i.block.callee == nil || i.block.callee.variables[attr.Name] == nil {
		return false
	}
	r := i.scope.eval(attr.Expr, i, forEdges)
	return r.failed || r.value.Type() == cty.Bool
}

// linkTo draws the edges of an argument such as require. attr may be nil.
func (i *instance) linkTo(kind EdgeKind, attr *hclsyntax.Attribute) status {
	targets, status := i.targets(attr)
	for _, target := range targets {
		connect(i, Edge{Kind: kind, Via: attr.Name, Range: attr.Range()}, target)
	}
	return status
}

// linkFrom is linkTo for an argument such as require_in.
func (i *instance) linkFrom(kind EdgeKind, attr *hclsyntax.Attribute) status {
	targets, status := i.targets(attr)
	for _, target := range targets {
		connect(target, Edge{Kind: kind, Via: attr.Name, Range: attr.Range()}, i)
	}
	return status
}

// connect gives every resource of subject an edge to every resource of other.
func connect(subject *instance, edge Edge, other *instance) {
	edge.Gate = subject.address
	others := other.members()
	if len(others) == 0 {
		// What is off never changes or fails, so an onchanges on it must still hold its resource back.
		others = []*Resource{nil}
	}
	for _, r := range subject.members() {
		for _, other := range others {
			edge.Other = other
			r.Edges = append(r.Edges, edge)
		}
	}
}

// targets evaluates an edge argument, which may be nil.
func (i *instance) targets(attr *hclsyntax.Attribute) ([]*instance, status) {
	if attr == nil {
		return nil, known
	}
	r := i.scope.eval(attr.Expr, i, forEdges)
	if r.failed {
		return nil, failed
	}
	var found []*instance
	v, _ := r.value.UnmarkDeep()
	if stray := collectHandles(v, &found); stray != nil {
		return nil, i.scope.notReference(attr, *stray, r)
	}
	// A for_each block with no instances leaves no handle, yet it was named: see connect.
	if len(found) == 0 && len(r.reads) == 0 && holdsMapping(v) {
		return []*instance{{off: true}}, known
	}
	return distinct(found), known
}

// collectHandles gathers the references in v, at any depth, and returns the first thing that is none.
func collectHandles(v cty.Value, found *[]*instance) *cty.Value {
	switch {
	case !v.IsKnown():
		return &v
	case v.IsNull():
	case v.Type() == handleType:
		*found = append(*found, v.EncapsulatedValue().(*instance))
	case v.Type().IsObjectType() && v.Type().HasAttribute(handleAttr):
		return collectHandles(v.GetAttr(handleAttr), found)
	case lang.IsMapping(v) || lang.IsSequence(v):
		for _, item := range v.Elements() {
			if stray := collectHandles(item, found); stray != nil {
				return stray
			}
		}
	default:
		return &v
	}
	return nil
}

func holdsMapping(v cty.Value) bool {
	for _, part := range cty.DeepValues(v) {
		if lang.IsMapping(part) {
			return true
		}
	}
	return false
}

func (s *scope) notReference(attr *hclsyntax.Attribute, stray cty.Value, r result) status {
	rng := attr.Expr.Range()
	hint := ""
	switch {
	case !stray.IsKnown() && (stray.Type() == cty.DynamicPseudoType || r.isUnknowable()):
		return s.tooLate(attr.Name, rng, r)
	case len(r.reads) > 0:
		hint = " Name the resource itself, not one of its attributes."
	case stray.IsKnown() && stray.Type() == cty.String && strings.ContainsAny(stray.AsString(), ".["):
		hint = " Write them without quotes."
	}
	s.errorf(rng, "Not a reference", `%s takes references, such as [package.nginx, file["/etc/motd"]].%s`, attr.Name, hint)
	return failed
}
