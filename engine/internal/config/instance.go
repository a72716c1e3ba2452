package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/engine/internal/usertype"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// instance is a resource or a module call, after for_each.
type instance struct {
	scope   *scope
	block   *block
	key     string
	address string
	steps   []string
	off     bool
	// unshaped means that it is off only because its when or for_each cannot be known.
	unshaped bool
	// standsIn means that it is no block, but stands for an unknowable value among what is read.
	standsIn bool
	// differs means that it stands for a value that each of several hosts has its own of.
	differs bool
	// reads are what its when and for_each read.
	reads []*instance

	resource *Resource // of a resource block
	child    *scope    // of a module call
	args     map[string]*cell
	// arguments evaluates those of a type block's resource.
	arguments *scope
}

func (s *scope) newInstance(inst *instance) *instance {
	s.instances++
	b := inst.block
	inst.scope = s
	var outer []string
	if s.call != nil {
		outer = s.call.steps
	}
	inst.steps = slices.Concat(outer, []string{b.Type, cty.NormalizeString(b.label())}, inst.steps)
	if b.kind == nil {
		inst.child = s.newScope(b.callee, inst)
	} else {
		inst.resource = &Resource{
			Address: inst.address, Steps: inst.steps, Type: b.kind, Range: b.DefRange(),
			Off: inst.off, Unshaped: inst.unshaped, instance: inst,
		}
		if b.user != nil {
			inst.resource.outputsRead = map[string]bool{}
		}
	}
	return inst
}

// arg evaluates one of a resource's own arguments. One that is left out has its default, or is null.
func (i *instance) arg(field resource.Field) result {
	if i.block.user != nil && field.Name != usertype.Ensure {
		return i.userArg(field.Name)
	}
	r := valueOf(cty.NullVal(cty.DynamicPseudoType))
	if attr := i.block.attr(field.Name); attr != nil {
		if i.args == nil {
			i.args = map[string]*cell{}
		}
		if i.args[field.Name] == nil {
			i.args[field.Name] = &cell{}
		}
		r = i.scope.fill(i.args[field.Name], i.address+"."+field.Name, attr.NameRange, func() result {
			r := i.scope.eval(attr.Expr, i, forValue)
			if field.Secret && !r.value.IsNull() {
				r.value = i.scope.secrets.Mark(r.value)
			}
			return r
		})
	}
	if r.value.IsNull() && field.Label {
		r.value = cty.StringVal(i.block.label())
	} else if r.value.IsNull() && field.Default != "" {
		r.value = cty.StringVal(field.Default)
	}
	return r
}

func (i *instance) has(name string) bool {
	if i.child != nil {
		return i.child.module.outputs[name] != nil
	}
	return slices.Contains(attributeNames(i.block.kind), name)
}

// wholeNames are the attributes of an instance that is read as a whole: its outputs and its name.
func (i *instance) wholeNames() []string {
	if i.child != nil {
		return slices.Sorted(maps.Keys(i.child.module.outputs))
	}
	names := resource.Names(i.block.kind.Outputs())
	for _, field := range i.block.kind.Args() {
		if field.Label {
			names = append(names, field.Name)
		}
	}
	return names
}

// attribute reads a module's output, or a resource's output or argument.
func (i *instance) attribute(name string) result {
	switch {
	case i.unshaped:
		return i.scope.unknowable(i.address)
	case i.off:
		return valueOf(cty.NullVal(cty.DynamicPseudoType))
	case i.child != nil:
		return i.child.output(name)
	}
	output, isOutput := resource.Find(i.block.kind.Outputs(), name)
	if field, isArg := resource.Find(i.block.kind.Args(), name); isArg && (!isOutput || output.Same) {
		r := i.arg(field)
		if text, ok := keyName(r.value); ok && field.Path {
			r.value = cty.StringVal(lang.Abs(i.scope.module.dir, text))
		} else if typed, err := convert.Convert(r.value, field.Type); err == nil {
			r.value = typed
		}
		if !isOutput || !r.value.IsNull() {
			return r
		}
	}
	if i.scope.epoch == 0 {
		i.resource.Read = true
		if i.resource.outputsRead != nil {
			i.resource.outputsRead[name] = true
		}
	}
	if v, ok := i.resource.outputs[name]; ok {
		return valueOf(v)
	}
	if output.Secret {
		return valueOf(i.scope.secrets.Mark(cty.UnknownVal(output.Type)))
	}
	return valueOf(cty.UnknownVal(output.Type))
}

// members are the resources that a reference to the instance stands for.
func (i *instance) members() []*Resource {
	switch {
	case i.child != nil:
		return i.child.resources
	case i.off && !i.unshaped:
		return nil
	}
	return []*Resource{i.resource}
}

// waitsFor names the instances among reads whose outputs are not known.
func waitsFor(reads []*instance) string {
	var names []string
	for _, i := range reads {
		if i.standsIn || (i.resource != nil && i.resource.Read && i.resource.outputs == nil) {
			names = append(names, i.address)
		}
	}
	if len(names) > 3 {
		names = append(names[:3], "others")
	}
	return strings.Join(names, ", ")
}

func (i *instance) rangeOf(arg string) hcl.Range {
	if attr := i.block.attr(arg); attr != nil {
		return attr.Expr.Range()
	}
	return i.block.DefRange()
}
