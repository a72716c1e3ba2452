package config

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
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
			if inst.declare(c, outer) != known {
				inst.markUnshaped()
			}
			s.resources = append(s.resources, inst.members()...)
		}
	}
}

// declare adds the instance's resources to c, and returns the status of its own arguments that shape the graph.
func (i *instance) declare(c *Config, outer inherited) status {
	own := outer
	shaped := known
	if !i.off {
		own, shaped = i.common(outer)
	} else if keep := i.block.laterAttr("keep"); keep != nil {
		// A block that is off is not evaluated. Unless this is a literal, its value in the last run counts.
		v, _ := keep.Expr.Value(nil)
		own.Keep = own.Keep || v.RawEquals(cty.True)
	}
	r := i.resource
	if r == nil {
		i.child.declare(c, own)
		return shaped
	}
	c.Resources = append(c.Resources, r)
	if r.Off {
		r.Keep = own.Keep
		return shaped
	}
	r.Common = own.Common
	r.Guards = own.guards
	r.Thread = own.thread
	return max(shaped, r.load())
}

// common evaluates the arguments that every block takes, other than edges.
func (i *instance) common(outer inherited) (inherited, status) {
	var (
		own      = outer
		all      shape
		tags     []string
		parallel bool
		retry    *Retry
		backup   = !outer.NoBackup
	)
	all.add(setting(i.scope, i.block.attr("retry"), i, &retry))
	all.add(setting(i.scope, i.block.attr("timeout"), i, &own.Timeout))
	all.add(setting(i.scope, i.block.attr("tags"), i, &tags))
	all.add(setting(i.scope, i.block.attr("parallel"), i, &parallel))
	all.add(setting(i.scope, i.block.laterAttr("shared"), i, &own.Shared))
	all.add(setting(i.scope, i.block.laterAttr("backup"), i, &backup))
	all.add(setting(i.scope, i.block.laterAttr("keep"), i, &own.Keep))
	own.NoBackup = !backup
	i.reads = union(i.reads, all.reads)
	if retry != nil {
		own.Retry = *retry
		if retry.Attempts < 1 {
			i.scope.errorf(i.rangeOf("retry"), "Invalid retry", "attempts counts the first try too, so it must be 1 or more.")
		}
	}
	if tags != nil {
		own.Tags = slices.Concat(outer.Tags, tags)
	}
	if parallel {
		own.thread = i.address
	}
	if i.block.attr("onlyif") != nil || i.block.attr("unless") != nil || i.block.attr("creates") != nil {
		guard := &Guard{Address: i.address, instance: i}
		i.reads = union(i.reads, guard.evaluate().reads)
		own.guards = slices.Concat(outer.guards, []*Guard{guard})
	}
	return own, all.status
}
