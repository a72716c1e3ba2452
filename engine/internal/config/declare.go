package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// inherited is what the module calls around a resource pass down to it.
type inherited struct {
	Common
	guards []*Guard
	thread string
}

// declare expands the scope's blocks in written order, and adds their resources to c.
func (s *scope) declare(c *Config, outer inherited) {
	if !s.isOff() {
		s.checkValues()
	}
	for _, b := range s.module.blocks {
		for _, inst := range s.expand(b).instances {
			own := outer
			before := s.failures
			if !inst.off {
				own = inst.common(outer)
			}
			ownFailures := s.failures - before
			if r := inst.resource; r == nil {
				inst.child.declare(c, own)
			} else {
				c.Resources = append(c.Resources, r)
				if !r.Off {
					r.Common = own.Common
					r.Guards = own.guards
					r.Thread = own.thread
					r.load()
					ownFailures = s.failures - before
				}
			}
			inst.skipIf(ownFailures > 0)
			s.resources = append(s.resources, inst.members()...)
		}
	}
}

// common evaluates the arguments that every block takes, other than edges.
func (i *instance) common(outer inherited) inherited {
	s := i.scope
	b := i.block
	own := outer
	var (
		tags     []string
		parallel bool
		retry    *Retry
	)
	for _, reads := range [][]*instance{
		s.setting(b.attr("retry"), i, &retry), s.setting(b.attr("timeout"), i, &own.Timeout),
		s.setting(b.attr("tags"), i, &tags), s.setting(b.attr("parallel"), i, &parallel), s.setting(b.laterAttr("shared"), i, &own.Shared),
	} {
		i.reads = union(i.reads, reads)
	}
	if retry != nil {
		own.Retry = *retry
		if retry.Attempts < 1 {
			s.errorf(i.rangeOf("retry"), "Invalid retry", "attempts counts the first try too, so it must be 1 or more.")
		}
	}
	if tags != nil {
		own.Tags = slices.Concat(outer.Tags, tags)
	}
	if parallel {
		own.thread = i.address
	}
	if b.attr("onlyif") != nil || b.attr("unless") != nil || b.attr("creates") != nil {
		guard := &Guard{Address: i.address, instance: i}
		i.reads = union(i.reads, guard.evaluate().reads)
		own.guards = slices.Concat(outer.guards, []*Guard{guard})
	}
	return own
}

// link draws the written edges. It follows declare, so that a module's resources are all known.
func (s *scope) link() {
	for _, b := range s.module.blocks {
		for _, inst := range s.expand(b).instances {
			if inst.off {
				continue
			}
			before := s.failures
			inst.link()
			inst.skipIf(s.failures != before)
			if inst.child != nil {
				inst.child.link()
			}
		}
	}
}

func (i *instance) link() {
	for _, kind := range edgeKinds {
		if attr := i.block.attr(string(kind)); attr != nil {
			i.linkTo(kind, attr)
		}
		if attr := i.block.attr(string(kind) + "_in"); attr != nil {
			for _, target := range i.targets(attr) {
				connect(target, Edge{Kind: kind, Via: attr.Name, Range: attr.Range()}, i)
			}
		}
	}
	if i.block.kind != nil {
		for _, field := range i.block.kind.Args() {
			if attr := i.block.attr(field.Name); attr != nil && field.IsWatches() {
				i.linkTo(Watch, attr)
			}
		}
	}
	for _, read := range i.reads {
		connect(i, Edge{Kind: Require, Via: "reference", Range: i.block.DefRange()}, read)
	}
}

func (i *instance) linkTo(kind EdgeKind, attr *hclsyntax.Attribute) {
	for _, target := range i.targets(attr) {
		connect(i, Edge{Kind: kind, Via: attr.Name, Range: attr.Range()}, target)
	}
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
		for _, edge.Other = range others {
			r.Edges = append(r.Edges, edge)
		}
	}
}

// targets evaluates an edge argument.
func (i *instance) targets(attr *hclsyntax.Attribute) []*instance {
	r := i.scope.eval(attr.Expr, i, forEdges)
	if r.failed {
		return nil
	}
	var found []*instance
	v, _ := r.value.UnmarkDeep()
	if stray := collectHandles(v, &found); stray != nil {
		i.scope.notReference(attr, *stray, r)
		return nil
	}
	// A for_each block with no instances leaves no handle, yet it was named: see connect.
	if len(found) == 0 && len(r.reads) == 0 && holdsMapping(v) {
		return []*instance{{off: true}}
	}
	return distinct(found)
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

func (s *scope) notReference(attr *hclsyntax.Attribute, stray cty.Value, r result) {
	rng := attr.Expr.Range()
	hint := ""
	switch {
	case !stray.IsKnown() && (stray.Type() == cty.DynamicPseudoType || s.guessed(r)):
		s.tooLate(attr.Name, rng, r)
		return
	case len(r.reads) > 0:
		hint = " Name the resource itself, not one of its attributes."
	case stray.IsKnown() && stray.Type() == cty.String && strings.ContainsAny(stray.AsString(), ".["):
		hint = " Write them without quotes."
	}
	s.errorf(rng, "Not a reference", `%s takes references, such as [package.nginx, file["/etc/motd"]].%s`, attr.Name, hint)
}
